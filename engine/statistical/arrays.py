"""Vectorized lookup and grouping of integer keys."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def pack_pairs(high: Array, low: Array) -> Array:
    """Pack two arrays of non-negative 32-bit integers into one array of 64-bit keys."""
    return np.asarray(high.astype(np.int64) << 32 | low)


def find_indices(sorted_keys: Array, queries: Array) -> Array:
    """Return the index of each of `queries` in `sorted_keys`, or -1 where it is absent."""
    if not len(sorted_keys):
        return np.full(len(queries), -1)
    indices = np.searchsorted(sorted_keys, queries)
    return np.where(sorted_keys.take(indices, mode="clip") == queries, indices, -1)


def look_up_values(keys: Array, values: Array, queries: Array) -> Array:
    """Return the value of each of `queries`, or 0 where it is absent from `keys`."""
    order = np.argsort(keys, kind="stable")
    return np.asarray(np.append(values[order], 0)[find_indices(keys[order], queries)])


def group_keys(keys: Array) -> tuple[Array, Array]:
    """Group equal keys, in ascending order. Return one index into `keys` per group, and the group id of each key."""
    unique_keys, group_ids = np.unique(keys, return_inverse=True)
    representatives = np.zeros(len(unique_keys), np.intp)
    representatives[group_ids] = np.arange(len(keys))
    return representatives, group_ids


def concatenate_ranges(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """Concatenate every `range(start, start + length)`. Return the range index and the value of each element."""
    range_indices = np.repeat(np.arange(len(starts)), lengths)
    offsets = starts - np.cumsum(lengths) + lengths
    return range_indices, np.arange(len(range_indices)) + offsets[range_indices]
