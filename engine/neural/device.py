"""Device and precision selection."""

import logging
import os
from functools import cache

import torch

from engine.errors import TaskError


def open_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise TaskError(
            f"this machine has a GPU, but torch {torch.__version__} cannot use it. Update the driver or "
            'install a matching torch, or select the CPU with compute.device = "cpu"'
        )
    return torch.device(name)


def select_precision(device: torch.device) -> str:
    """Return half precision only if `device` supports it natively: emulation is slower than float32."""
    if device.type == "cuda":
        major_version, _ = torch.cuda.get_device_capability(device)
        if major_version >= 8:
            return "bfloat16"
        return "float16" if major_version == 7 else "float32"
    return "bfloat16" if torch.cpu.get_capabilities().get("avx512_bf16") else "float32"


def supports_fused_kernels(device: torch.device, precision: str) -> bool:
    """Return whether `engine.neural.gpu` can run: it requires bfloat16, an Ampere or later GPU, and Triton."""
    if os.environ.get("MACD_FUSED_KERNELS") != "1":  # not the default until it has been tested on a GPU
        return False
    if device.type != "cuda" or precision != "bfloat16" or select_precision(device) != "bfloat16":
        return False
    return _can_run_triton()


@cache
def _can_run_triton() -> bool:
    try:
        from triton.runtime import driver

        driver.active.get_current_target()  # compiles Triton's launcher
    except Exception as error:
        logging.warning(
            "Triton needs a C compiler and Python's headers (%s); using eager torch, which is slower", error
        )
        return False
    return True


def autocast(device: torch.device, precision: str) -> torch.autocast:
    is_mixed_precision = precision != "float32"
    return torch.autocast(
        device.type, getattr(torch, precision) if is_mixed_precision else None, enabled=is_mixed_precision
    )
