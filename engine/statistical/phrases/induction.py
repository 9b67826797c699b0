"""Induce the initial phrase pairs from the lexicon and the two monolingual corpora."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from engine.statistical.arrays import Array, concatenate_ranges, group_keys
from engine.statistical.lexicon.induction import Lexicon
from engine.statistical.matrices import count_pairs
from engine.statistical.phrases.hashing import gather_phrases, hash_phrases
from engine.statistical.vocabulary import END, Phrases, Vocabulary, WordIds

MAX_EXPANSION_LENGTH = 3
MIN_PHRASE_COUNT = 3
MIN_UNEXPLAINED_FRACTION = 0.06
MIN_PROBABILITY = 0.01
CONTEXT_RADIUS = 2
INFLECTION_WEIGHT = 0.2


class InducedPairs(NamedTuple):
    sources: Phrases
    targets: Phrases
    direct: Array
    """p(target | source)"""
    inverse: Array
    """p(source | target)"""

    def reverse_direction(self) -> "InducedPairs":
        return InducedPairs(self.targets, self.sources, self.inverse, self.direct)

    def select_rows(self, rows: Array | slice) -> "InducedPairs":
        return InducedPairs(*(column[rows] for column in self))


def build_translation_matrix(
    lexicon: Lexicon, vocabulary: Vocabulary, source: WordIds, target: WordIds
) -> sparse.csr_array:
    """Return p(target word | source word) by (source word, target word).

    A word that occurs in both `source` and `target` and has no entry in `lexicon` translates to itself.
    """
    word_ids = vocabulary.word_ids
    entries = [
        (word_ids[word], word_ids[translation], probability)
        for word, translations in lexicon.items()
        for translation, probability in translations
        if word in word_ids and translation in word_ids
    ]
    rows, columns, probabilities = np.array(entries, float).reshape(-1, 3).T
    copied_words = np.setdiff1d(np.intersect1d(source, target), np.append(rows, END))
    rows = np.append(rows, copied_words).astype(np.intp)
    columns = np.append(columns, copied_words).astype(np.intp)
    probabilities = np.append(probabilities, np.ones(len(copied_words)))
    return sparse.csr_array((probabilities, (rows, columns)), shape=(len(vocabulary), len(vocabulary)))


def add_inflections(translations: sparse.csr_array, families: sparse.csr_array, target: WordIds) -> sparse.csr_array:
    """Add the other inflections of each translation, so that the language model can select among them."""
    weights = families @ sparse.diags_array(np.sqrt(np.bincount(target, minlength=families.shape[0])))
    inflections = translations @ (sparse.diags_array(INFLECTION_WEIGHT / np.maximum(weights.sum(1), 1)) @ weights)
    return sparse.csr_array(translations + inflections.multiply(inflections > MIN_PROBABILITY / 2))


def induce_phrase_pairs(
    forward: sparse.csr_array, backward: sparse.csr_array, source: WordIds, target: WordIds, max_length: int
) -> InducedPairs:
    """Return the word pairs of the translation matrices `forward` and `backward`, and their expansions to phrases."""
    rows, columns = (forward + backward.T).nonzero()
    word_pairs = InducedPairs(
        sources=_pad_words(rows, max_length),
        targets=_pad_words(columns, max_length),
        direct=_gather_entries(forward, rows, columns),
        inverse=_gather_entries(backward, columns, rows),
    )
    one_to_many = _expand_targets(word_pairs, forward, source, target)
    many_to_one = _expand_targets(word_pairs.reverse_direction(), backward, target, source).reverse_direction()
    return _concatenate_pairs([word_pairs, one_to_many, many_to_one])


def _concatenate_pairs(blocks: Sequence[InducedPairs]) -> InducedPairs:
    return InducedPairs(*map(np.concatenate, zip(*blocks, strict=True)))


def _gather_entries(matrix: sparse.csr_array, rows: Array, columns: Array) -> Array:
    return np.asarray(matrix[rows, columns]) if len(rows) else np.zeros(0)


def _pad_words(words: Array, max_length: int) -> Phrases:
    return np.pad(words.astype(np.int32)[:, None], ((0, 0), (0, max_length - 1)))


def _count_frequent_phrases(text: WordIds, length: int, max_length: int) -> tuple[Phrases, Array]:
    """Return the phrases of `length` words that occur at least MIN_PHRASE_COUNT times in `text`, and their counts."""
    phrases = gather_phrases(text, np.arange(len(text)), length, max_length)
    phrases = phrases[(phrases[:, :length] != END).all(1)]
    representatives, phrase_ids = group_keys(hash_phrases(phrases))
    counts = np.bincount(phrase_ids)
    is_frequent = counts >= MIN_PHRASE_COUNT
    return phrases[representatives[is_frequent]], counts[is_frequent]


def _expand_targets(
    word_pairs: InducedPairs, forward: sparse.csr_array, source: WordIds, target: WordIds
) -> InducedPairs:
    """Extend each target word with the adjacent words that the source word's context does not explain.

    For example, "de soleil" often follows "lunettes", but no translation of "de" or "soleil" occurs near "sunglasses".
    """
    vocabulary_size = forward.shape[0]
    max_length = word_pairs.sources.shape[1]
    right_contexts: sparse.csr_array = sum(
        count_pairs(source[:-distance], source[distance:], (vocabulary_size, vocabulary_size))
        for distance in range(1, CONTEXT_RADIUS + 1)
    )
    translated_contexts = (right_contexts + right_contexts.T) @ forward  # (source word, target word)
    translated_contexts.sort_indices()
    source_counts = np.maximum(np.bincount(source, minlength=vocabulary_size), 1)
    target_counts = np.maximum(np.bincount(target, minlength=vocabulary_size), 1)
    blocks = [word_pairs.select_rows(slice(0))]
    for length in range(2, min(MAX_EXPANSION_LENGTH, max_length) + 1):
        phrases, phrase_counts = _count_frequent_phrases(target, length, max_length)
        for head_index in (0, length - 1):
            # Join each word pair with the phrases that have its target word at `head_index`.
            order = np.argsort(phrases[:, head_index], kind="stable")
            sorted_heads = phrases[order, head_index]
            starts = np.searchsorted(sorted_heads, word_pairs.targets[:, 0], "left")
            ends = np.searchsorted(sorted_heads, word_pairs.targets[:, 0], "right")
            pair_indices, sorted_indices = concatenate_ranges(starts, ends - starts)
            phrase_indices = order[sorted_indices]
            sources = word_pairs.sources[pair_indices]
            targets = phrases[phrase_indices]

            phrase_fraction = (phrase_counts[phrase_indices] - 1) / target_counts[targets[:, head_index]]
            explained_counts = [
                _gather_entries(translated_contexts, sources[:, 0], targets[:, index])
                for index in range(length)
                if index != head_index
            ]
            unexplained_fraction = phrase_fraction - np.max(explained_counts, 0) / source_counts[sources[:, 0]]
            direct = word_pairs.direct[pair_indices] * unexplained_fraction
            inverse = word_pairs.inverse[pair_indices] * unexplained_fraction / phrase_fraction
            is_accepted = (unexplained_fraction > MIN_UNEXPLAINED_FRACTION) & (direct > MIN_PROBABILITY)
            blocks.append(InducedPairs(sources, targets, direct, inverse).select_rows(is_accepted))
    return _concatenate_pairs(blocks)
