"""Training examples, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.neural.data.ragged import IntArray, Ragged
from engine.text.subwords import PAD

MASKED_LM = "masked-lm"
"""The objective whose target is aligned with its source: the original token at masked positions, PAD elsewhere."""
OBJECTIVES = ("translation", "back-translation", "word-for-word", "denoising", MASKED_LM)

ExampleRecord = tuple[list[int], list[int], int, str]
"""One example as stored in a checkpoint: source, target, target language index and objective."""


@dataclass(frozen=True)
class Examples:
    sources: Ragged
    targets: Ragged
    languages: IntArray
    """The index of each target's language."""
    objectives: IntArray
    """Indices into OBJECTIVES. MASKED_LM is never mixed with other objectives."""

    @staticmethod
    def create(sources: Ragged, targets: Ragged, language: int, objective: str) -> "Examples":
        example_count = len(sources)
        return Examples(
            sources, targets, np.full(example_count, language), np.full(example_count, OBJECTIVES.index(objective))
        )

    @staticmethod
    def concatenate(parts: Sequence["Examples"]) -> "Examples":
        return Examples(
            Ragged.concatenate([part.sources for part in parts]),
            Ragged.concatenate([part.targets for part in parts]),
            np.concatenate([part.languages for part in parts]),
            np.concatenate([part.objectives for part in parts]),
        )

    @staticmethod
    def from_records(records: Sequence[ExampleRecord]) -> "Examples":
        return Examples(
            Ragged.from_rows([record[0] for record in records]),
            Ragged.from_rows([record[1] for record in records]),
            np.array([record[2] for record in records], np.int64),
            np.array([OBJECTIVES.index(record[3]) for record in records], np.int64),
        )

    def to_records(self) -> list[ExampleRecord]:
        objectives = [OBJECTIVES[objective] for objective in self.objectives]
        return list(zip(self.sources, self.targets, self.languages.tolist(), objectives, strict=True))

    def __len__(self) -> int:
        return len(self.languages)

    def take(self, rows: IntArray) -> "Examples":
        return Examples(self.sources.take(rows), self.targets.take(rows), self.languages[rows], self.objectives[rows])

    @property
    def is_masked(self) -> bool:
        return len(self) > 0 and OBJECTIVES[self.objectives[0]] == MASKED_LM

    @cached_property
    def target_token_counts(self) -> IntArray:
        """For each example, the number of tokens that contribute to the loss."""
        if self.is_masked:
            return self.targets.count_per_row(self.targets.values != PAD)
        return self.targets.lengths + 1  # with EOS
