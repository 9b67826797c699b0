"""Loss accumulation. Values stay on the device until `synchronize`, since reading them blocks on the GPU."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from engine.errors import TaskError
from engine.neural.data.examples import OBJECTIVES, Examples


class LossLog:
    def __init__(self, max_failed_steps: int) -> None:
        self.nll_sums: dict[str, float] = defaultdict(float)
        self.token_counts: Counter[str] = Counter()
        self.failed_steps = 0
        """The number of consecutive steps, up to the latest, whose gradient was not finite."""
        self._max_failed_steps = max_failed_steps
        self._pending_steps: list[tuple[int, Tensor, list[int]]] = []

    def record(self, step: int, batches: Sequence[Examples], nll_sums: Tensor, gradient_norm: Tensor) -> None:
        token_counts = np.zeros(len(OBJECTIVES), int)
        for batch in batches:
            np.add.at(token_counts, batch.objectives, batch.target_token_counts)
        self._pending_steps.append((step, torch.cat([gradient_norm[None], nll_sums]), token_counts.tolist()))

    def synchronize(self) -> None:
        """Add the pending steps to the totals. Raise TaskError after `max_failed_steps` consecutive failed steps."""
        pending_steps, self._pending_steps = self._pending_steps, []
        rows = torch.stack([values for _, values, _ in pending_steps]).tolist() if pending_steps else []
        for (step, _, token_counts), (gradient_norm, *nll_sums) in zip(pending_steps, rows, strict=True):
            if not math.isfinite(gradient_norm):
                self._count_failed_step(step)
                continue
            self.failed_steps = 0
            for objective, nll_sum, token_count in zip(OBJECTIVES, nll_sums, token_counts, strict=True):
                if token_count:
                    self.nll_sums[objective] += nll_sum
                    self.token_counts[objective] += token_count

    def pop_mean_losses(self) -> dict[str, float]:
        """Return the mean NLL per token of each objective since the last call, and reset the totals."""
        self.synchronize()
        means = {f"loss/{name}": total / self.token_counts[name] for name, total in self.nll_sums.items()}
        self.nll_sums.clear()
        self.token_counts.clear()
        return means

    def _count_failed_step(self, step: int) -> None:
        logging.warning("step %d: the loss or its gradient is not finite; the step is skipped", step)
        self.failed_steps += 1
        if self.failed_steps >= self._max_failed_steps:
            raise TaskError(
                f"the loss was NaN or infinite for {self.failed_steps} steps up to step {step}. "
                "The last valid checkpoint is retained; try a lower learning_rate"
            )
