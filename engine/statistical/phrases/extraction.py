"""Extract and count the phrase pairs that are consistent with a word alignment."""

from typing import NamedTuple

import numpy as np

from engine.statistical.arrays import Array, group_keys
from engine.statistical.phrases.alignment import AlignedCorpus
from engine.statistical.phrases.hashing import gather_phrases, hash_pairs, hash_phrases
from engine.statistical.phrases.table import BACKWARD, FORWARD, MONOTONE, ORIENTATION_COUNT
from engine.statistical.vocabulary import END, UNKNOWN, Phrases, WordIds

_MAX_POSITION = 1 << 30


class PhraseCounts(NamedTuple):
    sources: Phrases
    targets: Phrases
    orientations: Array
    """Counts by (pair, previous or next phrase, orientation)."""


def extract_phrase_pairs(corpus: AlignedCorpus, max_length: int) -> PhraseCounts:
    """Count every pair of phrases of at most `max_length` words that contains a link and that no link crosses."""
    spans = _find_consistent_spans(corpus, max_length)
    source_starts, source_lengths, target_starts, target_lengths = spans
    sources = gather_phrases(corpus.source, source_starts, source_lengths, max_length)
    targets = gather_phrases(corpus.target, target_starts, target_lengths, max_length)
    representatives, pair_ids = group_keys(hash_pairs(hash_phrases(sources), hash_phrases(targets)))

    pair_count = len(representatives)
    orientation_counts = np.zeros((pair_count, 2, ORIENTATION_COUNT), np.float32)
    for boundary, jumps in enumerate(_compute_jumps(corpus, spans)):
        orientations = np.select([jumps == 0, jumps < 0], [MONOTONE, BACKWARD], FORWARD)
        counts = np.bincount(pair_ids * ORIENTATION_COUNT + orientations, minlength=pair_count * ORIENTATION_COUNT)
        orientation_counts[:, boundary] = counts.reshape(-1, ORIENTATION_COUNT)
    return PhraseCounts(sources[representatives], targets[representatives], orientation_counts)


def _find_consistent_spans(corpus: AlignedCorpus, max_length: int) -> Array:
    """Return one column per occurrence of a pair: source start, source length, target start and target length."""
    source, target, source_positions, target_positions = corpus
    min_targets, max_targets = _compute_link_bounds(source, source_positions, target_positions, max_length)
    min_sources, max_sources = _compute_link_bounds(target, target_positions, source_positions, max_length)
    blocks = []
    # An extent is a length minus 1.
    for source_extent in range(max_length):
        has_link = max_targets[source_extent] >= 0
        starts = np.flatnonzero(has_link & (max_targets[source_extent] - min_targets[source_extent] < max_length))
        linked_starts = min_targets[source_extent, starts]
        linked_extents = max_targets[source_extent, starts] - linked_starts
        # The target phrase may include unaligned words at either end.
        for left_padding in range(max_length):
            for right_padding in range(max_length - left_padding):
                padded_extents = linked_extents + left_padding + right_padding
                indices = np.flatnonzero((padded_extents < max_length) & (linked_starts >= left_padding))
                source_starts = starts[indices]
                target_starts = linked_starts[indices] - left_padding
                target_extents = padded_extents[indices]
                is_consistent = min_sources[target_extents, target_starts] >= source_starts
                is_consistent &= max_sources[target_extents, target_starts] <= source_starts + source_extent
                source_lengths = np.full(len(indices), source_extent + 1)
                spans = np.stack([source_starts, source_lengths, target_starts, target_extents + 1])
                blocks.append(spans.astype(np.int32)[:, is_consistent])
    return np.concatenate(blocks, 1)


def _compute_link_bounds(
    text: WordIds, positions: Array, linked_positions: Array, max_length: int
) -> tuple[Array, Array]:
    """Return the minimum and the maximum position linked to each span of `text`, by (length - 1, start)."""
    minima = np.full((max_length, len(text)), _MAX_POSITION)
    maxima = np.full((max_length, len(text)), -1)
    np.minimum.at(minima[0], positions, linked_positions)
    np.maximum.at(maxima[0], positions, linked_positions)
    # Unbounded links exclude these tokens from every phrase.
    is_excluded = (text == END) | (text == UNKNOWN)
    minima[0, is_excluded] = -_MAX_POSITION
    maxima[0, is_excluded] = _MAX_POSITION
    for extent in range(1, max_length):
        minima[extent] = np.minimum(minima[extent - 1], np.roll(minima[0], -extent))
        maxima[extent] = np.maximum(maxima[extent - 1], np.roll(maxima[0], -extent))
    return minima, maxima


def _compute_jumps(corpus: AlignedCorpus, spans: Array) -> tuple[Array, Array]:
    """Return the source-position jump into each of `spans` from the previous target word, and out to the next.

    Jumps are measured in aligned words, so that unaligned words do not affect the orientation.
    """
    source_starts, source_lengths, target_starts, target_lengths = spans
    source_ranks = np.cumsum(np.bincount(corpus.source_positions, minlength=len(corpus.source)) > 0)
    link_order = np.lexsort((corpus.source_positions, corpus.target_positions))
    sorted_targets = corpus.target_positions[link_order]
    link_ranks = source_ranks[corpus.source_positions[link_order]]
    previous_ranks = link_ranks[np.searchsorted(sorted_targets, target_starts) - 1]
    next_ranks = link_ranks[np.searchsorted(sorted_targets, target_starts + target_lengths)]
    jumps_from_previous = source_ranks[source_starts - 1] - previous_ranks
    jumps_to_next = next_ranks - source_ranks[source_starts + source_lengths - 1] - 1
    return jumps_from_previous, jumps_to_next
