"""Label-smoothed cross-entropy that reuses one logits-sized buffer, where torch's implementation allocates five."""

from typing import Any

import torch
from torch import Tensor


class _SmoothedCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor, label_smoothing: float) -> tuple[Tensor, Tensor]:
        logits = logits.float()
        columns = targets[:, None]
        probabilities = logits.softmax(dim=1)
        log_normalizer = logits.amax(dim=1) - probabilities.amax(dim=1).log()
        nll_loss = log_normalizer - logits.gather(1, columns)[:, 0]
        uniform_loss = log_normalizer - logits.mean(dim=1)
        smoothed_loss = (1 - label_smoothing) * nll_loss + label_smoothing * uniform_loss
        # The gradient is the softmax minus the smoothed target distribution. It overwrites `probabilities`.
        gradient = probabilities.sub_(label_smoothing / logits.shape[1])
        context.gradient = gradient.scatter_add_(1, columns, gradient.new_full(columns.shape, label_smoothing - 1))
        context.mark_non_differentiable(nll_loss)
        return smoothed_loss.sum(), nll_loss

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.gradient.mul_(output_gradients[0]), None, None


def compute_smoothed_cross_entropy(logits: Tensor, targets: Tensor, label_smoothing: float) -> tuple[Tensor, Tensor]:
    """Return the summed smoothed loss of `logits` [N, V], and the unsmoothed NLL [N] of `targets` [N]."""
    result: tuple[Tensor, Tensor] = _SmoothedCrossEntropy.apply(logits, targets, label_smoothing)
    return result
