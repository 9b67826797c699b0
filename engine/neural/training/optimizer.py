"""The weight update: gradient clipping, AdamW and the exponential moving average (EMA), without GPU synchronization."""

from typing import Any, Protocol

import torch
from torch import Tensor, nn

from engine.neural.training.distributed import ProcessGroup

_MAX_GRADIENT_NORM = 1.0
_ALIGNMENT = 64
"""The alignment of each gradient, in elements. CUDA's fused kernels are vectorized only over aligned tensors."""


class OptimizerConfig(Protocol):
    steps: int
    learning_rate: float
    warmup_steps: int
    weight_decay: float
    average_decay: float

    @property
    def schedule(self) -> str: ...


def compute_learning_rate(config: OptimizerConfig, step: int) -> float:
    warmup_factor = (step + 1) / max(1, config.warmup_steps)
    is_inverse_sqrt = config.schedule == "inverse-sqrt"
    decay_factor = warmup_factor**-0.5 if is_inverse_sqrt else 2 * (1 - step / config.steps)
    return config.learning_rate * float(min(1, warmup_factor, decay_factor))


class Optimizer:
    def __init__(self, model: nn.Module, ema_model: nn.Module, config: OptimizerConfig, precision: str) -> None:
        self._config = config
        self._weights: list[Tensor] = list(model.parameters())
        self._ema_weights: list[Tensor] = list(ema_model.parameters())
        aligned_sizes = [weight.numel() + -weight.numel() % _ALIGNMENT for weight in self._weights]
        self.gradient = self._weights[0].new_zeros(sum(aligned_sizes))
        """One flat buffer, of which every weight's `grad` is a view."""
        for weight, section in zip(self._weights, self.gradient.split(aligned_sizes), strict=True):
            weight.grad = section[: weight.numel()].view_as(weight)
        parameter_groups: list[dict[str, Any]] = [
            {"params": [weight for weight in self._weights if weight.dim() > 1]},
            {"params": [weight for weight in self._weights if weight.dim() == 1], "weight_decay": 0.0},
        ]
        self.adam = torch.optim.AdamW(parameter_groups, betas=(0.9, 0.98), weight_decay=config.weight_decay, fused=True)
        self.scaler = torch.GradScaler(self.gradient.device.type, enabled=precision == "float16")

    @torch.no_grad()
    def apply_gradient(self, step: int, process_group: ProcessGroup) -> Tensor:
        """Sum the gradient over ranks, update the weights, and return its norm. A non-finite norm skips the update."""
        process_group.sum_in_place(self.gradient)
        self.scaler.unscale_(self.adam)
        gradient_norm: Tensor = torch.linalg.vector_norm(self.gradient)
        for group in self.adam.param_groups:
            group["lr"] = compute_learning_rate(self._config, step)
        # Through these two attributes, a fused optimizer divides the gradient and skips the step on the device.
        self.adam.grad_scale = (gradient_norm / _MAX_GRADIENT_NORM).clamp(min=1)  # type: ignore[attr-defined]
        self.adam.found_inf = gradient_norm.isfinite().logical_not().float()  # type: ignore[attr-defined]
        self.adam.step()
        self.scaler.update()
        ema_decay = min(self._config.average_decay, (1 + step) / (10 + step))
        torch._foreach_lerp_(self._ema_weights, self._weights, 1 - ema_decay)
        return gradient_norm
