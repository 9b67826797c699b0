"""Selection of the best model: on the valid set or else by round trip, and never on a test set."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import mean

from engine.analysis.evaluation_results import CheckResult, DirectionScores, ScoreResult, SelectionMeasure
from engine.analysis.metrics import get_main_score
from engine.roles import TEST, VALID


@dataclass(frozen=True)
class ModelSelection:
    best_model: str | None
    """None if no model is eligible. A tie selects the name that sorts first."""
    measure: SelectionMeasure
    ranking: dict[str, float]
    """The selection score of each eligible model, in the order of their names."""


def select_best_model(
    checks: Mapping[str, CheckResult],
    scores: Mapping[str, ScoreResult] | None = None,
    direction: str | None = None,
) -> ModelSelection:
    """Rank the models by their valid scores in `scores` or, if there are none, by their `checks`.

    Both mappings are keyed by model name. Degenerate models are not eligible. `direction` restricts the valid scores
    to one direction instead of the mean of both; a check always covers both directions.
    """
    valid_scores = {name: result[VALID] for name, result in (scores or {}).items() if VALID in result}
    ranking = {}
    measure: SelectionMeasure
    if valid_scores:
        measure = "valid"
        for name, by_direction in sorted(valid_scores.items()):
            entries = [entry for key, entry in by_direction.items() if direction in (None, key)]
            if entries and not any(entry["fault"] for entry in entries):
                ranking[name] = _compute_mean_score(entries)
    else:
        measure = next((check["measure"] for check in checks.values()), "round-trip")
        ranking = {name: get_main_score(check) for name, check in sorted(checks.items()) if not check["faults"]}
    return ModelSelection(max(ranking, key=ranking.__getitem__, default=None), measure, ranking)


def get_best_model_score(checks: Mapping[str, CheckResult], scores: Mapping[str, ScoreResult]) -> float | None:
    """Return the mean score of the best model in `scores` on the test set or, without one, on the valid set."""
    scored_checks = {name: check for name, check in checks.items() if name in scores}
    best_model = select_best_model(scored_checks, scores).best_model
    if best_model is None:
        return None
    by_direction = scores[best_model].get(TEST) or scores[best_model].get(VALID)
    return _compute_mean_score(by_direction.values()) if by_direction else None


def _compute_mean_score(entries: Iterable[DirectionScores]) -> float:
    return float(mean(map(get_main_score, entries)))
