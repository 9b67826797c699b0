"""Training and search on a GPU: sentences packed without padding, Triton kernels, and CUDA graphs."""
