"""Tokenized sentences with word boundaries, which word noise and word-for-word translation require."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.neural.data.ragged import IntArray, Ragged, compute_offsets, expand_ranges
from engine.text.pretokenizer import ChunkCache, has_unspaced_script, split_chunk, split_words
from engine.text.subwords import SubwordTokenizer

# A cached token is packed into one int64. The low _TOKEN_BITS hold the token id. The high bits hold
# 1 + the word's lexicon index on the first token of a word, and 0 on other tokens.
_TOKEN_BITS = 32


@dataclass(frozen=True)
class Sentences:
    words: Ragged
    """The token ids of each word."""
    word_counts: IntArray
    """The number of words in each sentence."""
    lexicon_indices: IntArray
    """For each word, its index in the lexicon, or 0 if it has none."""

    @staticmethod
    def from_word_starts(
        tokens: Ragged, is_word_start: np.ndarray, lexicon_indices: IntArray | None = None
    ) -> "Sentences":
        word_offsets = np.append(np.flatnonzero(is_word_start), len(tokens.values))
        word_counts = np.diff(np.searchsorted(word_offsets, tokens.offsets))
        if lexicon_indices is None:
            lexicon_indices = np.zeros(len(word_offsets) - 1, np.int64)
        return Sentences(Ragged(tokens.values, word_offsets), word_counts, lexicon_indices)

    def __len__(self) -> int:
        return len(self.word_counts)

    def to_tokens(self) -> Ragged:
        """Return the token ids of each sentence."""
        return Ragged(self.words.values, self.words.offsets[compute_offsets(self.word_counts)])

    def take(self, indices: IntArray) -> "Sentences":
        word_counts = self.word_counts[indices]
        word_indices = expand_ranges(compute_offsets(self.word_counts)[indices], word_counts)
        return Sentences(self.words.take(word_indices), word_counts, self.lexicon_indices[word_indices])

    def replace_words(self, indices: IntArray, replacements: Ragged) -> "Sentences":
        """Return a copy in which word `indices[i]` is replaced by `replacements[i]`."""
        rows = np.arange(len(self.words))
        rows[indices] = len(self.words) + np.arange(len(indices))
        return replace(self, words=Ragged.concatenate([self.words, replacements]).take(rows))


class SentenceEncoder:
    def __init__(self, subwords: SubwordTokenizer, lexicon_indices: Mapping[str, int] | None = None) -> None:
        """`lexicon_indices` maps each word to its 1-based index in a lexicon."""
        self._subwords = subwords
        self._lexicon_indices = lexicon_indices or {}
        self._chunk_cache = ChunkCache(lambda chunk: self._encode_words(split_chunk(chunk)))
        token_names = [subwords.get_token_name(token) for token in range(len(subwords))]
        self._starts_word = np.array([name.startswith("▁") for name in token_names])
        self._ends_word = np.array([name[1:].endswith("▁") for name in token_names])

    def _encode_words(self, words: Iterable[str]) -> bytes:
        packed_tokens = array("q")
        for word in words:
            if tokens := self._subwords.encode_word(word):
                word_tag = 1 + self._lexicon_indices.get(word, 0)
                packed_tokens.append(tokens[0] | (word_tag << _TOKEN_BITS))
                packed_tokens.extend(tokens[1:])
        return packed_tokens.tobytes()

    def encode_line(self, line: str) -> bytes:
        """Return the packed tokens of `line`, for `join_lines`."""
        if not line or has_unspaced_script(line[0]):  # the first word's spelling then depends on the next
            return self._encode_words(split_words(line))
        return b"".join(map(self._chunk_cache.__getitem__, line.split(" ")))

    def encode(self, lines: Sequence[str]) -> Sentences:
        return self.join_lines(list(map(self.encode_line, lines)))

    @staticmethod
    def join_lines(encoded_lines: Sequence[bytes]) -> Sentences:
        packed_tokens = np.frombuffer(b"".join(encoded_lines), np.int64)
        lengths = np.fromiter(map(len, encoded_lines), np.int64, len(encoded_lines)) // packed_tokens.itemsize
        word_tags = packed_tokens >> _TOKEN_BITS
        tokens = Ragged.from_lengths(packed_tokens & ((1 << _TOKEN_BITS) - 1), lengths)
        is_word_start = word_tags > 0
        return Sentences.from_word_starts(tokens, is_word_start, word_tags[is_word_start] - 1)

    def split_tokens(self, tokens: Ragged) -> Sentences:
        """Find the word boundaries in `tokens` without decoding them to text."""
        is_word_start = self._starts_word[tokens.values]
        is_word_start[1:] |= self._ends_word[tokens.values[:-1]]
        is_word_start[tokens.offsets[:-1][tokens.lengths > 0]] = True
        return Sentences.from_word_starts(tokens, is_word_start)
