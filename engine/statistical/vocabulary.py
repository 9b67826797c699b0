"""Text as word ids. Both languages use one vocabulary, so a copied word keeps its id."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

WordIds = NDArray[np.int32]
"""Concatenated sentences, with END before the first sentence and after each one."""
Phrases = NDArray[np.int32]
"""One phrase per row, padded with END."""

END = 0
UNKNOWN = 1

# These cannot collide with a word, which is never empty and contains no space.
END_WORD = ""
_UNKNOWN_WORD = " "


def concatenate_sentences(sentences: Iterable[Sequence[str]]) -> Iterator[str]:
    """Yield the words of `sentences` in the layout of `WordIds`."""
    yield END_WORD
    for sentence in sentences:
        yield from sentence
        yield END_WORD


class Vocabulary:
    def __init__(self, words: Iterable[str] = ()) -> None:
        unique_words = dict.fromkeys([END_WORD, _UNKNOWN_WORD, *words])
        self.word_ids = {word: word_id for word_id, word in enumerate(unique_words)}

    def __len__(self) -> int:
        return len(self.word_ids)

    def add_sentences(self, sentences: Iterable[Sequence[str]]) -> WordIds:
        """Encode `sentences`, adding their new words to the vocabulary."""
        ids = self.word_ids
        return np.fromiter((ids.setdefault(word, len(ids)) for word in concatenate_sentences(sentences)), np.int32)

    def encode_sentences(self, sentences: Iterable[Sequence[str]]) -> WordIds:
        """Encode `sentences`, with UNKNOWN for out-of-vocabulary words."""
        return np.fromiter((self.word_ids.get(word, UNKNOWN) for word in concatenate_sentences(sentences)), np.int32)
