"""The methods that can build a translation tree, and the model names that they reserve. Imports no pydantic."""

import math
from typing import Literal

Method = Literal["macd", "mad", "ensemble-distillation"]

MAX_NODES = 2_000
ENSEMBLE = "ensemble"
"""The model name of the agents' ensemble."""
STUDENT = "student"
"""The model name of the pair of students."""
FIRST_ROUND_STUDENT = "draft"
"""The model name of the pair of students that a second round continues."""


def count_nodes(n: int, k: int, method: Method) -> int:
    """Return the size of the tree without building it, so that an oversized one is refused quickly."""
    if method == "ensemble-distillation":
        return 2
    if method == "mad":
        return 2 * n * k
    return 2 * sum(math.perm(n, level) for level in range(1, k + 1))
