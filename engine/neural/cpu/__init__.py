"""numba kernels for attention and linear layers, and a pruned beam search on a CPU that needs no torch."""
