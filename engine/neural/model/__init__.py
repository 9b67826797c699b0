"""The Transformer as a torch module."""
