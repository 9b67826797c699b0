"""Decorators that compile inner loops with numba."""

from collections.abc import Callable
from typing import Any, cast

import numba


def jit_compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile `function` so that it releases the GIL. `options` are passed to `numba.njit`.

    The machine code is cached beside the package or, if that is read-only, in the user's cache directory.
    """
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache directory is writable, so every process compiles `function` again.
        return cast(Function, numba.njit(**options)(function))


def jit_compile_fastmath[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_compile`, but allow floating-point sums to be reordered, so that LLVM can vectorize them."""
    return jit_compile(function, fastmath={"reassoc", "contract", "nsz"})
