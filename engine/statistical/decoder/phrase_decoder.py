"""Translate word ids with a phrase table and the target language models."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from engine.statistical.arrays import Array, find_indices
from engine.statistical.decoder.beam_search import TRANSLATION_OPTION, SearchConfig, decode_sentences
from engine.statistical.language_model.kneser_ney import score_phrases
from engine.statistical.language_model.target_models import TargetLanguageModels
from engine.statistical.phrases.hashing import extend_hashes
from engine.statistical.phrases.table import PhraseTable
from engine.statistical.vocabulary import END, WordIds

MAX_OPTIONS_PER_PHRASE = 12
BEAM_THRESHOLD = 5.0
# A compiled call cannot be interrupted, so this bounds the latency of a stop request.
_SENTENCES_PER_BATCH = 200


class FeatureWeights(NamedTuple):
    """The weights of the log-linear model. Every feature is a natural logarithm or a count."""

    # The columns of `PhraseTable.features`, in order.
    direct: float = 0.3
    inverse: float = 0.03
    lexical_direct: float = 0.1
    lexical_inverse: float = 0.15
    reverse_table: float = 0.1
    induced: float = 0.25
    rarity: float = -0.2
    phrase_count: float = 0.0
    # The features that the decoder computes.
    word_frequency: float = 0.0
    class_frequency: float = -0.1
    orientation: float = 0.2
    distortion: float = 0.15
    word_model: float = 0.5
    class_model: float = 0.2


class Translation(NamedTuple):
    text: WordIds
    source_starts: Array
    source_ends: Array
    """With `source_starts`, the source span that each token of `text` was translated from."""


class PhraseDecoder:
    """`retained_rows` lists the rows of `table` that survive pruning to MAX_OPTIONS_PER_PHRASE."""

    def __init__(
        self, table: PhraseTable, models: TargetLanguageModels, weights: FeatureWeights, threads: int = 1
    ) -> None:
        self._models = models
        self._weights = weights
        self._threads = threads
        self._distortion_limit = int(table.distortion_limit)

        scores = _score_phrase_pairs(table, models, weights)
        language_model_scores = weights.word_model * score_phrases(*models.word_model, table.targets)
        target_classes = models.word_classes[table.targets]
        language_model_scores += weights.class_model * score_phrases(*models.class_model, target_classes)
        estimates = scores + language_model_scores.sum(1)
        optimistic_scores = estimates - language_model_scores[:, 0]

        sorted_rows = np.lexsort((-estimates, table.source_keys))
        sorted_keys = table.source_keys[sorted_rows]
        option_ranks = np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)
        self.retained_rows = sorted_rows[option_ranks < MAX_OPTIONS_PER_PHRASE]

        rows = self.retained_rows
        rows = rows[np.lexsort((-optimistic_scores[rows], table.source_keys[rows]))]
        self._source_keys, range_starts = np.unique(table.source_keys[rows], return_index=True)
        range_stops = np.append(range_starts[1:], len(rows))
        # The last range is empty, for the index -1 of an absent phrase.
        self._option_ranges = np.stack([np.append(range_starts, 0), np.append(range_stops, 0)], 1).astype(np.int32)
        self._targets = table.targets[rows]
        self._options = np.zeros(len(rows), TRANSLATION_OPTION)
        self._options["score"] = scores[rows]
        self._options["optimistic_score"] = optimistic_scores[rows]
        self._options["estimate"] = estimates[rows]
        self._options["previous_orientation"] = weights.orientation * table.orientations[rows, 0]
        self._options["next_orientation"] = weights.orientation * table.orientations[rows, 1]

    def translate(self, text: WordIds, stack_size: int, extra_word_bonus: float = 0.0) -> Translation:
        """No sentence of `text` may be longer than `beam_search.MAX_SENTENCE_LENGTH`."""
        option_ranges = self._find_option_ranges(text)
        options = self._options
        if extra_word_bonus:
            options = options.copy()
            for field in ("score", "optimistic_score", "estimate"):
                options[field] += extra_word_bonus * (self._targets != END).sum(1)
        config = SearchConfig(
            stack_size=stack_size,
            beam_threshold=BEAM_THRESHOLD,
            distortion_limit=self._distortion_limit,
            distortion_weight=self._weights.distortion,
            word_model_weight=self._weights.word_model,
            class_model_weight=self._weights.class_model,
        )
        boundaries = np.flatnonzero(text == END)
        derivations = np.full((len(text), 3), -1, np.int32)

        def decode_batch(first_sentence: int) -> None:
            decode_sentences(
                boundaries[first_sentence : first_sentence + _SENTENCES_PER_BATCH + 1],
                option_ranges,
                options,
                self._targets,
                self._models.word_model,
                self._models.class_model,
                self._models.word_classes,
                config,
                derivations,
            )

        with ThreadPoolExecutor(self._threads) as pool:
            list(pool.map(decode_batch, range(0, len(boundaries), _SENTENCES_PER_BATCH)))
        return self._assemble_translation(derivations, boundaries)

    def _find_option_ranges(self, text: WordIds) -> Array:
        """Return the range of translation options of every span of `text`, by (start, length - 1)."""
        max_length = self._targets.shape[1]
        option_ranges = np.zeros((len(text), max_length, 2), np.int32)
        keys = np.zeros(len(text), np.uint64)
        for offset in range(max_length):
            keys = extend_hashes(keys, np.roll(text, -offset))
            option_ranges[:, offset] = self._option_ranges[find_indices(self._source_keys, keys)]
        return option_ranges

    def _assemble_translation(self, derivations: Array, boundaries: Array) -> Translation:
        option_indices, source_starts, source_ends = derivations.T
        source_starts[boundaries] = boundaries
        source_ends[boundaries] = boundaries + 1
        phrases = np.where(option_indices[:, None] >= 0, self._targets[option_indices], END)
        is_output = phrases != END
        is_output[boundaries, 0] = True
        rows = np.nonzero(is_output)[0]
        return Translation(phrases[is_output], source_starts[rows], source_ends[rows])


def _score_phrase_pairs(table: PhraseTable, models: TargetLanguageModels, weights: FeatureWeights) -> Array:
    """Return the weighted sum of each pair's features, except the language models and reordering."""
    table_weights = np.array(weights[: table.features.shape[1]], np.float32)
    scores = (table.features * table_weights).sum(1)
    class_log_frequencies = np.log(np.bincount(models.word_classes, np.exp(models.log_frequencies)) + 1e-12)
    word_scores = (
        weights.word_frequency * models.log_frequencies
        + weights.class_frequency * class_log_frequencies[models.word_classes]
        + table.word_bonus
    )
    scores += (word_scores[table.targets] * (table.targets != END)).sum(1)
    return np.asarray(scores)
