"""The models with which the decoder scores text in its target language."""

from typing import NamedTuple

import numpy as np

from engine.statistical.arrays import Array
from engine.statistical.language_model.kneser_ney import LanguageModel, train_language_model
from engine.statistical.language_model.word_classes import CLASS_COUNT, cluster_words
from engine.statistical.vocabulary import WordIds

CLASS_MODEL_ORDER = 5


class TargetLanguageModels(NamedTuple):
    word_model: LanguageModel
    class_model: LanguageModel
    word_classes: Array
    """The class of each word id."""
    log_frequencies: Array
    """The smoothed unigram log probability of each word id."""

    def to_arrays(self) -> list[Array]:
        return [*self.word_model, *self.class_model, self.word_classes, self.log_frequencies]

    @classmethod
    def from_arrays(cls, arrays: list[Array]) -> "TargetLanguageModels":
        word_arcs, word_states, class_arcs, class_states, word_classes, log_frequencies = arrays
        return cls(
            LanguageModel(word_arcs, word_states),
            LanguageModel(class_arcs, class_states),
            word_classes,
            log_frequencies,
        )


def train_target_models(text: WordIds, vocabulary_size: int, order: int, seed: int) -> TargetLanguageModels:
    word_classes = cluster_words(text, vocabulary_size, np.random.default_rng(seed))
    counts = np.bincount(text, minlength=vocabulary_size) + 0.5
    return TargetLanguageModels(
        word_model=train_language_model(text, vocabulary_size, order),
        class_model=train_language_model(word_classes[text], CLASS_COUNT, CLASS_MODEL_ORDER),
        word_classes=word_classes,
        log_frequencies=np.log(counts / counts.sum()),
    )
