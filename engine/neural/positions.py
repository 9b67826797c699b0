"""Sinusoidal positional encodings, in numpy so that CPU search can use them without torch."""

import numpy as np
from numpy.typing import NDArray

from engine.neural.model_config import MAX_POSITIONS


def compute_sinusoidal_positions(model_size: int, first_position: int = 0) -> NDArray[np.float32]:
    """Return [MAX_POSITIONS, model_size], with the sines in the first half of each row and the cosines after them."""
    frequencies = 10_000 ** -np.linspace(0, 1, model_size // 2)
    angles = np.arange(first_position, first_position + MAX_POSITIONS)[:, None] * frequencies
    return np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)
