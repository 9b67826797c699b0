"""Dropout for CPU training, where generating a random mask costs as much as a matrix multiplication."""

import random

import torch
from torch import Tensor, nn
from torch.nn import functional

_POOL_SIZE = 1 << 21


class PooledDropout(nn.Module):
    """Slices each dropout mask from one precomputed random mask, at a random offset."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.offset_generator = random.Random(0)
        self._mask_pool: Tensor | None = None

    def forward(self, states: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return states
        element_count = states.numel()
        if states.is_cuda or element_count > _POOL_SIZE // 2:
            return functional.dropout(states, self.rate)
        if self._mask_pool is None:
            draws = torch.rand(_POOL_SIZE, generator=torch.Generator().manual_seed(0))
            self._mask_pool = (draws >= self.rate) / (1 - self.rate)
        offset = self.offset_generator.randrange(_POOL_SIZE - element_count)
        return states * self._mask_pool[offset : offset + element_count].view(states.shape)
