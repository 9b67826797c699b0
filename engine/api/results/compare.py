"""Comparison of several runs: their scores, their means over seeds, and the settings that differ."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import mean, stdev
from typing import Any, TypedDict

from engine.analysis.metrics import MAIN_METRIC, get_main_score
from engine.analysis.report_schema import Report, RunScores, ScoreRow, list_set_scores
from engine.analysis.tables import SYNTHETIC_NOTE, Table
from engine.api.results.report import build_report
from engine.config.methods import STUDENT
from engine.roles import TextSet
from engine.store.workspace import Workspace

_TEXT_HASH_LENGTH = 8


class ComparedRun(RunScores):
    seed: int


class SeedSummary(TypedDict):
    """The main metric over runs that differ only in their seed."""

    runs: list[str]
    set: str
    model: str
    direction: str
    mean: float
    deviation: float


class Comparison(TypedDict):
    runs: list[ComparedRun]
    settings: dict[str, list[object]]
    """The value in each run, by the dotted key of each setting that differs."""
    over_seeds: list[SeedSummary]


def compare_runs(workspace: Workspace, names: Sequence[str]) -> Comparison:
    reports = [build_report(workspace, name) for name in dict.fromkeys(names)]
    runs = [_summarize_report(report) for report in reports]
    configs = [{**report["config"], "text": _get_text_hashes(report)} for report in reports]
    return Comparison(runs=runs, settings=_find_differences(configs), over_seeds=_summarize_seeds(runs, configs))


def _summarize_report(report: Report) -> ComparedRun:
    return ComparedRun(
        name=report["name"],
        state=report["state"],
        synthetic=report["synthetic"],
        supervision=report["supervision"],
        scores=report["scores"],
        valid_scores=report["valid_scores"],
        comparison=report["comparison"],
        corpus=report["corpus"],
        seed=report["config"]["seed"],
    )


def _get_text_hashes(report: Report) -> dict[str, str]:
    return {role: text["key"].removeprefix("text-")[:_TEXT_HASH_LENGTH] for role, text in report["inputs"].items()}


def _get_compared_scores(run: ComparedRun) -> list[ScoreRow]:
    return run["scores"] or run["valid_scores"]


def _flatten_settings(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten_settings(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _find_differences(configs: Sequence[dict[str, Any]]) -> dict[str, list[object]]:
    """A setting that some `configs` lack, such as that of an extra agent, counts only if it differs in the others."""
    flat_configs = [dict(_flatten_settings(config)) for config in configs]
    differences = {}
    for key in dict.fromkeys(key for config in flat_configs for key in config):
        distinct_values = {json.dumps(config[key]) for config in flat_configs if key in config}
        if len(distinct_values) > 1:
            differences[key] = [config.get(key) for config in flat_configs]
    return differences


def _summarize_seeds(runs: Sequence[ComparedRun], configs: Sequence[dict[str, Any]]) -> list[SeedSummary]:
    runs_by_config = defaultdict(list)
    for run, config in zip(runs, configs, strict=True):
        runs_by_config[json.dumps(config | {"seed": None}, sort_keys=True)].append(run)
    return [summary for group in runs_by_config.values() for summary in _summarize_group(group)]


def _summarize_group(runs: Sequence[ComparedRun]) -> Iterator[SeedSummary]:
    """Summarize each score that `runs` have for at least two seeds."""
    seeds = {run["name"]: run["seed"] for run in runs}
    scores_by_key: dict[tuple[str, str, str], dict[str, float]] = defaultdict(dict)
    for run in runs:
        for row in _get_compared_scores(run):
            scores_by_key[row["set"], row["model"], row["direction"]][run["name"]] = get_main_score(row)
    for (text_set, model, direction), scores_by_run in scores_by_key.items():
        if len({seeds[name] for name in scores_by_run}) > 1:
            yield SeedSummary(
                runs=list(scores_by_run),
                set=text_set,
                model=model,
                direction=direction,
                mean=mean(scores_by_run.values()),
                deviation=stdev(scores_by_run.values()),
            )


def build_comparison_tables(comparison: Comparison) -> list[Table]:
    runs = comparison["runs"]
    text_sets = dict.fromkeys(row["set"] for run in runs for row in _get_compared_scores(run))
    tables = [
        *(_build_score_table(runs, text_set) for text_set in text_sets),
        _build_seed_table(comparison["over_seeds"]),
        _build_corpus_table(runs),
        _build_settings_table(comparison),
    ]
    return [table for table in tables if table.rows]


def _build_score_table(runs: Sequence[ComparedRun], text_set: TextSet) -> Table:
    scores = [(run, row) for run in runs for row in list_set_scores(run, text_set)]
    directions = list(dict.fromkeys(row["direction"] for _, row in scores))
    cells_by_model: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for run, row in scores:
        cells_by_model[run["name"], row["model"]][row["direction"]] = _format_score(run, row)
    rows = [
        [run_name, model, *(cells.get(direction, "") for direction in directions)]
        for (run_name, model), cells in cells_by_model.items()
    ]
    notes = ["In brackets: the student's gain over its best agent, and the paired bootstrap's p."]
    notes += (f"{run['name']}: {SYNTHETIC_NOTE}" for run in runs if run["synthetic"])
    notes += (f"{run['name']} is {run['supervision']}." for run in runs if run["supervision"] != "unsupervised")
    notes += sorted({f"{MAIN_METRIC.title}: {row[MAIN_METRIC.signature_key]}" for _, row in scores})
    return Table(f"{MAIN_METRIC.title} on {text_set}", ["run", "model", *directions], rows, notes)


def _format_score(run: ComparedRun, row: ScoreRow) -> str:
    text = f"{get_main_score(row):.2f}"
    if row["model"] == STUDENT and run["comparison"]:
        for gain in run["comparison"]["gains"]:
            if gain["set"] == row["set"] and gain["direction"] == row["direction"]:
                text += f" ({gain['gain']:+.2f}, p {gain['p_value']:.3f})"
    return text


def _build_seed_table(summaries: Sequence[SeedSummary]) -> Table:
    rows = []
    for summary in summaries:
        score = f"{summary['mean']:.2f} ± {summary['deviation']:.2f}"
        rows.append([", ".join(summary["runs"]), summary["set"], summary["model"], summary["direction"], score])
    return Table("Over seeds", ["runs", "set", "model", "direction", f"mean {MAIN_METRIC.title} ± deviation"], rows)


def _build_corpus_table(runs: Sequence[ComparedRun]) -> Table:
    rows = []
    for run in runs:
        corpus = run["corpus"]
        duplicates = "" if corpus["duplicates"] is None else f"{corpus['duplicates'] / corpus['pairs']:.1%}"
        rows.append([run["name"], run["state"], f"{corpus['pairs']:,}", duplicates])
    return Table("Synthetic corpora", ["run", "state", "pairs", "duplicates"], rows)


def _build_settings_table(comparison: Comparison) -> Table:
    columns = ["setting", *(run["name"] for run in comparison["runs"])]
    rows = [[key, *map(_format_setting, values)] for key, values in comparison["settings"].items()]
    return Table("Settings that differ", columns, rows)


def _format_setting(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
