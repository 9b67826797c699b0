"""A masked language model of both corpora, then trained by denoising and back-translation."""
