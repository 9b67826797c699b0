"""Training examples for an unsupervised agent: authentic targets with synthetic sources.

Sources are initially word-for-word translations through an induced lexicon, and are gradually replaced by the model's
back-translations. Denoising examples are added throughout.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from engine.neural.data.examples import Examples
from engine.neural.data.noise import LIGHT_NOISE, WordNoise
from engine.neural.data.ragged import Ragged
from engine.neural.model_config import SequenceGenerator
from engine.neural.training.distributed import ProcessGroup
from engine.neural.training.monolingual import MonolingualCorpus
from engine.neural.training.sampling import ExampleBuilder, SamplingWindow

WORD_FOR_WORD_NOISE = WordNoise(shuffle_window=3, drop_probability=0.1, mask_probability=0.05)


class UnsupervisedConfig(Protocol):
    steps: int
    back_translation_ramp: tuple[float, float]
    word_for_word_share: float
    back_translation_noise: bool
    denoising: list[tuple[float, float]]
    denoising_noise: tuple[float, float, float]


def _compute_ramp(value: float, start: float, end: float) -> float:
    if value >= end:
        return 1.0
    if value <= start:
        return 0.0
    return (value - start) / (end - start)


@dataclass
class UnsupervisedSampler:
    corpora: Sequence[MonolingualCorpus]
    max_length: int
    config: UnsupervisedConfig

    def __call__(self, window: SamplingWindow) -> ExampleBuilder:
        parts: list[Examples] = []
        targets_to_translate = []
        for language in range(len(self.corpora)):
            examples, targets = self._sample_language(window, language)
            parts += examples
            targets_to_translate.append(targets)

        def build_examples(sequence_generator: SequenceGenerator, process_group: ProcessGroup) -> Examples:
            for language, targets in enumerate(targets_to_translate):
                translate = partial(sequence_generator.decode, language=1 - language, beam=1)
                sources = Ragged.from_rows(process_group.map_items(translate, targets))
                if self.config.back_translation_noise:
                    sources = LIGHT_NOISE.apply(self.corpora[language].encoder.split_tokens(sources), window.generator)
                parts.append(self._create_examples(sources, targets, language, "back-translation"))
            return Examples.concatenate(parts)

        return build_examples

    def _create_examples(self, sources: Ragged, targets: Ragged, language: int, objective: str) -> Examples:
        return Examples.create(sources.truncate(2 * self.max_length), targets, language, objective)

    def _sample_language(self, window: SamplingWindow, language: int) -> tuple[list[Examples], Ragged]:
        """Return the examples that require no model, and the targets to back-translate."""
        corpus = self.corpora[language]
        config = self.config
        generator = window.generator
        progress = window.first_step / config.steps
        ramp = _compute_ramp(progress, *config.back_translation_ramp)
        back_translated_fraction = ramp * (1 - config.word_for_word_share) if corpus.has_lexicon else 1.0
        progress_points, denoised_fractions = zip(*config.denoising, strict=True)
        denoised_fraction = np.interp(progress, progress_points, denoised_fractions)
        max_shuffle_distance, drop_probability, mask_probability = config.denoising_noise
        denoising_noise = WordNoise(max_shuffle_distance + 1, drop_probability, mask_probability)

        sentences = corpus.draw_sentences(window, self.max_length)
        denoised = sentences.take(np.flatnonzero(generator.random(len(sentences)) < denoised_fraction))
        is_back_translated = generator.random(len(sentences)) < back_translated_fraction
        word_for_word = sentences.take(np.flatnonzero(~is_back_translated))
        noised_sources = denoising_noise.apply(denoised, generator)
        word_for_word_sources = WORD_FOR_WORD_NOISE.apply(corpus.translate_words(word_for_word, generator), generator)
        examples = [
            self._create_examples(noised_sources, denoised.to_tokens(), language, "denoising"),
            self._create_examples(word_for_word_sources, word_for_word.to_tokens(), language, "word-for-word"),
        ]
        return examples, sentences.to_tokens().take(np.flatnonzero(is_back_translated))
