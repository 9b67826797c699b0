"""The CUDA calls of the fused path, which tests replace: graphs, uploads and the free memory query."""

import gc
from collections.abc import Callable, Hashable

import numpy as np
import torch
from torch import Tensor


def round_up_to_bucket(size: int, min_step: int, buckets_per_octave: int) -> int:
    """Round `size` up, to limit the number of graph shapes. `buckets_per_octave` must be a power of two."""
    step = max(min_step, (1 << size.bit_length()) // (2 * buckets_per_octave))
    return size + -size % step


def upload_array(array: np.ndarray, destination: Tensor) -> Tensor:
    """Copy `array` to `destination` through pinned memory, because any other copy waits for the queued kernels."""
    return destination.copy_(torch.from_numpy(array).pin_memory(), non_blocking=True)


def get_free_memory(device: torch.device) -> int:
    """Return the free bytes of `device`, including those that this process has reserved but not allocated."""
    unallocated_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return free_bytes + unallocated_bytes


class GraphCache:
    def __init__(self) -> None:
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}
        self._stream = torch.cuda.Stream()
        self._pool = torch.cuda.graph_pool_handle()

    def capture_or_replay(self, key: Hashable, function: Callable[[], None]) -> None:
        """Run and capture `function` on the first call with `key`, and replay its graph on later calls.

        The graphs share their temporary memory, so `function` must write its results into tensors that outlive it.
        """
        if key in self._graphs:
            self._graphs[key].replay()
            return
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._stream):
                function()
        finally:
            torch.cuda.current_stream().wait_stream(self._stream)
        graph = torch.cuda.CUDAGraph()
        gc.disable()  # collecting an old graph would invalidate the capture
        try:
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                function()
        finally:
            gc.enable()
        self._graphs[key] = graph
