"""Build a phrase table from an aligned corpus. The induced pairs are included in every table, as its prior."""

import numpy as np

from engine.statistical.arrays import Array, find_indices, group_keys, look_up_values, pack_pairs
from engine.statistical.phrases.alignment import AlignedCorpus
from engine.statistical.phrases.extraction import extract_phrase_pairs
from engine.statistical.phrases.hashing import hash_pairs, hash_phrases
from engine.statistical.phrases.induction import InducedPairs
from engine.statistical.phrases.table import PhraseTable
from engine.statistical.vocabulary import END, UNKNOWN, Phrases

PRIOR_COUNT = 3.0
MIN_LEXICAL_PROBABILITY = 1e-3
REVERSE_TABLE_BACKOFF = 0.3
ORIENTATION_PRIOR = np.array([0.6, 0.2, 0.2])
ORIENTATION_PRIOR_COUNT = 2.0


def build_phrase_table(
    corpus: AlignedCorpus, induced: InducedPairs, reverse_table: PhraseTable | None, vocabulary_size: int
) -> PhraseTable:
    """Score the phrase pairs of `corpus` and `induced`. The caller sets `word_bonus` and `distortion_limit`.

    `reverse_table` is the table of the opposite direction, if one has been trained.
    """
    max_length = induced.sources.shape[1]
    extracted = extract_phrase_pairs(corpus, max_length)
    copies = _build_copy_phrases(np.concatenate([extracted.sources, induced.sources]), vocabulary_size)
    sources = np.concatenate([extracted.sources, induced.sources, copies])
    targets = np.concatenate([extracted.targets, induced.targets, copies])
    source_keys, target_keys = hash_phrases(sources), hash_phrases(targets)

    # Merge duplicates into one row per pair.
    representatives, rows = group_keys(hash_pairs(source_keys, target_keys))
    sources, targets = sources[representatives], targets[representatives]
    source_keys, target_keys = source_keys[representatives], target_keys[representatives]
    extracted_rows, induced_rows = np.split(rows[: len(rows) - len(copies)], [len(extracted.sources)])
    row_count = len(representatives)
    orientation_counts = np.zeros((row_count, *extracted.orientations.shape[1:]), np.float32)
    orientation_counts[extracted_rows] = extracted.orientations
    pair_counts = orientation_counts[:, 0].sum(1)

    lexical_direct, lexical_inverse, lexicon_direct, lexicon_inverse = _compute_lexical_weights(
        sources, targets, corpus, induced, vocabulary_size
    )
    induced_direct, induced_inverse = np.zeros((2, row_count))
    np.maximum.at(induced_direct, induced_rows, induced.direct)
    np.maximum.at(induced_inverse, induced_rows, induced.inverse)
    direct_prior = np.maximum(lexical_direct, induced_direct)
    inverse_prior = np.maximum(lexical_inverse, induced_inverse)
    direct = _estimate_conditional(pair_counts, direct_prior, source_keys)
    inverse = _estimate_conditional(pair_counts, inverse_prior, target_keys)
    induced_score = (np.maximum(lexicon_direct, induced_direct) * np.maximum(lexicon_inverse, induced_inverse)) ** 0.5

    reverse_score = inverse_prior
    if reverse_table is not None:
        reverse_keys = hash_pairs(hash_phrases(reverse_table.targets), reverse_table.source_keys)
        reverse_direct = np.exp(reverse_table.features[:, 0])
        probabilities = look_up_values(reverse_keys, reverse_direct, hash_pairs(source_keys, target_keys))
        reverse_score = np.where(probabilities > 0, probabilities, REVERSE_TABLE_BACKOFF * inverse_prior)

    log_features = np.log([direct, inverse, lexical_direct, lexical_inverse, reverse_score, induced_score])
    rarity = 1 / np.maximum(pair_counts, 1)
    phrase_count = np.ones(row_count)
    return PhraseTable(
        source_keys=source_keys,
        targets=targets,
        features=np.column_stack([*log_features, rarity, phrase_count]).astype(np.float32),
        orientations=_estimate_orientations(orientation_counts, targets),
        word_bonus=np.zeros(()),
        distortion_limit=np.zeros(()),
    )


def _is_single_word(phrases: Phrases) -> Array:
    return np.asarray((phrases[:, 1:] == END).all(1))


def _build_copy_phrases(sources: Phrases, vocabulary_size: int) -> Phrases:
    """Return the one-word phrases that are absent from `sources`. Each of them translates to itself."""
    copies = np.zeros((vocabulary_size - UNKNOWN, sources.shape[1]), np.int32)
    copies[:, 0] = np.arange(UNKNOWN, vocabulary_size)
    return copies[~np.isin(copies[:, 0], sources[_is_single_word(sources), 0])]


def _estimate_conditional(pair_counts: Array, prior: Array, given_keys: Array) -> Array:
    """Return each pair's relative frequency among the pairs with equal `given_keys`, smoothed towards `prior`."""
    _, group_ids = group_keys(given_keys)
    totals = np.bincount(group_ids, pair_counts)[group_ids]
    return np.asarray((pair_counts + PRIOR_COUNT * prior) / (totals + PRIOR_COUNT))


def _collect_aligned_words(corpus: AlignedCorpus) -> tuple[Array, Array]:
    """Return the source word and the target word of each link. An unaligned word is paired with END, for NULL."""
    source_words = corpus.source[corpus.source_positions]
    target_words = corpus.target[corpus.target_positions]
    is_word = source_words != END
    unaligned_sources = np.delete(corpus.source, corpus.source_positions)
    unaligned_targets = np.delete(corpus.target, corpus.target_positions)
    return (
        np.concatenate([source_words[is_word], unaligned_sources, np.full_like(unaligned_targets, END)]),
        np.concatenate([target_words[is_word], np.full_like(unaligned_sources, END), unaligned_targets]),
    )


def _compute_lexical_weights(
    sources: Phrases, targets: Phrases, corpus: AlignedCorpus, induced: InducedPairs, vocabulary_size: int
) -> Array:
    """Return four rows of lexical weights: direct and inverse from `corpus`, then direct and inverse from `induced`.

    A weight is the product, over the words of one phrase, of the best probability given any word of the other or NULL.
    """
    aligned_words = _collect_aligned_words(corpus)
    link_count = len(aligned_words[0])
    lexicon = induced.select_rows(_is_single_word(induced.sources) & _is_single_word(induced.targets))
    all_keys = np.append(pack_pairs(*aligned_words), pack_pairs(lexicon.sources[:, 0], lexicon.targets[:, 0]))
    pair_keys, pair_ids = np.unique(all_keys, return_inverse=True)
    link_counts = np.bincount(pair_ids[:link_count], minlength=len(pair_keys))
    pair_words = pair_keys >> 32, pair_keys & 0xFFFFFFFF

    # (weight, word pair). The last column stays 0, for the index -1 of an absent pair.
    word_probabilities = np.zeros((4, len(pair_keys) + 1), np.float32)
    null_probabilities = np.full((2, vocabulary_size), MIN_LEXICAL_PROBABILITY, np.float32)
    for direction, lexicon_probabilities in enumerate((lexicon.direct, lexicon.inverse)):
        given_words, predicted_words = pair_words[direction], pair_words[1 - direction]
        word_probabilities[2 + direction, pair_ids[link_count:]] = lexicon_probabilities
        prior = word_probabilities[2 + direction, :-1]
        totals = np.bincount(aligned_words[direction], minlength=vocabulary_size)[given_words] + PRIOR_COUNT
        word_probabilities[direction, :-1] = (link_counts + PRIOR_COUNT * prior) / totals
        is_null = given_words == END
        null_probabilities[direction, predicted_words[is_null]] += word_probabilities[direction, :-1][is_null]

    max_length = sources.shape[1]
    best = np.empty((4, max_length, len(sources)), np.float32)  # (weight, index of the predicted word, phrase pair)
    for direction, phrases in enumerate((targets, sources)):
        best[direction::2] = np.where(phrases == END, 1, null_probabilities[direction, phrases]).T
    for source_index in range(max_length):
        for target_index in range(max_length):
            rows = np.flatnonzero((sources[:, source_index] != END) & (targets[:, target_index] != END))
            queries = pack_pairs(sources[rows, source_index], targets[rows, target_index])
            probabilities = word_probabilities[:, find_indices(pair_keys, queries)]
            for weight, index in enumerate((target_index, source_index, target_index, source_index)):
                best[weight, index, rows] = np.maximum(best[weight, index, rows], probabilities[weight])
    return np.asarray(best.prod(1, dtype=float))


def _estimate_orientations(counts: Array, targets: Phrases) -> Array:
    """Return orientation log probabilities, smoothed towards those of the target word at each phrase boundary."""
    first_words = targets[:, 0]
    last_words = targets[np.arange(len(targets)), (targets != END).sum(1) - 1]
    probabilities = np.empty_like(counts)
    for boundary, words in enumerate((first_words, last_words)):
        counts_by_word = np.stack([np.bincount(words, column) for column in counts[:, boundary].T], 1)
        corpus_prior = _smooth_counts(counts_by_word.sum(0), ORIENTATION_PRIOR)
        word_priors = _smooth_counts(counts_by_word, corpus_prior)
        probabilities[:, boundary] = _smooth_counts(counts[:, boundary], word_priors[words])
    return np.asarray(np.log(probabilities))


def _smooth_counts(counts: Array, prior: Array) -> Array:
    totals = counts.sum(-1, keepdims=True)
    return np.asarray((counts + ORIENTATION_PRIOR_COUNT * prior) / (totals + ORIENTATION_PRIOR_COUNT))
