"""A Transformer for both directions, trained on monolingual text by denoising and back-translation."""
