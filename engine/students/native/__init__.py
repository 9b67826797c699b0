"""The built-in Transformer, trained on the synthetic corpus for one direction."""
