"""Refine translation weights by scoring the candidate translations of each token against its sentence."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from engine.statistical.lexicon.cooccurrence import UNRANKED, Cooccurrence
from engine.statistical.lexicon.self_learning import compute_joint_weights
from engine.statistical.matrices import Indices, Matrix, normalize_rows, select_top_columns

INITIAL_TEMPERATURE = 0.08
ITERATIONS = 2
CANDIDATE_COUNT = 12
MAX_OCCURRENCES_PER_WORD = 300
# Context words are not independent evidence, so their weights are below 1.
SENTENCE_WINDOW_WEIGHT = 0.4
LOCAL_WINDOW_WEIGHT = 0.2
SENTENCE_WINDOW_RADIUS = 7
LOCAL_WINDOW_RADIUS = 3
SMOOTHING = 3.0
# The similarity scores act as a prior. Without it, rare words overfit their few sentences.
SIMILARITY_PRIOR_WEIGHT = 3.0
MIN_TRANSLATION_PROBABILITY = 0.02


def estimate_translation_weights(scores: Matrix, first: Cooccurrence, second: Cooccurrence) -> Matrix:
    """Return a weight for every pair of words, proportional to how often one translates the other."""
    initial_weights = compute_joint_weights(scores, first, second, INITIAL_TEMPERATURE)
    prior = np.exp(SIMILARITY_PRIOR_WEIGHT * (scores - scores.max()))
    weights = initial_weights
    for _ in range(ITERATIONS):
        forward = _compute_expected_frequencies(normalize_rows(weights), first, second)
        backward = _compute_expected_frequencies(normalize_rows(weights.T), second, first)
        # The geometric mean retains only the pairs that both directions support.
        weights = (np.sqrt(forward * backward.T) + 1e-4 * initial_weights) * prior
    return weights


def _compute_expected_frequencies(translations: Matrix, source: Cooccurrence, target: Cooccurrence) -> Matrix:
    """Return the expected frequency of each word pair, given p(target word | source word) in `translations`."""
    candidates = select_top_columns(translations, CANDIDATE_COUNT)
    pruned_translations = sparse.csr_array(normalize_rows(translations * (translations > MIN_TRANSLATION_PROBABILITY)))
    positions = _sample_occurrences(source)
    words = source.tokens[positions]
    token_candidates = candidates[words]  # (occurrence, candidate)
    log_odds = np.log(np.take_along_axis(translations, candidates, 1) + 1e-30)[words]
    for window, radius, weight in (
        (target.sentence_window, SENTENCE_WINDOW_RADIUS, SENTENCE_WINDOW_WEIGHT),
        (target.local_window, LOCAL_WINDOW_RADIUS, LOCAL_WINDOW_WEIGHT),
    ):
        evidence = weight * _compute_log_lift(window, pruned_translations)
        for offset in (*range(-radius, 0), *range(1, radius + 1)):
            context_positions = np.clip(positions + offset, 0, len(source.tokens) - 1)
            context_words = source.tokens[context_positions]
            is_valid = (context_positions == positions + offset) & (context_words != UNRANKED)
            is_valid &= source.sentence_indices[context_positions] == source.sentence_indices[positions]
            log_odds[is_valid] += evidence[token_candidates[is_valid], context_words[is_valid, None]]
    posteriors = normalize_rows(np.exp(log_odds - log_odds.max(1, keepdims=True)))
    expected_counts = np.zeros(candidates.shape, np.float32)
    np.add.at(expected_counts, words, posteriors)
    frequencies = np.zeros(translations.shape, np.float32)
    np.put_along_axis(frequencies, candidates, normalize_rows(expected_counts) * source.frequencies[:, None], 1)
    return frequencies


def _sample_occurrences(corpus: Cooccurrence) -> Indices:
    """Return at most MAX_OCCURRENCES_PER_WORD evenly spaced positions of each word, which bounds the cost."""
    positions_by_word = np.argsort(corpus.tokens, kind="stable")
    boundaries = np.searchsorted(corpus.tokens[positions_by_word], np.arange(len(corpus.words) + 1))
    samples = []
    for start, end in pairwise(boundaries):
        indices = np.linspace(start, end - 1, min(end - start, MAX_OCCURRENCES_PER_WORD)).astype(np.intp)
        samples.append(positions_by_word[indices])
    return np.concatenate(samples)


def _compute_log_lift(window: sparse.csr_array, translations: sparse.csr_array) -> Matrix:
    """Return log(p(source word | target word) / p(source word)) in `window`, by (target word, source word).

    A source word is observed through its `translations`.
    """
    totals = window.sum(1)
    marginals = (totals + 1e-3) / max(totals.sum(), 1)
    # Witten-Bell smoothing: the mass for unseen context words grows with the number of distinct ones.
    unseen_mass = (SMOOTHING * (window > 0).sum(1) + 1).astype(np.float32)
    lift = (window @ sparse.diags_array(1 / marginals) @ translations.T).toarray()
    return np.asarray(np.log((lift + unseen_mass[:, None]) / (totals + unseen_mass)[:, None]), np.float32)
