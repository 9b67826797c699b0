"""A fake GPU for `engine.neural.gpu`: Triton's interpreter executes the kernels on CPU tensors."""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode

_SYNCHRONIZING_CALLS = {
    *("item", "tolist", "cpu", "nonzero", "masked_select", "unique"),
    *("__bool__", "__int__", "__float__", "__index__"),
}


class SynchronizationCounter(TorchFunctionMode):
    """Records the calls that would make the host wait for a GPU."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, function, _types, arguments=(), keywords=None):
        name = getattr(function, "__name__", "")
        is_mask_lookup = name == "__getitem__" and getattr(arguments[1], "dtype", None) == torch.bool
        if name in _SYNCHRONIZING_CALLS or is_mask_lookup:
            self.calls.append(name)
        return function(*arguments, **keywords or {})


class FakeGraphCache:
    """Like a CUDA graph, it rejects synchronization, and replays the first function that it received for a key."""

    def __init__(self):
        self._functions = {}

    def capture_or_replay(self, key, function):
        with SynchronizationCounter() as counter:
            self._functions.setdefault(key, function)()
        assert not counter.calls


@contextmanager
def use_fake_gpu(monkeypatch):
    from triton.runtime.interpreter import GridExecutor

    run_kernel = GridExecutor.__call__

    def run_kernel_uncounted(*arguments, **keywords):
        with torch._C.DisableTorchFunction(), torch.no_grad():
            return run_kernel(*arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(GridExecutor, "__call__", run_kernel_uncounted)
        patch.setattr("engine.neural.gpu.device.GraphCache", FakeGraphCache)
        patch.setattr(
            "engine.neural.gpu.device.upload_array", lambda array, tensor: tensor.copy_(torch.from_numpy(array))
        )
        patch.setattr("engine.neural.gpu.device.get_free_memory", lambda device: 1 << 30)
        patch.setattr("engine.neural.training.trainer.supports_fused_kernels", lambda device, precision: True)
        patch.setattr("torch.cuda.manual_seed", torch.manual_seed)
        # The interpreter takes milliseconds for each program, and most would be padding.
        patch.setattr("engine.neural.gpu.search._MIN_SENTENCE_STEP", 1)
        patch.setattr("engine.neural.gpu.packing._MIN_TOKEN_STEP", 16)
        patch.setattr("engine.neural.gpu.packing._MIN_SENTENCE_STEP", 2)
        yield
