"""The stored results of the tasks that evaluate models and the synthetic corpus."""

from typing import Literal, TypedDict

from engine.analysis.metrics import MainScore, ReportScores

SelectionMeasure = Literal["valid", "round-trip"]


class CheckResult(MainScore):
    """An agent's score under greedy search on a sample, as the mean of both directions."""

    measure: SelectionMeasure
    faults: list[str]
    """A description of each degenerate direction."""


class DirectionScores(ReportScores):
    fault: str | None
    """A description of the degeneration, if the hypotheses are degenerate."""


ScoreResult = dict[str, dict[str, DirectionScores]]
"""A model's scores by held-out set ("valid", "test" or "test:NAME"), then by direction ("en-fr")."""


class Gain(TypedDict):
    """The student's gain over the best agent, in the main metric."""

    set: str
    direction: str
    gain: float
    p_value: float


class SignificanceResult(TypedDict):
    best_agent: str | None
    """None if all agents are degenerate."""
    measure: SelectionMeasure
    ranking: dict[str, float]
    gains: list[Gain]


class CorpusStatistics(TypedDict):
    pairs: int
    duplicates: int | None
    """None in a report of a run that has not yet counted them."""
