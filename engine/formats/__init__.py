"""Model formats: how a finished model is stored, loaded and exported.

A format is independent of the kind that trained the model. A task's result names its format, and another package can
add one by pointing an entry point of the group "macd_tui.formats" at a `ModelFormat`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from engine.errors import UserError
from engine.registry import Registry

if TYPE_CHECKING:
    from engine.job import Runtime
    from engine.store.artifacts import Artifact

TRANSFORMER_FORMAT = "transformer"
PHRASE_BASED_FORMAT = "phrase-based"
ENSEMBLE_FORMAT = "ensemble"
PER_DIRECTION_FORMAT = "per-direction"
FAIRSEQ_FORMAT = "fairseq"
EXTERNAL_FORMAT = "external"

_LEGACY_FORMATS_BY_KIND = {
    "nmt": TRANSFORMER_FORMAT,
    "xlm": TRANSFORMER_FORMAT,
    "pbsmt": PHRASE_BASED_FORMAT,
    "ensemble": ENSEMBLE_FORMAT,
    "trained": PER_DIRECTION_FORMAT,
    "fairseq": FAIRSEQ_FORMAT,
    "command": EXTERNAL_FORMAT,
}
"""For results that were stored without a "format" key. In those, a student's kind is "nmt"."""


class Translator(Protocol):
    def translate(self, lines: Sequence[str], source: str, target: str, beam: int) -> list[str]:
        """Return one translation for each of `lines`. The caller passes no blank line."""


@dataclass(frozen=True)
class TransformerFiles:
    """The stored files of the single Transformer that translates in one direction."""

    model_directory: Path
    tokenizer_type: Literal["subwords", "fairseq"]
    tokenizer_paths: Sequence[Path]


@dataclass(frozen=True)
class ModelFormat:
    load_translator: Callable[["Artifact", "Runtime"], Translator]
    locate_transformer: Callable[["Artifact", str], TransformerFiles] | None = None
    """Returns the files to export for a target language. None if the format cannot be exported to CTranslate2."""


def _check_format(_name: str, entry: object) -> None:
    if not isinstance(entry, ModelFormat):
        raise TypeError("it is not an instance of engine.formats.ModelFormat")


MODEL_FORMATS = Registry[ModelFormat](
    "macd_tui.formats",
    {
        TRANSFORMER_FORMAT: "engine.formats.transformer:FORMAT",
        PHRASE_BASED_FORMAT: "engine.formats.phrase_based:FORMAT",
        ENSEMBLE_FORMAT: "engine.formats.ensemble:FORMAT",
        PER_DIRECTION_FORMAT: "engine.formats.per_direction:FORMAT",
        FAIRSEQ_FORMAT: "engine.formats.fairseq.converted_model:FORMAT",
        EXTERNAL_FORMAT: "engine.agents.command.agent:FORMAT",
    },
    _check_format,
)


def get_format_name(result: Mapping[str, object]) -> str:
    """Return the format of the model whose task stored `result`."""
    if "format" in result:
        return str(result["format"])
    return _LEGACY_FORMATS_BY_KIND[str(result["kind"])]


def check_format_installed(name: str) -> None:
    if name not in MODEL_FORMATS:
        raise UserError(
            f"the model format {name!r} is not installed; the installed formats are {', '.join(MODEL_FORMATS)}"
        )


def load_format(name: str) -> ModelFormat:
    check_format_installed(name)
    return MODEL_FORMATS[name]
