"""Collectives for data-parallel training. Every rank samples the same examples and trains on its shard of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, distributed


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    world_size: int = 1

    @property
    def is_primary(self) -> bool:
        """Only rank 0 writes files and reports progress."""
        return self.rank == 0

    def gather[Item](self, value: Item) -> list[Item]:
        values = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value)
        return values

    def map_items[Item](
        self, function: Callable[[Sequence[Item]], Sequence[Item]], items: Sequence[Item]
    ) -> Sequence[Item]:
        """Return `function(items)`, with each rank computing one shard. Every rank must pass the same `items`."""
        if self.world_size == 1:
            return function(items)
        shards = self.gather(list(function(items[self.rank :: self.world_size])))
        return [shards[index % self.world_size][index // self.world_size] for index in range(len(items))]

    def sum_in_place(self, tensor: Tensor) -> None:
        if self.world_size > 1:
            distributed.all_reduce(tensor)

    def broadcast_in_place(self, tensor: Tensor) -> None:
        if self.world_size > 1:
            distributed.broadcast(tensor, 0)

    def reduce_any(self, flag: bool) -> bool:
        """Return whether `flag` is true on any rank. Reduces on the CPU, to avoid synchronizing with the GPU."""
        if self.world_size == 1:
            return flag
        total = torch.tensor(int(flag))
        self.sum_in_place(total)
        return bool(total)
