"""The kinds of task, and the label that names a task within its run."""

from enum import StrEnum
from typing import Self

from engine.config.methods import ENSEMBLE, FIRST_ROUND_STUDENT, STUDENT


class TaskKind(StrEnum):
    TEXT = "text"
    SUBWORDS = "subwords"
    LEXICON = "lexicon"
    EMBEDDINGS = "embeddings"
    PRETRAINED = "pretrained"
    AGENT = "agent"
    ENSEMBLE = "ensemble"
    CHECK = "check"
    TRANSLATE = "translate"
    ANALYSE = "analyse"
    STUDENT = "student"
    SCORE = "score"
    SIGNIFICANCE = "significance"

    @property
    def progress_unit(self) -> str:
        return "shard" if self is TaskKind.TRANSLATE else "step"


TRAINING_KINDS = (TaskKind.AGENT, TaskKind.STUDENT)


class TaskLabel(str):
    """A task's name as commands and the database spell it: "agent:A", "draft:en-fr", "significance" or "en/A/B".

    Only this class builds or parses one.
    """

    __slots__ = ()

    @classmethod
    def create(cls, kind: TaskKind, subject: object = None, *, is_first_round: bool = False) -> Self:
        if kind is TaskKind.TRANSLATE:
            return cls(subject)
        prefix = FIRST_ROUND_STUDENT if is_first_round else kind
        return cls(prefix if subject is None else f"{prefix}:{subject}")

    @property
    def kind(self) -> TaskKind:
        if "/" in self:
            return TaskKind.TRANSLATE
        return TaskKind.STUDENT if self.is_first_round else TaskKind(self.partition(":")[0])

    @property
    def subject(self) -> str:
        """The agent or model name, the direction of a student, the size of a vocabulary, or the node id."""
        return str(self) if self.kind is TaskKind.TRANSLATE else self.partition(":")[2]

    @property
    def is_first_round(self) -> bool:
        """Whether it trains a student that a second round continues."""
        return self.startswith(f"{FIRST_ROUND_STUDENT}:")

    @property
    def model_name(self) -> str | None:
        """The name of the model that it produces, as `--model` takes it."""
        names = {TaskKind.AGENT: self.subject, TaskKind.ENSEMBLE: ENSEMBLE, TaskKind.STUDENT: STUDENT}
        return FIRST_ROUND_STUDENT if self.is_first_round else names.get(self.kind)
