"""The settings that Transformer agents and students share."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from engine.config.errors import ConfigError
from engine.config.fields import Fraction, NonNegativeInt, PositiveInt, Probability, Section
from engine.config.model_settings import ModelSettings, Prerequisites, PretrainedModel, RunModel, Traits
from engine.config.resolved import TomlTable

SCRATCH = "scratch"
BEST_AGENT = "best-agent"
_RUN_PREFIX = "run:"

PRETRAINED_DEFAULTS: TomlTable = {"learning_rate": 2e-4, "dropout": 0.1}
"""A learning rate that suits a small model from scratch would destroy pretrained weights."""


def is_run_model(init: object) -> bool:
    return str(init).startswith(_RUN_PREFIX)


def is_pretrained_model(init: object) -> bool:
    return init not in (SCRATCH, BEST_AGENT) and not is_run_model(init)


def build_architecture(layers: int, width: int, heads: int, vocabulary: int, max_length: int) -> TomlTable:
    return {
        "encoder_layers": layers,
        "decoder_layers": layers,
        "width": width,
        "heads": heads,
        "feed_forward": 4 * width,
        "vocabulary": vocabulary,
        "max_length": max_length,
    }


DEMO_TRANSFORMER: TomlTable = {
    "vocabulary": 2000,
    "width": 96,
    "feed_forward": 256,
    "batch_size": 32,
    "dropout": 0.0,
    "average_decay": 0.95,
    "warmup_steps": 50,
    "learning_rate": 4e-3,
}
GPU_TRANSFORMER: TomlTable = {
    **build_architecture(layers=4, width=512, heads=8, vocabulary=16_000, max_length=128),
    "batch_size": 256,
    "dropout": 0.2,
    "average_decay": 0.998,
    "warmup_steps": 1000,
    "learning_rate": 7e-4,
    "round_steps": 64,
}
PAPER_TRANSFORMER: TomlTable = {
    "schedule": "inverse-sqrt",
    "warmup_steps": 4000,
    "weight_decay": 0.0,
    "pre_norm": False,
    "round_steps": 8,
}
IWSLT_VOCABULARY_SIZE = 32_000
WMT_VOCABULARY_SIZE = 60_000


class Architecture(Section):
    vocabulary: Annotated[int, Field(ge=300, le=500_000, strict=True)] = 4000
    """The size of the joint BPE vocabulary. A small corpus gets a smaller one."""
    encoder_layers: PositiveInt = 2
    """The number of encoder layers."""
    decoder_layers: PositiveInt = 2
    """The number of decoder layers."""
    width: Annotated[int, Field(ge=8, multiple_of=2, strict=True)] = 128
    """The size of embeddings and hidden states."""
    heads: PositiveInt = 4
    """The number of attention heads, which must divide `width`."""
    feed_forward: PositiveInt = 384
    """The inner size of each feed-forward block."""
    pre_norm: bool = True
    """Normalise before each sublayer, which tolerates high learning rates. The paper normalises after it."""
    max_length: Annotated[int, Field(ge=8, le=500, strict=True)] = 80
    """In subword tokens. Longer lines are left out of training, and split when translated."""

    @model_validator(mode="after")
    def _check_heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self

    def count_parameters(self) -> int:
        attention = 4 * self.width**2
        feed_forward = 2 * self.width * self.feed_forward
        encoder = self.encoder_layers * (attention + feed_forward)
        decoder = self.decoder_layers * (2 * attention + feed_forward)
        return self.vocabulary * self.width + encoder + decoder


SHAPE_SETTINGS = Architecture.model_fields.keys() - {"max_length"}
"""The settings that an initial model determines."""


class Training(Section):
    steps: PositiveInt = 3000
    """The number of optimiser steps."""
    batch_size: Annotated[int, Field(ge=2, multiple_of=2, strict=True)] = 48
    """Sentences sampled for each step."""
    learning_rate: Annotated[float, Field(gt=0)] = 3e-3
    """AdamW's peak learning rate."""
    schedule: Literal["linear", "inverse-sqrt"] = "linear"
    """After the warm-up, the rate falls to zero over the second half, or with the square root of the step."""
    warmup_steps: NonNegativeInt = 100
    """Steps over which the learning rate rises to its peak."""
    dropout: Probability = 0.0
    """Applied to the embeddings and to each sublayer's output."""
    weight_decay: Fraction = 0.01
    """AdamW's weight decay, on matrices only."""
    label_smoothing: Probability = 0.1
    """The probability mass spread over the target vocabulary."""
    average_decay: Probability = 0.99
    """Decay of the moving average of the weights. The average back-translates, and is the saved model."""
    round_steps: PositiveInt = 32
    """Steps whose examples are sampled together. Back-translations are at most this stale."""

    @model_validator(mode="after")
    def _check_warmup_steps(self) -> Self:
        if self.steps < self.warmup_steps:
            raise ValueError(f"steps ({self.steps}) is fewer than warmup_steps ({self.warmup_steps})")
        return self


class TransformerSettings(Training, Architecture, ModelSettings):
    """A model that the built-in trainer trains."""

    init: Annotated[str, Field(min_length=1)] = SCRATCH
    """The initial weights: "scratch", a Hugging Face model or directory, or "run:NAME/A" to continue that agent."""
    init_layers: PositiveInt | None = None
    """Keep only the first layers of a Hugging Face model. By default, all."""

    model_format: ClassVar[str] = "transformer"
    traits: ClassVar[Traits] = Traits(uses_gpu=True, is_distributed=True, can_initialize_student=True)
    path_settings: ClassVar[frozenset[str]] = frozenset({"init"})

    @field_validator("init")
    @classmethod
    def _check_run_model(cls, init: str) -> str:
        if is_run_model(init) and "/" not in init:
            raise ValueError(f'"{init}" must name a run and its model, as in "run:first/A" or "run:first/student"')
        return init

    @classmethod
    def check_overrides(cls, overrides: TomlTable, inherited: TomlTable, key_path: str) -> None:
        init = (inherited | overrides).get("init", SCRATCH)
        if init != SCRATCH and (ignored := overrides.keys() & SHAPE_SETTINGS):
            message = f'init = "{init}" decides this; add {key_path}.init = "{SCRATCH}"'
            raise ConfigError({f"{key_path}.{min(ignored)}": message})
        if "init_layers" in overrides and not is_pretrained_model(init):
            raise ConfigError({f"{key_path}.init_layers": "applies only when init names a Hugging Face model"})

    def get_prerequisites(self) -> Prerequisites:
        if self.init == SCRATCH:
            return Prerequisites(vocabulary_size=self.vocabulary)
        if is_run_model(self.init):
            run, _, model = self.init.removeprefix(_RUN_PREFIX).rpartition("/")
            return Prerequisites(initial_model=RunModel(run, model))
        return Prerequisites(pretrained_model=PretrainedModel(self.init, self.init_layers, self.max_length))

    @property
    def total_steps(self) -> int:
        return self.steps

    def list_unused_settings(self) -> set[str]:
        return {"init_layers"} if self.init == SCRATCH else {"init_layers", *Architecture.model_fields}
