"""Rows of token ids in one flat array, so that a window of examples is processed without a Python loop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import overload

import numpy as np
from numpy.typing import NDArray

IntArray = NDArray[np.int64]


def compute_offsets(lengths: IntArray) -> IntArray:
    """Return the start offset of each row, followed by the end offset of the last row."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def expand_ranges(starts: IntArray | int, lengths: IntArray) -> IntArray:
    """Concatenate `range(start, start + length)` for each pair of `starts` and `lengths`."""
    offsets = compute_offsets(lengths)
    indices = np.repeat(starts - offsets[:-1], lengths)
    indices += np.arange(offsets[-1])
    return indices


@dataclass(frozen=True, eq=False)
class Ragged(Sequence[list[int]]):
    """Row `i` is `values[offsets[i] : offsets[i + 1]]`."""

    values: IntArray
    offsets: IntArray

    @staticmethod
    def from_lengths(values: IntArray, lengths: IntArray) -> "Ragged":
        return Ragged(values, compute_offsets(lengths))

    @staticmethod
    def from_rows(rows: Sequence[Sequence[int]]) -> "Ragged":
        if isinstance(rows, Ragged):
            return rows
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return Ragged.from_lengths(np.fromiter(chain.from_iterable(rows), np.int64, lengths.sum()), lengths)

    @staticmethod
    def concatenate(parts: Sequence["Ragged"]) -> "Ragged":
        values = np.concatenate([part.values for part in parts])
        return Ragged.from_lengths(values, np.concatenate([part.lengths for part in parts]))

    @cached_property
    def lengths(self) -> IntArray:
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[list[int]]:
        values = self.values.tolist()
        return (values[start:end] for start, end in pairwise(self.offsets.tolist()))

    @overload
    def __getitem__(self, index: int) -> list[int]: ...
    @overload
    def __getitem__(self, index: slice) -> "Ragged": ...
    def __getitem__(self, index: int | slice) -> "list[int] | Ragged":
        if isinstance(index, slice):
            return self.take(np.arange(len(self))[index])
        row: list[int] = self.values[self.offsets[:-1][index] : self.offsets[1:][index]].tolist()
        return row

    def take(self, rows: IntArray) -> "Ragged":
        lengths = self.lengths[rows]
        return Ragged.from_lengths(self.values[expand_ranges(self.offsets[rows], lengths)], lengths)

    def truncate(self, max_length: int) -> "Ragged":
        if self.lengths.max(initial=0) <= max_length:
            return self
        lengths = np.minimum(self.lengths, max_length)
        return Ragged.from_lengths(self.values[expand_ranges(self.offsets[:-1], lengths)], lengths)

    def prepend(self, token: int) -> "Ragged":
        return Ragged.from_lengths(np.insert(self.values, self.offsets[:-1], token), self.lengths + 1)

    def append(self, token: int) -> "Ragged":
        return Ragged.from_lengths(np.insert(self.values, self.offsets[1:], token), self.lengths + 1)

    def count_per_row(self, mask: NDArray[np.bool_]) -> IntArray:
        """Count the true elements of `mask` in each row. `mask` is aligned with `values`."""
        return np.diff(np.searchsorted(np.flatnonzero(mask), self.offsets))

    def to_matrix(self, padding: int) -> IntArray:
        matrix = np.full((len(self), self.lengths.max()), padding)
        matrix[np.arange(matrix.shape[1]) < self.lengths[:, None]] = self.values
        return matrix
