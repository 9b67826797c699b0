"""Word alignment of a text with its back-translation: the union of IBM model 2 in both directions."""

from typing import NamedTuple

import numpy as np

from engine.statistical.arrays import Array, concatenate_ranges, group_keys, pack_pairs
from engine.statistical.vocabulary import END, WordIds

ITERATIONS = 4
# The position prior is 1 inside the phrase that the decoder translated. It replaces model 2's diagonal prior.
OUTSIDE_PHRASE_PRIOR = 0.1
NULL_PRIOR = 0.3


class AlignedCorpus(NamedTuple):
    """A parallel corpus and its links, as pairs of positions. Corresponding END tokens are linked too."""

    source: WordIds
    target: WordIds
    source_positions: Array
    target_positions: Array


def align_words(source: WordIds, target: WordIds, span_starts: Array, span_ends: Array) -> AlignedCorpus:
    """Align `target` with its back-translation `source`.

    `span_starts` and `span_ends` give, for each token of `source`, the span of `target` that it was decoded from.
    """
    # The candidate links of a source word are its span and one adjacent word at each end.
    word_positions = np.flatnonzero(source != END)
    candidate_counts = span_ends[word_positions] - span_starts[word_positions] + 2
    word_indices, target_positions = concatenate_ranges(span_starts[word_positions] - 1, candidate_counts)
    is_word = target[target_positions] != END
    source_positions = word_positions[word_indices][is_word]
    target_positions = target_positions[is_word]

    is_in_span = (span_starts[source_positions] <= target_positions) & (target_positions < span_ends[source_positions])
    prior = np.where(is_in_span, 1, OUTSIDE_PHRASE_PRIOR)
    representatives, pair_ids = group_keys(pack_pairs(source[source_positions], target[target_positions]))
    is_linked = _select_best_links(source, source_positions, target[target_positions[representatives]], pair_ids, prior)
    is_linked |= _select_best_links(
        target, target_positions, source[source_positions[representatives]], pair_ids, prior
    )
    return AlignedCorpus(
        source,
        target,
        np.append(source_positions[is_linked], np.flatnonzero(source == END)),
        np.append(target_positions[is_linked], np.flatnonzero(target == END)),
    )


def _select_best_links(text: WordIds, positions: Array, given_words: Array, pair_ids: Array, prior: Array) -> Array:
    """Train p(word of `text` | given word) by EM, and return a mask of each word's best candidate link.

    `positions`, `pair_ids` and `prior` have one entry per candidate link, and `given_words` one per pair id.
    A word has no link if NULL is more probable than all its candidates.
    """
    pair_probabilities = np.ones(len(given_words))
    null_probabilities = np.ones(text.max() + 1)
    for _ in range(ITERATIONS):
        link_scores = prior * pair_probabilities[pair_ids]
        null_scores = NULL_PRIOR * null_probabilities[text]
        totals = np.bincount(positions, link_scores, len(text)) + null_scores
        expected_counts = np.bincount(pair_ids, link_scores / totals[positions], len(given_words))
        given_totals = np.bincount(given_words, expected_counts)[given_words]
        pair_probabilities = expected_counts / (given_totals + 1e-3) + 1e-12
        null_probabilities = np.bincount(text, null_scores / totals * (text != END)) + 1e-12
        null_probabilities /= null_probabilities.sum()
    link_scores = prior * pair_probabilities[pair_ids]
    # Break ties in favor of the earlier candidate.
    link_scores *= 1 - 1e-12 * np.arange(len(link_scores))
    best_scores = NULL_PRIOR * null_probabilities[text]
    np.maximum.at(best_scores, positions, link_scores)
    return np.asarray(link_scores == best_scores[positions])
