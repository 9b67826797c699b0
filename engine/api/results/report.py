"""The report of a run, from the tasks that have finished so far."""

from typing import Any, cast

from engine.analysis.evaluation_results import CorpusStatistics, ScoreResult
from engine.analysis.metrics import MAIN_METRIC, CurveType
from engine.analysis.paper_deviations import list_deviations
from engine.analysis.plots import Plot
from engine.analysis.renderers import DOCUMENT_FORMATS, render_document
from engine.analysis.report_schema import NodeStatistics, Report, ScoreRow, TrainingSummary
from engine.analysis.tables import Table, build_report_tables
from engine.api.results.compute_usage import measure_compute
from engine.api.results.curves import load_curves
from engine.api.run_queries import get_run_tasks, load_run
from engine.api.runs.status import get_run_status
from engine.config.methods import STUDENT
from engine.plan.labels import TRAINING_KINDS, TaskKind
from engine.roles import TextCategory, TextSet
from engine.store.models import Run
from engine.store.workspace import Workspace

__all__ = [
    "DOCUMENT_FORMATS",
    "Plot",
    "Report",
    "Table",
    "build_plots",
    "build_report",
    "build_report_tables",
    "render_document",
]


def build_report(workspace: Workspace, name: str) -> Report:
    run = load_run(workspace, name)
    nodes = [
        cast(NodeStatistics, {"id": node_id} | result)
        for node_id, result in _get_results(run, TaskKind.TRANSLATE).items()
    ]
    corpus = CorpusStatistics(pairs=sum(node["lines"] for node in nodes), duplicates=None)
    if final_statistics := _get_single_result(run, TaskKind.ANALYSE):
        corpus.update(final_statistics)
    lexicons = _get_results(run, TaskKind.LEXICON)
    uses_dictionary = run.config["data"].get("dictionary") and lexicons
    return Report(
        name=run.name,
        state=get_run_status(workspace, name).state,
        synthetic=run.config["data"]["synthetic"],
        supervision="weakly supervised" if uses_dictionary else "unsupervised",
        scores=_list_scores(run, TextCategory.TEST),
        valid_scores=_list_scores(run, TextCategory.VALID),
        comparison=_get_single_result(run, TaskKind.SIGNIFICANCE),
        corpus=corpus,
        nodes=nodes,
        inputs=run.texts,
        lexicons=lexicons,
        agent_checks=_get_results(run, TaskKind.CHECK),
        training=_summarize_training(run),
        departures=list_deviations(run.config, has_student=run.until is None),
        compute=measure_compute(workspace, run),
        versions=run.versions,
        wall_seconds=run.seconds,
        config=run.config,
    )


def build_plots(workspace: Workspace, name: str) -> list[Plot]:
    """Return one plot for the score in each direction, then one for all losses."""
    plots: dict[str, Plot] = {}
    for curve in load_curves(workspace, name):
        if curve.type is CurveType.LOSS:
            title = "Loss"
            label = f"{curve.task} {curve.subject}"
        else:
            measure = "Valid" if curve.type is CurveType.VALID else "Round-trip"
            title = f"{measure} {MAIN_METRIC.title}, {curve.subject}"
            label = curve.task
        plot = plots.setdefault(title, Plot(title, {}))
        plot.lines[label] = (curve.steps, curve.values)
    return [plots[title] for title in sorted(plots, reverse=True)]


def _get_results(run: Run, task_kind: TaskKind) -> dict[str, Any]:
    """Return the results of the finished tasks of `task_kind`, by the subject of their labels."""
    return {
        run_task.label.subject: run_task.task.result or {}
        for run_task in get_run_tasks(run, task_kind)
        if run_task.task.state == "done"
    }


def _get_single_result(run: Run, task_kind: TaskKind) -> Any:
    return next(iter(_get_results(run, task_kind).values()), None)


def _list_scores(run: Run, category: TextCategory) -> list[ScoreRow]:
    """List the scores on all sets of `category`. In each set, the student is the last model."""
    results: dict[str, ScoreResult] = _get_results(run, TaskKind.SCORE)
    models = sorted(results, key=lambda model: model == STUDENT)
    text_sets = {TextSet(name) for result in results.values() for name in result}
    first, second = run.config["data"]["languages"]
    return [
        ScoreRow(model=model, direction=direction, set=text_set, **results[model][text_set][direction])
        for text_set in sorted(text_sets)
        if text_set.category is category
        for model in models
        for direction in (f"{first}-{second}", f"{second}-{first}")
    ]


def _summarize_training(run: Run) -> dict[str, TrainingSummary]:
    summaries: dict[str, TrainingSummary] = {}
    for run_task in get_run_tasks(run, *TRAINING_KINDS):
        task = run_task.task
        if task.state == "done":
            summaries[run_task.label] = cast(
                TrainingSummary, {**(task.result or {}), "seed": task.settings.get("seed")}
            )
    return summaries
