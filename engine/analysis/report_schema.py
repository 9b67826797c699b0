"""The structure of a run's report, as `engine report --json` prints it."""

from typing import TYPE_CHECKING, Literal, TypedDict

from engine.analysis.evaluation_results import CheckResult, CorpusStatistics, DirectionScores, SignificanceResult
from engine.config.resolved import ResolvedConfig
from engine.plan.task_results import LexiconResult, NodeResult, TrainingResult
from engine.roles import TextSet

if TYPE_CHECKING:
    from engine.store.models import StoredText

Supervision = Literal["unsupervised", "weakly supervised"]


class ScoreRow(DirectionScores):
    model: str
    direction: str
    set: TextSet


class NodeStatistics(NodeResult):
    id: str


class TrainingSummary(TrainingResult):
    seed: int | None
    """None for a model that the run does not train."""


class ComputeUsage(TypedDict):
    core_seconds: float
    gpu_seconds: float


class RunScores(TypedDict):
    """The part of a report that a comparison of runs also contains."""

    name: str
    state: str
    synthetic: bool
    supervision: Supervision
    scores: list[ScoreRow]
    """On the test sets."""
    valid_scores: list[ScoreRow]
    comparison: SignificanceResult | None
    corpus: CorpusStatistics


class Report(RunScores):
    nodes: list[NodeStatistics]
    inputs: dict[str, "StoredText"]
    """By text role."""
    lexicons: dict[str, LexiconResult]
    agent_checks: dict[str, CheckResult]
    """By agent name."""
    training: dict[str, TrainingSummary]
    """By task label."""
    departures: list[str]
    """The deviations from the paper's method."""
    compute: dict[str, ComputeUsage]
    """By task kind."""
    versions: dict[str, str]
    wall_seconds: float
    config: ResolvedConfig


def list_set_scores(run: RunScores, text_set: TextSet) -> list[ScoreRow]:
    return [row for row in run["scores"] + run["valid_scores"] if row["set"] == text_set]
