"""Run a kernel on each of COUNT visible GPUs: `python -m engine.runner.gpu_probe COUNT`.

It prints a JSON list that holds each GPU's error message, or null. It imports torch, so it is only ever a subprocess.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import torch

_OCCUPIED_MESSAGES = ("out of memory", "busy or unavailable")
"""Another process holds the GPU's memory, or holds the GPU in exclusive mode. Neither is a defect of the GPU."""


def run_kernel(index: int) -> str | None:
    """Return the error message, or None. Initializing CUDA succeeds even if torch has no kernels for the GPU."""
    try:
        torch.ones(8, device=f"cuda:{index}").sum().item()
    except RuntimeError as error:
        message = str(error).strip().partition("\n")[0]
        return None if any(part in message for part in _OCCUPIED_MESSAGES) else message
    return None


if __name__ == "__main__":
    gpu_count = int(sys.argv[1])
    torch.cuda.init()
    # Creating a CUDA context takes most of the time, and releases the GIL.
    with ThreadPoolExecutor(gpu_count) as pool:
        print(json.dumps(list(pool.map(run_kernel, range(gpu_count)))), flush=True)
    os._exit(0)  # skip torch's slow teardown
