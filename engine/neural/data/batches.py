"""Grouping examples into training steps by token count."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from engine.neural.data.examples import Examples
from engine.neural.data.ragged import IntArray, Ragged
from engine.text.subwords import PAD

_BATCH_SIZE_MULTIPLE = 8
"""Limits the distinct batch sizes: in bfloat16, torch compiles and caches a CPU kernel for each matrix shape."""

StepBatches = list[IntArray]
"""The example indices of each batch of one training step."""


def pad_token_ids(sentences: Sequence[list[int]], device: torch.device) -> Tensor:
    return torch.from_numpy(Ragged.from_rows(sentences).to_matrix(PAD)).to(device, non_blocking=True)


def _split_by_tokens(examples: Examples, indices: IntArray, batch_count: int, size_multiple: int = 1) -> list[IntArray]:
    """Split `indices` into consecutive batches of similar target token counts, at multiples of `size_multiple`."""
    cumulative_token_counts = np.cumsum(examples.targets.lengths[indices] + 1)
    token_limits = cumulative_token_counts.max(initial=0) * np.arange(1, batch_count) / batch_count
    split_points = np.searchsorted(cumulative_token_counts, token_limits, side="right")
    return np.split(indices, np.rint(split_points / size_multiple).astype(int) * size_multiple)


def form_packed_steps(
    examples: Examples, indices: IntArray, step_count: int, generator: np.random.Generator
) -> list[StepBatches]:
    """Form `step_count` steps of one random batch each. Packed batches have no padding, so they need no sorting."""
    batches = _split_by_tokens(examples, generator.permutation(indices), step_count)
    return [[batch] if len(batch) else [] for batch in batches]


def form_padded_steps(
    examples: Examples, indices: IntArray, step_count: int, generator: np.random.Generator
) -> list[StepBatches]:
    """Form `step_count` steps of two batches each.

    A batch has one target language and similar lengths, which minimizes padding. The two batches of a step differ in
    language or, if there is only one language, in length.
    """
    indices = generator.permutation(indices)
    lengths = np.maximum(examples.sources.lengths, examples.targets.lengths)
    indices = indices[np.argsort(lengths[indices], kind="stable")]
    languages = np.unique(examples.languages[indices])
    steps: list[StepBatches] = [[] for _ in range(step_count)]
    for language in languages:
        batch_count = step_count * 2 // len(languages)
        language_indices = indices[examples.languages[indices] == language]
        size_multiple = _BATCH_SIZE_MULTIPLE if len(language_indices) >= 3 * _BATCH_SIZE_MULTIPLE * batch_count else 1
        batches = _split_by_tokens(examples, language_indices, batch_count, size_multiple)
        for step, batch_index in enumerate(generator.permutation(batch_count)):
            if len(batches[batch_index]):
                steps[step % step_count].append(batches[batch_index])
    return steps
