"""Co-occurrence statistics of the most frequent words of one monolingual corpus."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from engine.statistical.lexicon.orthographic_similarity import find_word_families, romanize_words
from engine.statistical.matrices import Indices, Matrix, count_pairs
from engine.text.pretokenizer import CASE_MARKS

UNRANKED = -1


class Cooccurrence:
    """Counts of each word (row) with its context words (columns) in four windows.

    `vocabulary` lists every word by descending frequency, and `words` its first `size` entries. A word's rank is its
    index in `words`. `tokens` is the corpus as ranks, with UNRANKED for the other words.
    """

    def __init__(self, sentences: Sequence[Sequence[str]], size: int, romanize: bool) -> None:
        counts = Counter(word for sentence in sentences for word in sentence if word not in CASE_MARKS)
        self.vocabulary = [word for word, _ in counts.most_common()]
        self.words = self.vocabulary[:size]
        self.spellings = romanize_words(self.vocabulary) if romanize else self.vocabulary
        self.families = find_word_families(self.words)
        self.ranks = {word: rank for rank, word in enumerate(self.words)}
        self.tokens: Indices = np.fromiter(
            (self.ranks.get(word, UNRANKED) for sentence in sentences for word in sentence if word not in CASE_MARKS),
            np.intp,
        )
        lengths = [len(sentence) - sum(map(sentence.count, CASE_MARKS)) for sentence in sentences]
        self.sentence_indices: Indices = np.repeat(np.arange(len(sentences)), np.array(lengths, np.intp))
        self.counts: Matrix = np.array([counts[word] for word in self.words], np.float32)
        self.frequencies: Matrix = self.counts / np.float32(max(len(self.tokens), 1))

        word_count = len(self.words)
        is_ranked = self.tokens != UNRANKED
        ranked_tokens = self.tokens[is_ranked]
        bags_of_words = count_pairs(self.sentence_indices[is_ranked], ranked_tokens, (len(sentences), word_count))
        self_pairs = count_pairs(ranked_tokens, ranked_tokens, (word_count, word_count))
        self.sentence_window = (bags_of_words.T @ bags_of_words).tocsr() - self_pairs
        self.right_window = self._count_pairs_at(distance=1) + self._count_pairs_at(distance=2)
        self.left_window = self.right_window.T.tocsr()
        at_distance_three = self._count_pairs_at(distance=3)
        self.local_window = self.right_window + self.left_window + at_distance_three + at_distance_three.T

    def _count_pairs_at(self, distance: int) -> sparse.csr_array:
        left, right = self.tokens[:-distance], self.tokens[distance:]
        in_same_sentence = self.sentence_indices[:-distance] == self.sentence_indices[distance:]
        mask = in_same_sentence & (left != UNRANKED) & (right != UNRANKED)
        return count_pairs(left[mask], right[mask], (len(self.words), len(self.words)))
