"""Word counts of the corpora, and the subword vocabularies that are built from them."""

from collections import Counter
from collections.abc import Sequence

from engine.text.pretokenizer import split_words
from engine.text.sampling import sample_evenly
from engine.text.subwords import EOS, SubwordTokenizer, flatten_words, train_subwords

_SAMPLE_LINES = 1_000_000


def count_words(lines: Sequence[str]) -> Counter[str]:
    return Counter(word for line in sample_evenly(lines, _SAMPLE_LINES) for word in split_words(line))


def train_joint_subwords(counts_by_language: Sequence[Counter[str]], vocabulary_size: int) -> SubwordTokenizer:
    """Train one vocabulary. Counts are scaled to similar totals, so that the larger corpus does not dominate it."""
    max_total = max(counts.total() for counts in counts_by_language)
    joint_counts: Counter[str] = Counter()
    for counts in counts_by_language:
        weight = round(max_total / counts.total())
        joint_counts.update({word: count * weight for word, count in counts.items()})
    return SubwordTokenizer(train_subwords(joint_counts, vocabulary_size))


def collect_target_vocabulary_ids(
    subwords: SubwordTokenizer, counts_by_language: Sequence[Counter[str]]
) -> list[list[int]]:
    """Return, for each language, the sorted ids of EOS and of the tokens that occur in its words."""
    return [sorted({EOS, *flatten_words(subwords.encode_words(counts))}) for counts in counts_by_language]
