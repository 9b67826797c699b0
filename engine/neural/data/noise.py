"""Word-level noise for source sentences: dropping, local shuffling and masking."""

from dataclasses import dataclass

import numpy as np

from engine.neural.data.ragged import IntArray, Ragged, compute_offsets, expand_ranges
from engine.neural.data.sentences import Sentences
from engine.text.subwords import MASK


@dataclass(frozen=True)
class WordNoise:
    shuffle_window: float
    """The exclusive upper bound on the distance that a word moves."""
    drop_probability: float
    mask_probability: float
    """The probability that a word is replaced by one MASK token."""

    def apply(self, sentences: Sentences, generator: np.random.Generator) -> Ragged:
        """Return the token ids of each noised sentence."""
        word_indices = Ragged.from_lengths(np.arange(len(sentences.words)), sentences.word_counts)
        if self.drop_probability:
            word_indices = self._drop_words(word_indices, generator)
        order = self._shuffle_words(word_indices, generator)
        starts, lengths = sentences.words.offsets[order], sentences.words.lengths[order]
        masked_indices = np.flatnonzero(generator.random(len(order)) < self.mask_probability)
        lengths[masked_indices] = 1
        token_ids = sentences.words.values[expand_ranges(starts, lengths)]
        word_offsets = compute_offsets(lengths)
        token_ids[word_offsets[masked_indices]] = MASK
        return Ragged(token_ids, word_offsets[word_indices.offsets])

    def _drop_words(self, word_indices: Ragged, generator: np.random.Generator) -> Ragged:
        """Drop random words. A sentence that would become empty retains its first word."""
        is_retained = generator.random(len(word_indices.values)) >= self.drop_probability
        is_emptied = (word_indices.count_per_row(is_retained) == 0) & (word_indices.lengths > 0)
        is_retained[word_indices.offsets[:-1][is_emptied]] = True
        return Ragged.from_lengths(np.flatnonzero(is_retained), word_indices.count_per_row(is_retained))

    def _shuffle_words(self, word_indices: Ragged, generator: np.random.Generator) -> IntArray:
        """Return `word_indices.values`, sorted by position plus a random offset below `shuffle_window`."""
        # A gap of `shuffle_window` between sentences prevents a word from moving into another sentence.
        sort_keys = np.repeat(self.shuffle_window * np.arange(len(word_indices), dtype=float), word_indices.lengths)
        sort_keys += np.arange(len(sort_keys)) + self.shuffle_window * generator.random(len(sort_keys))
        return word_indices.values[np.argsort(sort_keys, kind="stable")]


LIGHT_NOISE = WordNoise(shuffle_window=1.5, drop_probability=0.0, mask_probability=0.03)
"""The noise for model-generated sources. It drops no words, which would train the model to insert words."""
