"""The settings of the `xlm` agent."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from engine.agents.nmt.spec import PAPER_AGENT, NeuralAgent, NmtAgent
from engine.config.fields import PositiveInt
from engine.config.resolved import TomlTable
from engine.config.transformer import IWSLT_VOCABULARY_SIZE, WMT_VOCABULARY_SIZE, build_architecture


def _build_paper_preset(vocabulary: int) -> TomlTable:
    return {
        **build_architecture(layers=6, width=1024, heads=8, vocabulary=vocabulary, max_length=175),
        **PAPER_AGENT,
        "steps": 187_500,
        "denoising": [[0, 1], [8 / 15, 0.1], [1, 0.056]],
        "denoising_noise": [3, 0.1, 0.1],
        "pretraining_steps": 200_000,
        "pretraining_batch_size": 160,
        "embedding_epochs": 0,
    }


class XlmAgent(NeuralAgent):
    kind: Literal["xlm"] = "xlm"
    """A masked language model of both corpora, then trained by denoising and back-translation."""
    pretraining_steps: PositiveInt = 1500
    """Steps of masked language modelling, before `steps` of denoising and back-translation."""
    pretraining_batch_size: Annotated[int, Field(ge=2, multiple_of=2, strict=True)] = 96
    """Sentences sampled for each pretraining step."""
    mask_share: Annotated[float, Field(gt=0, lt=1)] = 0.15
    """The fraction of tokens to predict: 80% of them are masked, 10% replaced and 10% unchanged."""

    trainer: ClassVar[str] = "engine.agents.xlm.training:train_agent"
    presets: ClassVar[Mapping[str, TomlTable]] = {
        "demo": NmtAgent.presets["demo"] | {"pretraining_steps": 200},
        "gpu": NmtAgent.presets["gpu"] | {"pretraining_steps": 20_000, "pretraining_batch_size": 256},
        "paper-iwslt": _build_paper_preset(IWSLT_VOCABULARY_SIZE),
        "paper-wmt": _build_paper_preset(WMT_VOCABULARY_SIZE),
    }

    @property
    def total_steps(self) -> int:
        return self.pretraining_steps + self.steps
