"""Token ids as arrays: ragged rows, sentences with word boundaries, examples, batches and word noise."""
