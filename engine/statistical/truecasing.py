"""Truecasing: case marks are removed before translation and restored from target-language statistics."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from engine.text.pretokenizer import CAPITAL, CASE_MARKS

NO_MARK = ""
_LINE_START = ""


def remove_case_marks(tokens: Sequence[str]) -> list[str]:
    return [token for token in tokens if token not in CASE_MARKS]


def extract_case_marks(tokens: Sequence[str]) -> list[str]:
    """Return the case mark of each word in `tokens`, or NO_MARK."""
    return [
        previous if previous in CASE_MARKS else NO_MARK
        for previous, token in pairwise([NO_MARK, *tokens])
        if token not in CASE_MARKS
    ]


class Truecaser(NamedTuple):
    marks: dict[str, str]
    """The most frequent case mark of each word, over its occurrences that do not start a sentence."""
    sentence_delimiters: list[str]
    """The symbols that are usually followed by a capital. The empty string denotes the start of a line."""

    def restore_case(self, words: Sequence[str], fallback_marks: Sequence[str]) -> Iterator[str]:
        """Insert case marks into `words`. A word that is absent from `marks` takes its entry in `fallback_marks`."""
        previous = _LINE_START
        for word, fallback_mark in zip(words, fallback_marks, strict=True):
            mark = self.marks.get(word, fallback_mark)
            if word[0].islower() and (mark or previous in self.sentence_delimiters):
                yield mark or CAPITAL
            yield word
            previous = word


def train_truecaser(sentences: Iterable[Sequence[str]]) -> Truecaser:
    # The key is (preceding symbol, word, mark). The symbol is None after another word.
    counts: Counter[tuple[str | None, str, str]] = Counter()
    for tokens in sentences:
        symbol: str | None = _LINE_START
        for word, mark in zip(remove_case_marks(tokens), extract_case_marks(tokens), strict=True):
            if word[0].islower():
                counts[symbol, word, mark] += 1
            symbol = None if word[0].isalnum() else word

    capital_votes: Counter[str] = Counter()
    for (symbol, _, mark), count in counts.items():
        if symbol is not None:
            capital_votes[symbol] += count if mark else -count
    sentence_delimiters = [symbol for symbol, votes in capital_votes.items() if votes > 0]

    non_initial_counts: Counter[tuple[str, str]] = Counter()
    for (symbol, word, mark), count in counts.items():
        if symbol is None or capital_votes[symbol] <= 0:
            non_initial_counts[word, mark] += count
    # In ascending order of count, so that the most frequent mark overwrites the others.
    marks = {word: mark for (word, mark), _ in reversed(non_initial_counts.most_common())}
    return Truecaser(marks, sentence_delimiters)
