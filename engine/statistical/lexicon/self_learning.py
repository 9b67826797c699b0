"""Self-learning: match the words of two languages by distributional similarity, seeded with identical strings.

An anchor is a pair of words that are assumed to translate each other. Co-occurrence counts with the anchors give the
words of both languages context vectors in one space. Each iteration's best matches are the next iteration's anchors.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from engine.statistical.lexicon.cooccurrence import Cooccurrence
from engine.statistical.lexicon.orthographic_similarity import compute_orthographic_similarity
from engine.statistical.matrices import Indices, Matrix, count_pairs, normalize_rows
from engine.text.pretokenizer import JOINER

# For the sentence, local, left and right windows. Topic transfers across languages better than word order does.
WINDOW_WEIGHTS = (0.5, 0.3, 0.1, 0.1)
# In the same order: the pseudo-count with which a word is smoothed towards its other inflections.
FAMILY_PSEUDO_COUNTS = (20, 20, 0, 0)
INITIAL_WORD_COUNT = 60
ITERATIONS = 14
MAX_ANCHORS = 1000
CSLS_NEIGHBORS = 10
MIN_SEED_WORD_LENGTH = 4
FALLBACK_SEED_COUNT = 10

SPELLING_WEIGHT = 0.8
CHANCE_SPELLING_SIMILARITY = 0.2
# Frequent words have reliable contexts and many false friends (black, blanc), so the spelling weight grows with rank.
MIN_SPELLING_SCALE = 0.15
SPELLING_RAMP_RANKS = 800
FULLY_RELIABLE_MEAN_BONUS = 0.015

TEMPERATURE = 0.05
# Below 1, the marginals only approximate the word frequencies: articles and case forms do not map one to one.
SINKHORN_EXPONENT = 0.8
SINKHORN_ITERATIONS = 20
MIN_TRANSLATION_PROBABILITY = 0.05

FAMILY_WEIGHT = 0.25
FAMILY_TEMPERATURE = 0.08

CONFIDENCE_WORD_COUNT = 500
MIN_CONFIDENT_OCCURRENCES = 10


class Matching(NamedTuple):
    scores: Matrix
    """By (rank in the first language, rank in the second language)."""
    spelling_reliability: float
    """From 0, where similar spelling does not predict similar contexts, to 1."""
    confidence: float


def match_words(first: Cooccurrence, second: Cooccurrence, dictionary_pairs: Indices) -> Matching:
    """Score every pair of words. The number of words considered grows geometrically over the iterations.

    Each row of `dictionary_pairs` holds the two ranks of an entry of the seed dictionary.
    """
    first_spellings = first.spellings[: len(first.words)]
    second_spellings = second.spellings[: len(second.words)]
    spelling_bonus = _compute_spelling_bonus(first_spellings, second_spellings)
    seed_pairs = np.vstack([dictionary_pairs, _find_seed_pairs(first_spellings, second_spellings)])
    rows, columns = seed_pairs[:MAX_ANCHORS].T
    first_anchors = _encode_one_hot(rows, first)
    second_anchors = _encode_one_hot(columns, second)

    final_word_count = max(spelling_bonus.shape)
    word_counts = np.geomspace(min(INITIAL_WORD_COUNT, final_word_count), final_word_count, ITERATIONS)
    for word_count in word_counts.round().astype(int):
        scores = _score_contexts(first, second, first_anchors, second_anchors, word_count)
        bonus = spelling_bonus[:word_count, :word_count]
        spelling_reliability = _estimate_spelling_reliability(scores, bonus, first_spellings)
        scores += spelling_reliability * bonus
        scores += FAMILY_WEIGHT * _compute_family_support(scores, first, second)

        # A dictionary pair outscores the rest of its row and its column.
        is_scored = (dictionary_pairs < word_count).all(1)
        rows, columns = dictionary_pairs[is_scored].T
        scores[rows, columns] = np.maximum(scores[rows].max(1), scores[:, columns].max(0)) + 1e-3
        first_anchors, second_anchors = _select_anchors(scores, first, second)

        # Dictionary pairs that rank beyond `word_count` are anchors too.
        rows, columns = dictionary_pairs[~is_scored][:MAX_ANCHORS].T
        first_anchors = sparse.hstack([first_anchors, _encode_one_hot(rows, first)], format="csr")
        second_anchors = sparse.hstack([second_anchors, _encode_one_hot(columns, second)], format="csr")
    return Matching(scores, spelling_reliability, _estimate_confidence(first, second, first_anchors, second_anchors))


def compute_joint_weights(scores: Matrix, first: Cooccurrence, second: Cooccurrence, temperature: float) -> Matrix:
    """Convert `scores` to a joint distribution whose marginals approach the word frequencies (unbalanced Sinkhorn).

    The mass of a frequent word is thereby distributed over the several rarer forms that translate it.
    """
    kernel = np.exp(np.maximum((scores - scores.max()).astype(float) / temperature, -200))
    row_count, column_count = kernel.shape
    column_scale = np.ones(column_count)
    for _ in range(SINKHORN_ITERATIONS):
        row_scale = (first.frequencies[:row_count] / (kernel @ column_scale)) ** SINKHORN_EXPONENT
        column_scale = (second.frequencies[:column_count] / (row_scale @ kernel)) ** SINKHORN_EXPONENT
    kernel *= row_scale[:, None]
    kernel *= column_scale
    # The floor avoids subnormal float32 values, which are slow.
    return np.asarray(np.maximum(kernel / kernel.sum(), 1e-25), np.float32)


def _find_seed_pairs(first: list[str], second: list[str]) -> Indices:
    """Return the ranks of the identically spelled words. With fewer than two, add pairs of equal rank."""
    second_ranks = {word: rank for rank, word in reversed(list(enumerate(second)))}
    # Short homographs are seldom translations (a, on, die).
    pairs = [
        (rank, second_ranks[word])
        for rank, word in enumerate(first)
        if word in second_ranks and (len(word) >= MIN_SEED_WORD_LENGTH or not word.isalpha())
    ]
    if len(pairs) < 2:
        pairs += [(rank, rank) for rank in range(min(len(first), len(second), FALLBACK_SEED_COUNT))]
    return np.array(pairs, np.intp)


def _compute_spelling_bonus(first: list[str], second: list[str]) -> Matrix:
    above_chance = np.maximum(compute_orthographic_similarity(first, second) - CHANCE_SPELLING_SIMILARITY, 0)
    similarity = above_chance / (1 - CHANCE_SPELLING_SIMILARITY)
    min_ranks = np.minimum.outer(np.arange(len(first)), np.arange(len(second)))
    scale = np.minimum(1, MIN_SPELLING_SCALE + min_ranks / SPELLING_RAMP_RANKS)
    return np.asarray(SPELLING_WEIGHT * scale * similarity, np.float32)


def _estimate_spelling_reliability(scores: Matrix, bonus: Matrix, first_spellings: list[str]) -> float:
    """Measure, from 0 to 1, how far the spelling `bonus` of the best pairs in `scores` exceeds chance.

    The estimate is smoothed towards 1, which is its value when there are no pairs.
    """
    rows, columns = _find_mutual_nearest_neighbors(scores)
    is_alphabetic = [first_spellings[row].strip(JOINER).isalpha() for row in rows]
    rows, columns = rows[is_alphabetic], columns[is_alphabetic]
    excess = bonus[rows, columns].sum() - 2 * bonus[rows].sum() / bonus.shape[1]
    return float(np.clip((excess + 0.3) / (FULLY_RELIABLE_MEAN_BONUS * len(rows) + 0.3), 0, 1))


def _compute_family_support(scores: Matrix, first: Cooccurrence, second: Cooccurrence) -> Matrix:
    """Score each pair from 0 to 1 by how well its other inflections match (walking-marchant for walks-marche)."""
    joint = compute_joint_weights(scores, first, second, FAMILY_TEMPERATURE)
    mutual = np.sqrt(normalize_rows(joint)) * np.sqrt(normalize_rows(joint.T).T)
    matches = sparse.csr_array(mutual * (mutual > MIN_TRANSLATION_PROBABILITY))
    row_count, column_count = scores.shape
    first_families = first.families[:row_count, :row_count]
    second_families = second.families[:column_count, :column_count]
    support = first_families @ matches @ second_families + first_families @ matches + matches @ second_families
    return np.asarray(np.minimum(support.toarray(), 1), np.float32)


def _estimate_confidence(
    first: Cooccurrence, second: Cooccurrence, first_anchors: sparse.csr_array, second_anchors: sparse.csr_array
) -> float:
    """Return the fraction of frequent words for which the even and the odd anchors give the same best match."""
    even_scores, odd_scores = (
        _score_contexts(first, second, first_anchors[:, start::2], second_anchors[:, start::2], CONFIDENCE_WORD_COUNT)
        for start in (0, 1)
    )
    agreement_rates = []
    for axis, corpus in ((1, first), (0, second)):
        is_agreed = even_scores.argmax(axis) == odd_scores.argmax(axis)
        # Agreement on a word with few occurrences can result from overfitting.
        is_frequent = corpus.counts[:CONFIDENCE_WORD_COUNT] >= MIN_CONFIDENT_OCCURRENCES
        agreement_rates.append((is_agreed & is_frequent).mean())
    return float(np.mean(agreement_rates))


def _find_mutual_nearest_neighbors(scores: Matrix) -> tuple[Indices, Indices]:
    best_columns = scores.argmax(1)
    rows = np.flatnonzero(scores.argmax(0)[best_columns] == np.arange(len(best_columns)))
    return rows, best_columns[rows]


def _encode_one_hot(ranks: Indices, corpus: Cooccurrence) -> sparse.csr_array:
    """Return a (word, anchor) matrix with one anchor for each of `ranks`."""
    return count_pairs(ranks, np.arange(len(ranks)), (len(corpus.words), len(ranks)))


def _select_anchors(
    scores: Matrix, first: Cooccurrence, second: Cooccurrence
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return a (word, anchor) matrix for each language, with one anchor per pair of mutual nearest neighbors.

    An anchor pairs the more frequent word with the pool of all its translations (black: noir + noire).
    """
    rows, columns = _find_mutual_nearest_neighbors(scores)
    rows, columns = rows[:MAX_ANCHORS], columns[:MAX_ANCHORS]
    is_first_more_frequent = first.frequencies[rows] > second.frequencies[columns]
    rows, columns = rows[is_first_more_frequent], columns[~is_first_more_frequent]
    joint = compute_joint_weights(scores, first, second, TEMPERATURE)
    return (
        sparse.hstack([_encode_one_hot(rows, first), _pool_translations(joint, columns, first)], format="csr"),
        sparse.hstack([_pool_translations(joint.T, rows, second), _encode_one_hot(columns, second)], format="csr"),
    )


def _pool_translations(joint: Matrix, columns: Indices, corpus: Cooccurrence) -> sparse.csr_array:
    """Return a (word, anchor) matrix of the probability that each word of `corpus` translates to each of `columns`."""
    probabilities = normalize_rows(joint)[:, columns]
    pools = sparse.csr_array(probabilities * (probabilities > MIN_TRANSLATION_PROBABILITY))
    pools.resize((len(corpus.words), len(columns)))
    return pools


def _score_contexts(
    first: Cooccurrence,
    second: Cooccurrence,
    first_anchors: sparse.csr_array,
    second_anchors: sparse.csr_array,
    word_count: int,
) -> Matrix:
    """Return the CSLS between the context vectors of the `word_count` most frequent words of each language."""
    first_vectors = _build_context_vectors(first, word_count, first_anchors)
    second_vectors = _build_context_vectors(second, word_count, second_anchors)
    return _apply_csls(first_vectors @ second_vectors.T)


def _build_context_vectors(corpus: Cooccurrence, word_count: int, anchors: sparse.csr_array) -> Matrix:
    """Return unit vectors of the co-occurrences of the `word_count` most frequent words with `anchors`."""
    windows = (corpus.sentence_window, corpus.local_window, corpus.left_window, corpus.right_window)
    families = corpus.families[:word_count]
    blocks = []
    for window, weight, pseudo_count in zip(windows, WINDOW_WEIGHTS, FAMILY_PSEUDO_COUNTS, strict=True):
        counts = (window[:word_count] @ anchors).toarray()
        if pseudo_count:
            family_weights = pseudo_count / (families @ corpus.counts + pseudo_count)
            counts += family_weights[:, None] * (families @ window @ anchors).toarray()
        expected_counts = np.outer(counts.sum(1), counts.sum(0) / max(counts.sum(), 1))
        for features in (np.sqrt(counts), np.log1p(counts / (expected_counts + 1))):
            vectors = _normalize_l2(features)
            blocks.append(_normalize_l2(vectors - vectors.mean(0)) * (weight / 2) ** 0.5)
    return np.hstack(blocks)


def _normalize_l2(vectors: Matrix) -> Matrix:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6), np.float32)


def _apply_csls(similarity: Matrix) -> Matrix:
    """Apply cross-domain similarity local scaling, which penalizes hubs."""
    row_penalties = _average_nearest_neighbors(similarity)
    column_penalties = _average_nearest_neighbors(similarity.T)
    return 2 * similarity - row_penalties[:, None] - column_penalties


def _average_nearest_neighbors(similarity: Matrix) -> Matrix:
    count = min(CSLS_NEIGHBORS, similarity.shape[1])
    return np.asarray(np.partition(similarity, -count, axis=1)[:, -count:].mean(1))
