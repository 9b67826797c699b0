"""The payload of each kind of task: the settings that change its result, as JSON. The task key hashes all of it."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, NotRequired, TypedDict, cast

from engine.config.kinds import AGENT_KINDS, STUDENT_KINDS
from engine.config.resolved import ModelTable
from engine.errors import UserError

if TYPE_CHECKING:
    from engine.config.model_settings import ModelSettings


class ExternalInputs(TypedDict):
    """What a model takes from outside its run. An `InputTracker` may add keys."""

    files: Mapping[str, object]
    """The digests of each path."""
    models: NotRequired[dict[str, str]]
    """The task keys of another run's model, by target language."""
    neural: NotRequired[bool]
    """Whether that model is a built-in Transformer whose languages are in this run's order."""


class TaskSettings(TypedDict):
    languages: list[str]


class SubwordsSettings(TaskSettings):
    size: int


class LexiconSettings(TaskSettings):
    size: int
    romanise: bool


class EmbeddingTable(TypedDict):
    width: int
    epochs: int
    max_lines: int
    seed: int


class EmbeddingsSettings(TaskSettings):
    embeddings: EmbeddingTable


class PretrainedSettings(TaskSettings):
    model: str
    layers: int | None
    max_length: int
    files: str
    """The hash of the model's `ExternalInputs`."""


class TrainingSettings(TaskSettings):
    seed: NotRequired[int]
    """Present if the model reads the monolingual text."""
    version: NotRequired[int]
    """The version of the model's kind, unless it is 1."""
    files: NotRequired[str]
    """The hash of the model's `ExternalInputs`, if it reads files."""


class AgentTaskSettings(TrainingSettings):
    name: str
    agent: ModelTable


class CheckSettings(TaskSettings):
    name: str
    must_pass: bool
    tokenize: dict[str, str]
    """The sacreBLEU tokenizer of each language."""


class CorpusSettings(TaskSettings):
    shard_lines: dict[str, int]
    """Lines in a shard, by root language."""


class TranslateSettings(CorpusSettings):
    node: str
    beam: NotRequired[int]


class StudentTaskSettings(CorpusSettings, TrainingSettings):
    target: str
    student: ModelTable


class SignificanceSettings(TaskSettings):
    tokenize: dict[str, str]


class ScoreSettings(SignificanceSettings):
    name: str
    beam: int


def get_model_kind(settings: Mapping[str, object]) -> "type[ModelSettings]":
    """Return the settings class of the model that an agent or student task with `settings` trains."""
    is_agent = "agent" in settings
    kinds = AGENT_KINDS if is_agent else STUDENT_KINDS
    name = cast(ModelTable, settings["agent" if is_agent else "student"])["kind"]
    if name not in kinds:
        raise UserError(
            f"the kind {name!r} is not installed for {sys.executable}; install the package that provides it"
        )
    return kinds[name]
