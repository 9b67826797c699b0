"""The settings of the `fairseq` student."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from engine.config.fields import Fraction, PositiveInt, Probability
from engine.config.model_settings import Prerequisites, StudentSettings, Traits
from engine.config.resolved import TomlTable
from engine.config.transformer import Architecture
from engine.formats import TRANSFORMER_FORMAT
from engine.students.presets import STUDENT_PRESETS


class FairseqStudent(Architecture, StudentSettings):
    kind: Literal["fairseq"] = "fairseq"
    """Trained from scratch on all of D by fairseq-train, one model for each direction."""
    steps: PositiveInt = 4000
    """The number of optimiser steps."""
    batch_size: PositiveInt = 48
    """The most sentences in a batch."""
    max_tokens: Annotated[int, Field(ge=512, strict=True)] = 16_384
    """The most tokens in a batch, padding included."""
    update_freq: PositiveInt = 1
    """Batches in each step."""
    learning_rate: Annotated[float, Field(gt=0)] = 2e-3
    """Adam's peak learning rate."""
    schedule: Literal["linear", "inverse-sqrt"] = "linear"
    """After the warm-up, the rate falls to zero, or with the square root of the step."""
    warmup_steps: PositiveInt = 100
    """Steps over which the learning rate rises to its peak."""
    dropout: Probability = 0.1
    """Applied to the embeddings and to each sublayer's output."""
    weight_decay: Fraction = 0.01
    """Adam's decoupled weight decay."""
    label_smoothing: Probability = 0.1
    """The probability mass spread over the vocabulary."""
    average_checkpoints: Annotated[int, Field(ge=1, le=20, strict=True)] = 5
    """The saved model averages this many of the last of 20 evenly spaced checkpoints."""
    arguments: tuple[str, ...] = ()
    """Further flags for fairseq-train, such as ["--attention-dropout", "0.1"]."""

    trainer: ClassVar[str] = "engine.students.fairseq.training:train_student"
    model_format: ClassVar[str] = TRANSFORMER_FORMAT
    traits: ClassVar[Traits] = Traits(uses_gpu=True)

    @model_validator(mode="after")
    def _check_warmup_steps(self) -> Self:
        if self.steps <= self.warmup_steps:
            raise ValueError(f"steps ({self.steps}) must be more than warmup_steps ({self.warmup_steps})")
        return self

    @classmethod
    def get_defaults(cls, preset_name: str, overrides: TomlTable, agents: Mapping[str, TomlTable]) -> TomlTable:
        return {name: value for name, value in STUDENT_PRESETS[preset_name].items() if name in cls.model_fields}

    def get_prerequisites(self) -> Prerequisites:
        return Prerequisites(vocabulary_size=self.vocabulary)

    def check_requirements(self) -> None:
        from engine.fairseq.installation import require_fairseq

        require_fairseq()

    @property
    def total_steps(self) -> int:
        return self.steps
