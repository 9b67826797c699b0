"""The synthetic English-French corpus that the demo learns, and its generator."""
