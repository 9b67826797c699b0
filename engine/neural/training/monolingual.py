"""Sampling from a monolingual corpus, and word-for-word translation through an optional induced lexicon."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from engine.errors import TaskError
from engine.neural.data.ragged import IntArray, Ragged
from engine.neural.data.sentences import SentenceEncoder, Sentences
from engine.neural.training.sampling import SamplingWindow
from engine.text.sampling import iterate_shuffled_indices
from engine.text.subwords import SubwordTokenizer

Lexicon = Mapping[str, Sequence[tuple[str, float]]]
"""Maps a word to its translations and their probabilities."""

_CACHED_LINES = 2**18
"""Encoded lines are cached, since reading and tokenizing a line takes about as long as training on it on a GPU."""


class MonolingualCorpus:
    """The corpus of one language. `lexicon` translates from that language, and may be empty."""

    def __init__(self, lines: Sequence[str], lexicon: Lexicon, subwords: SubwordTokenizer, seed: str) -> None:
        self.lines = lines
        self.has_lexicon = bool(lexicon)
        self._seed = seed
        self.encoder = SentenceEncoder(subwords, {word: index for index, word in enumerate(lexicon, 1)})
        self._encode_line = lru_cache(_CACHED_LINES)(lambda index: self.encoder.encode_line(lines[index]))
        entries = [(), *lexicon.values()]  # index 0 is for words without an entry
        candidates = list(chain.from_iterable(entries))
        self._translations = Ragged.from_rows([subwords.encode_word(word) for word, _ in candidates])
        self._entry_offsets = np.cumsum([0, *map(len, entries)])
        self._cumulative_probabilities = np.cumsum([0, *(probability for _, probability in candidates)])

    def draw_sentences(self, window: SamplingWindow, max_length: int) -> Sentences:
        """Draw half of `window.sentence_count`, whatever the corpus size, and omit sentences over `max_length`."""
        start = window.first_sentence // 2
        sentence_count = window.sentence_count // 2
        indices = iterate_shuffled_indices(len(self.lines), self._seed, start, sentence_count)
        sentences = self.encoder.join_lines(list(map(self._encode_line, indices)))
        is_too_long = sentences.to_tokens().lengths > max_length
        # Count only in the first epoch, so that each line is counted once.
        window.skipped["too long"] += int(is_too_long[: max(0, len(self.lines) - start)].sum())
        if is_too_long.all() and sentence_count >= min(len(self.lines), 500):
            raise TaskError(
                f"nearly every line exceeds max_length ({max_length} tokens). "
                "Put one sentence on each line, or raise max_length"
            )
        return sentences.take(np.flatnonzero(~is_too_long))

    def draw_translations(
        self, lexicon_indices: IntArray, generator: np.random.Generator, fraction: float = 1.0
    ) -> tuple[IntArray, Ragged]:
        """Select `fraction` of the words that have a lexicon entry. Return their indices and a translation of each."""
        entry_starts = self._cumulative_probabilities[self._entry_offsets[lexicon_indices]]
        # An entry's probabilities sum to 1, so a draw exceeds the entry with probability 1 - `fraction`.
        draws = entry_starts + generator.random(len(lexicon_indices)) / fraction
        translation_indices = np.searchsorted(self._cumulative_probabilities, draws, side="right") - 1
        indices = np.flatnonzero(translation_indices < self._entry_offsets[lexicon_indices + 1])
        return indices, self._translations.take(translation_indices[indices])

    def translate_words(self, sentences: Sentences, generator: np.random.Generator, fraction: float = 1.0) -> Sentences:
        return sentences.replace_words(*self.draw_translations(sentences.lexicon_indices, generator, fraction))
