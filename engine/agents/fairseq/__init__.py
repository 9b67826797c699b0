"""A pair of existing fairseq checkpoints, converted once and then decoded like a built-in Transformer."""
