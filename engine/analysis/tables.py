"""Conversion of a report to tables of plain text, for the terminal, the dashboard and `renderers`."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from engine.analysis.metrics import BLEU, MAIN_METRIC, REPORT_METRICS, TOKENISED_BLEU, get_main_score
from engine.analysis.report_schema import Report, list_set_scores
from engine.roles import TextSet
from engine.text.formatting import format_duration

SYNTHETIC_NOTE = "These scores are on synthetic text, and say nothing of real translation quality."


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)


def build_report_tables(report: Report) -> list[Table]:
    """Return the tables that have rows, with the score tables first."""
    text_sets = dict.fromkeys(row["set"] for row in report["scores"] + report["valid_scores"])
    tables = [
        *(_build_score_table(report, text_set) for text_set in text_sets),
        _build_corpus_table(report),
        _build_training_table(report),
        _build_input_table(report),
        _build_compute_table(report),
    ]
    return [table for table in tables if table.rows]


def _build_score_table(report: Report, text_set: TextSet) -> Table:
    scores = list_set_scores(report, text_set)
    metrics = list(REPORT_METRICS)
    notes = [SYNTHETIC_NOTE] if report["synthetic"] else []
    notes += _build_gain_notes(report, text_set)
    if any(score[TOKENISED_BLEU.key] not in (None, score[BLEU.key]) for score in scores):
        metrics.append(TOKENISED_BLEU)
        notes.append("Tokenised BLEU is on Moses tokens, only for comparing with the paper.")
    for score in scores:
        if score["fault"]:
            notes.append(f"Warning: {score['model']} {score['fault']} in {score['direction']}.")
    for metric in REPORT_METRICS:
        notes += sorted({f"{metric.title}: {score[metric.signature_key]}" for score in scores})
    columns = ["model", "direction", *(metric.title for metric in metrics)]
    rows = [
        [score["model"], score["direction"], *(_format_score(score[metric.key]) for metric in metrics)]
        for score in scores
    ]
    return Table(_format_score_title(report, text_set), columns, rows, notes)


def _format_score(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _format_score_title(report: Report, text_set: TextSet) -> str:
    qualifiers = [text_set.name] if text_set.name else []
    if report["synthetic"]:
        qualifiers.append("synthetic data")
    if report["supervision"] != "unsupervised":
        qualifiers.append(report["supervision"])
    title = f"{text_set.category.title()} scores"
    return f"{title} ({', '.join(qualifiers)})" if qualifiers else title


def _build_gain_notes(report: Report, text_set: TextSet) -> list[str]:
    comparison = report["comparison"]
    if comparison is None:
        return []
    if comparison["best_agent"] is None:
        return ["No agent is the best: each copies its input, writes nothing or answers in the wrong language."]
    gains = ", ".join(
        f"{gain['direction']} {gain['gain']:+.2f} (p = {gain['p_value']:.3f})"
        for gain in comparison["gains"]
        if gain["set"] == text_set
    )
    return [
        f"The student's gain over agent {comparison['best_agent']}, the best by {comparison['measure']} "
        f"{MAIN_METRIC.title}: {gains}. p is from the paired bootstrap."
    ]


def _build_corpus_table(report: Report) -> Table:
    rows = []
    for node in report["nodes"]:
        fractions = [f"{count / node['lines']:.1%}" for count in (node["copies"], node["repetitions"], node["empty"])]
        reconstruction_bleu = f"{node['reconstruction_bleu']:.1f}" if "reconstruction_bleu" in node else ""
        rows.append([node["id"], f"{node['lines']:,}", *fractions, reconstruction_bleu])
    pair_count = report["corpus"]["pairs"]
    duplicate_count = report["corpus"]["duplicates"]
    if duplicate_count is None:
        summary = f"{pair_count:,} pairs so far."
    else:
        duplicate_fraction = duplicate_count / pair_count
        summary = f"{pair_count:,} pairs, of which {duplicate_count:,} are duplicates ({duplicate_fraction:.1%})."
    warnings = [f"Warning: {node['id']} {node['fault']}." for node in report["nodes"] if node.get("fault")]
    columns = ["node", "lines", "copies", "repetitions", "empty", "reconstruction BLEU"]
    return Table("Synthetic corpus", columns, rows, [summary, *warnings])


def _build_training_table(report: Report) -> Table:
    rows = []
    for label, summary in report["training"].items():
        if summary["seed"] is None:
            continue
        initial_model = summary.get("started_from", "scratch")
        skipped = ", ".join(f"{count:,} {reason}" for reason, count in summary.get("skipped", {}).items() if count)
        rows.append([label, initial_model, str(summary["seed"]), summary.get("precision", ""), skipped or "none"])
    columns = ["model", "started from", "seed", "precision", "skipped"]
    return Table("Training", columns, rows, list(_build_training_notes(report)))


def _build_training_notes(report: Report) -> Iterator[str]:
    yield "No score chooses a checkpoint: each model is kept as it stands at its last step."
    if checks := report["agent_checks"]:
        scores = ", ".join(f"{name} {get_main_score(check):.1f}" for name, check in checks.items())
        measure = next(iter(checks.values()))["measure"]
        yield f"Greedy {measure} {MAIN_METRIC.title}, which chooses the agent that a student starts from: {scores}."
    for lexicon in report["lexicons"].values():
        if "confidence" in lexicon:
            yield f"The induced lexicon has confidence {lexicon['confidence']:.2f}."
        if dictionary := lexicon.get("dictionary"):
            fractions = zip(report["config"]["data"]["languages"], dictionary["coverage"], strict=True)
            coverage = " and ".join(f"{fraction:.1%} of the {language} text" for language, fraction in fractions)
            yield f"Weakly supervised: a dictionary of {dictionary['entries']:,} entries covers {coverage}."
    if report["departures"]:
        yield f"Departures from the paper: {'; '.join(report['departures'])}."


def _build_input_table(report: Report) -> Table:
    rows = []
    for role, text in sorted(report["inputs"].items()):
        content_hash = text["key"].removeprefix("text-")
        rows.append(
            [role, f"{text['lines']:,}", f"{text['blank_lines']:,}", f"{text['held_out_lines']:,}", content_hash]
        )
    return Table("Inputs", ["text", "lines kept", "blank", "in valid or test", "hash"], rows)


def _build_compute_table(report: Report) -> Table:
    rows = []
    for task_kind, usage in report["compute"].items():
        if usage["core_seconds"]:
            gpu_time = format_duration(usage["gpu_seconds"]) if usage["gpu_seconds"] else ""
            rows.append([task_kind, format_duration(usage["core_seconds"]), gpu_time])
    versions = ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    notes = [f"Versions: {versions}."] if versions else []
    return Table("Compute, reused work included", ["tasks", "core time", "GPU time"], rows, notes)
