"""Operations on matrices of counts and scores."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Matrix = NDArray[np.float32]
Indices = NDArray[np.intp]


def count_pairs(rows: NDArray[np.integer], columns: NDArray[np.integer], shape: tuple[int, int]) -> sparse.csr_array:
    """Count the occurrences of each (row, column) pair."""
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)


def normalize_rows(weights: Matrix) -> Matrix:
    """Scale each row to sum to one."""
    return np.asarray(weights / np.maximum(weights.sum(1, keepdims=True), 1e-30), np.float32)


def select_top_columns(scores: Matrix, count: int) -> Indices:
    """Return the columns of each row's `count` highest scores, unordered."""
    count = min(count, scores.shape[1])
    return np.argpartition(scores, -count, axis=1)[:, -count:].copy()
