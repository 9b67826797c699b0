"""The settings of the `pbsmt` agent."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from engine.config.fields import LexiconSize, NonNegativeInt, PositiveInt
from engine.config.model_settings import AgentSettings, Prerequisites
from engine.config.resolved import TomlTable
from engine.formats import PHRASE_BASED_FORMAT

_PAPER_PRESET: TomlTable = {"rounds": 4, "sample_lines": 500_000, "language_model_order": 5, "distortion_limit": 6}


class PbsmtAgent(AgentSettings):
    kind: Literal["pbsmt"] = "pbsmt"
    """A phrase-based system: an induced phrase table and a language model, refined by back-translation."""
    lexicon_size: LexiconSize = 2500
    """The number of each language's most frequent words that are matched by their contexts."""
    rounds: NonNegativeInt = 4
    """Rounds of back-translation, word alignment and phrase extraction, each in both directions."""
    sample_lines: PositiveInt = 100_000
    """The most lines of each language that a round back-translates. Each round takes a new sample."""
    language_model_lines: PositiveInt = 500_000
    """The most lines of each language that its language model is estimated from."""
    language_model_order: Annotated[int, Field(ge=2, le=6, strict=True)] = 5
    """The n-gram order of the Kneser-Ney models."""
    max_phrase_length: Annotated[int, Field(ge=1, le=7, strict=True)] = 4
    """The most words in a source or target phrase."""
    distortion_limit: Annotated[int, Field(ge=0, le=12, strict=True)] = 6
    """The longest jump between source phrases, in words. 0 decodes monotonically."""

    trainer: ClassVar[str] = "engine.agents.pbsmt.training:train_agent"
    model_format: ClassVar[str] = PHRASE_BASED_FORMAT
    teacher_presets: ClassVar[frozenset[str]] = frozenset({"small"})
    presets: ClassVar[Mapping[str, TomlTable]] = {
        "demo": {"rounds": 2},
        "gpu": {"lexicon_size": 6000, "rounds": 3},
        "paper-iwslt": _PAPER_PRESET,
        "paper-wmt": _PAPER_PRESET,
    }

    def get_prerequisites(self) -> Prerequisites:
        return Prerequisites(lexicon_size=self.lexicon_size)

    @property
    def total_steps(self) -> int:
        """One step for the language models and the induced tables, then one for each round."""
        return self.rounds + 1
