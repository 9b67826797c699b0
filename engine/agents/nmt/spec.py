"""The settings of the `nmt` agent."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, ClassVar, Literal

from pydantic import Field, field_validator

from engine.config.fields import Fraction, LexiconSize, NonNegativeInt, PositiveInt, Probability
from engine.config.model_settings import AgentSettings, EmbeddingRequest, Prerequisites
from engine.config.resolved import TomlTable
from engine.config.transformer import (
    DEMO_TRANSFORMER,
    GPU_TRANSFORMER,
    IWSLT_VOCABULARY_SIZE,
    PAPER_TRANSFORMER,
    PRETRAINED_DEFAULTS,
    SCRATCH,
    WMT_VOCABULARY_SIZE,
    TransformerSettings,
    build_architecture,
    is_run_model,
)

_CONTINUATION_DEFAULTS: TomlTable = {"lexicon": False, "denoising": [[0, 0.03]]}
"""A model that already translates starts with back-translation."""

PAPER_AGENT: TomlTable = {
    **PAPER_TRANSFORMER,
    # A step samples half its sentences from each language, and the published batch has 32 of each.
    "batch_size": 64,
    "learning_rate": 1e-4,
    "dropout": 0.1,
    "label_smoothing": 0.0,
    "lexicon": False,
    "average_decay": 0.0,
    "back_translation_noise": False,
}


def _build_paper_preset(layers: int, vocabulary: int) -> TomlTable:
    return {
        **build_architecture(layers, width=512, heads=8, vocabulary=vocabulary, max_length=175),
        **PAPER_AGENT,
        "steps": 300_000,
        # The denoising weight is 1 at first, 0.1 at step 100,000 and 0 at step 300,000.
        "denoising": [[0, 1], [1 / 3, 0.1], [1, 0]],
        "denoising_noise": [3, 0.1, 0.2],
        "embedding_epochs": 10,
        "embedding_lines": 5_000_000,
    }


class NeuralAgent(TransformerSettings, AgentSettings):
    """A Transformer for both directions that learns by denoising and back-translation."""

    lexicon: bool = True
    """Start from an induced lexicon. Without it the embeddings start from fastText alone, as in the paper."""
    lexicon_size: LexiconSize = 2500
    """The number of each language's most frequent words that are matched by their contexts."""
    embedding_epochs: NonNegativeInt = 3
    """Skip-gram epochs that initialise the embeddings."""
    embedding_lines: PositiveInt = 200_000
    """The most lines of each language that the skip-gram epochs read."""
    back_translation_ramp: tuple[Fraction, Fraction] = (0.15, 0.35)
    """Between these fractions of the steps, back-translations replace the lexicon's word-for-word sources."""
    word_for_word_share: Fraction = 0.25
    """The fraction of sources that stays word for word, so that rare words keep the lexicon's translations."""
    back_translation_noise: bool = True
    """Lightly shuffle and mask the words of each back-translation."""
    denoising: Annotated[list[tuple[Fraction, Fraction]], Field(min_length=1)] = Field([(0, 0.3), (0.5, 0.03)])
    """Denoising examples for each sampled sentence, as points [fraction of the steps, amount], interpolated."""
    denoising_noise: tuple[Annotated[float, Field(ge=0)], Probability, Probability] = (3, 0.1, 0.1)
    """The maximum distance that a word moves, and the probabilities that it is dropped and masked."""

    neutral_values: ClassVar[Mapping[str, object]] = {"embedding_lines": 200_000}

    @field_validator("back_translation_ramp")
    @classmethod
    def _check_ramp_order(cls, ramp: tuple[float, float]) -> tuple[float, float]:
        start, end = ramp
        if start > end:
            raise ValueError(f"the start ({start}) must not come after the end ({end})")
        return ramp

    @field_validator("denoising")
    @classmethod
    def _check_point_order(cls, points: list[tuple[float, float]]) -> list[tuple[float, float]]:
        if any(first[0] >= second[0] for first, second in pairwise(points)):
            raise ValueError("the points must be in rising order of their fraction of the steps")
        return points

    @classmethod
    def get_defaults(cls, preset_name: str, overrides: TomlTable) -> TomlTable:
        defaults = super().get_defaults(preset_name, overrides)
        init = overrides.get("init", SCRATCH)
        if init == SCRATCH:
            return defaults
        return defaults | (_CONTINUATION_DEFAULTS if is_run_model(init) else PRETRAINED_DEFAULTS)

    def get_prerequisites(self) -> Prerequisites:
        embeddings = None
        if self.init == SCRATCH and self.embedding_epochs:
            embeddings = EmbeddingRequest(self.width, self.embedding_epochs, self.embedding_lines)
        lexicon_size = self.lexicon_size if self.lexicon else None
        return replace(super().get_prerequisites(), lexicon_size=lexicon_size, embeddings=embeddings)

    def list_unused_settings(self) -> set[str]:
        unused = super().list_unused_settings()
        if not self.lexicon:
            unused |= {"lexicon_size", "back_translation_ramp", "word_for_word_share"}
        if self.init != SCRATCH:
            unused |= {"embedding_epochs", "embedding_lines"}
        elif not self.embedding_epochs:
            unused.add("embedding_lines")
        return unused

    def get_ensemble_group(self) -> Hashable:
        return self.vocabulary if self.init == SCRATCH else self.init

    def get_paper_deviations(self) -> dict[str, bool]:
        return {
            "neural agents start from an induced lexicon": self.lexicon,
            "agents start from a trained model": self.init != SCRATCH,
            "some of their sources stay word for word": self.lexicon and self.word_for_word_share > 0,
            "back-translations are noised": self.back_translation_noise,
            "agents are a moving average of their weights": self.average_decay > 0,
        }


class NmtAgent(NeuralAgent):
    kind: Literal["nmt"] = "nmt"
    """A Transformer trained by denoising and back-translation."""

    trainer: ClassVar[str] = "engine.agents.nmt.training:train_agent"
    presets: ClassVar[Mapping[str, TomlTable]] = {
        "demo": DEMO_TRANSFORMER | {"steps": 700, "back_translation_ramp": [0.3, 0.6]},
        "gpu": GPU_TRANSFORMER | {"steps": 12_000, "lexicon_size": 6000},
        "paper-iwslt": _build_paper_preset(layers=5, vocabulary=IWSLT_VOCABULARY_SIZE),
        "paper-wmt": _build_paper_preset(layers=6, vocabulary=WMT_VOCABULARY_SIZE),
    }
