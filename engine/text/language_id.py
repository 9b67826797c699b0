"""Language identification between two languages, with a unigram model of a sample of each."""

import math
from collections import Counter
from collections.abc import Iterable

from engine.text.pretokenizer import split_words


def _count_alphabetic_words(lines: Iterable[str]) -> Counter[str]:
    counts = Counter(word for line in lines for word in split_words(line))
    return Counter({word: count for word, count in counts.items() if any(map(str.isalpha, word))})


class LanguageIdentifier:
    def __init__(self, first_lines: Iterable[str], second_lines: Iterable[str]) -> None:
        first_counts = _count_alphabetic_words(first_lines)
        second_counts = _count_alphabetic_words(second_lines)
        first_total = max(first_counts.total(), 1)
        second_total = max(second_counts.total(), 1)
        smoothing = 1 / min(first_total, second_total)
        self._log_odds: dict[str, float] = {}
        for word in first_counts.keys() | second_counts.keys():
            first_probability = first_counts[word] / first_total + smoothing
            second_probability = second_counts[word] / second_total + smoothing
            self._log_odds[word] = math.log(first_probability / second_probability)

    def compute_log_odds(self, line: str) -> float:
        """Return the log odds that `line` is in the first language."""
        return sum(self._log_odds.get(word, 0.0) for word in split_words(line))
