"""Selection of the best model."""

from engine.analysis.model_selection import ModelSelection, get_best_model_score, select_best_model


def create_scores(forward, backward, degeneration=None):
    return {"en-fr": {"bleu": forward, "fault": degeneration}, "fr-en": {"bleu": backward, "fault": None}}


def create_check(score, faults=(), measure="round-trip"):
    return {"bleu": score, "measure": measure, "faults": list(faults)}


SCORES = {
    "A": {"valid": create_scores(30, 10), "test": create_scores(90, 90)},
    "B": {"valid": create_scores(20, 40), "test": create_scores(1, 3)},
}


def test_valid_scores_take_precedence_over_checks_and_test_scores():
    checks = {"A": create_check(99, measure="valid"), "B": create_check(1, measure="valid")}
    assert select_best_model(checks, SCORES) == ModelSelection("B", "valid", {"A": 20, "B": 30})
    assert get_best_model_score(checks, SCORES) == 2


def test_each_direction_has_a_best_model():
    assert select_best_model({}, SCORES, "en-fr").best_model == "A"
    assert select_best_model({}, SCORES, "fr-en").best_model == "B"


def test_round_trips_select_without_a_valid_set():
    checks = {"A": create_check(5), "B": create_check(6)}
    scores = {name: {"test": result["test"]} for name, result in SCORES.items()}
    assert select_best_model(checks, scores) == ModelSelection("B", "round-trip", {"A": 5, "B": 6})
    assert get_best_model_score(checks, scores) == 2
    assert get_best_model_score(checks, {"A": scores["A"]}) == 90
    assert get_best_model_score({}, scores) is None


def test_a_tie_selects_the_first_name():
    assert select_best_model({"B": create_check(5), "A": create_check(5)}).best_model == "A"


def test_degenerate_models_are_not_eligible():
    checks = {"A": create_check(100, ["copies its input from en to fr"]), "B": create_check(6)}
    assert select_best_model(checks).best_model == "B"
    scores = {"A": {"valid": create_scores(50, 50, "copies its input")}}
    assert select_best_model({}, scores).best_model is None
    assert select_best_model({}, scores, "fr-en").best_model == "A"
