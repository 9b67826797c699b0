"""Deterministic sampling and shuffling of a corpus in constant memory."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache


@lru_cache(maxsize=64)
def _draw_affine_permutation(size: int, seed: str, epoch: int) -> tuple[int, int]:
    """Return an offset and a stride that is coprime with `size`."""
    generator = random.Random(f"{seed}/{epoch}")
    stride = max(int(size * generator.uniform(0.1, 0.9)), 1)
    while math.gcd(stride, size) != 1:
        stride += 1
    return generator.randrange(size), stride


def iterate_shuffled_indices(size: int, seed: str, start: int, count: int) -> Iterator[int]:
    """Yield `count` indices, from position `start` of an infinite stream that permutes `range(size)` each epoch."""
    for position in range(start, start + count):
        epoch, step = divmod(position, size)
        offset, stride = _draw_affine_permutation(size, seed, epoch)
        yield (offset + step * stride) % size


def sample_evenly[Line](lines: Sequence[Line], limit: int) -> list[Line]:
    """Return at most `limit` evenly spaced `lines`."""
    count = min(limit, len(lines))
    return [lines[index * len(lines) // count] for index in range(count)]


def sample_stream[Line](lines: Iterable[Line], line_count: int, limit: int, seed: str) -> Iterator[Line]:
    """Yield a uniform sample of at most `limit` of the `line_count` lines, in order (Knuth's selection sampling)."""
    generator = random.Random(seed)
    remaining_count = limit
    for index, line in enumerate(lines):
        if remaining_count and generator.random() * (line_count - index) < remaining_count:
            remaining_count -= 1
            yield line
