"""A phrase-based system for both directions, trained on monolingual text."""
