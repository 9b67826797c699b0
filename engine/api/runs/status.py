"""The status of runs: the stored state, corrected by the file locks that show which processes are alive."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Float, case, cast, func, select
from sqlalchemy.orm import Session

from engine.analysis.model_selection import get_best_model_score
from engine.api.run_queries import load_stored_run
from engine.plan.labels import TaskKind, TaskLabel
from engine.store.database import Database
from engine.store.disk_space import is_disk_full
from engine.store.garbage_collection import list_known_keys, list_unknown_keys
from engine.store.models import ACTIVE_STATES, Run, RunTask, Task
from engine.store.workspace import Workspace

FINAL_STATES = ("stopped", "interrupted", "failed", "done")

# The approximate fraction of a run's time that each kind of task takes.
_KIND_WEIGHTS = {TaskKind.AGENT: 0.62, TaskKind.TRANSLATE: 0.15, TaskKind.STUDENT: 0.2}
_OTHER_WEIGHT = 0.03
_MIN_PROGRESS_FOR_ESTIMATE = 0.02


@dataclass(frozen=True)
class TaskStatus:
    id: TaskLabel
    kind: TaskKind
    state: str
    done: int
    total: int
    pid: int | None
    reused: bool
    key: str
    sentences_per_second: float | None
    seconds_left: float | None
    resumed_from: int | None
    error: str | None
    result: Mapping[str, Any] | None
    """The stored result of a finished task, for `--json`. Its schema depends on `kind`."""

    @property
    def degeneration(self) -> str | None:
        """For a finished node whose translations are degenerate, a description of how."""
        return self.result.get("fault") if self.result else None

    @property
    def reconstruction_bleu(self) -> float | None:
        """For a finished node in the language of its root, its BLEU against the root."""
        return self.result.get("reconstruction_bleu") if self.result else None


@dataclass(frozen=True)
class RunStatus:
    name: str
    state: str
    stopping: bool
    controller_pid: int | None
    error: str | None
    synthetic: bool
    languages: list[str]
    progress: float
    wall_seconds: float
    tasks: list[TaskStatus]
    seconds_left: float | None = None


@dataclass(frozen=True)
class RunSummary:
    name: str
    state: str
    synthetic: bool
    languages: list[str]
    n: int
    k: int
    progress: float
    wall_seconds: float
    created_at: float
    best_bleu: float | None
    """The test score (or else the valid score) of the best model, as the mean of both directions."""
    seconds_left: float | None = None
    method: str = "macd"


class _TaskGroup(NamedTuple):
    """The aggregated progress of a run's tasks of one kind."""

    kind: TaskKind
    has_steps: bool
    task_count: int
    progress_sum: float
    """The sum of the completed fractions of the tasks."""
    computed_progress_sum: float
    """The part of `progress_sum` that this run computed, and did not reuse."""
    seconds_left: float | None
    """The longest remaining time of a running task."""


def get_run_status(workspace: Workspace, name: str) -> RunStatus:
    run = load_stored_run(workspace, name)
    has_controller = workspace.controller_lock.is_held()
    if run.state in ACTIVE_STATES and not has_controller:
        # The controller may have just finished the run and exited. The write lock waits for its last transaction.
        with Database(workspace).begin_write():
            run = load_stored_run(workspace, name)
            has_controller = workspace.controller_lock.is_held()
    state = _get_display_state(run.state, has_controller)
    groups = [_create_task_group(run_task.task, run.id) for run_task in run.run_tasks]
    progress, seconds_left = _estimate_progress(groups, state, run.seconds)
    return RunStatus(
        name=run.name,
        state=state,
        stopping=has_controller and run.state == "stopping",
        controller_pid=workspace.controller_lock.read_holder_pid() if state not in FINAL_STATES else None,
        error=_describe_run_error(workspace, run, state),
        synthetic=run.config["data"]["synthetic"],
        languages=run.config["data"]["languages"],
        progress=progress,
        wall_seconds=run.seconds,
        tasks=[_get_task_status(workspace, run, run_task, state) for run_task in run.run_tasks],
        seconds_left=seconds_left,
    )


def list_runs(workspace: Workspace, previous_summaries: Iterable[RunSummary] = ()) -> list[RunSummary]:
    """Return a summary of each run, newest first.

    An entry of `previous_summaries` is reused if its run is still in the same final state.
    """
    if not workspace.database_path.exists():
        return []
    # Keyed by the columns that change whenever a run is resumed or replaced.
    cache = {
        (summary.name, summary.state, summary.wall_seconds, summary.created_at): summary
        for summary in previous_summaries
        if summary.state in FINAL_STATES
    }
    has_controller = workspace.controller_lock.is_held()
    with Database(workspace).begin_read() as session:
        query = select(Run.id, Run.name, Run.state, Run.seconds, Run.created_at).order_by(Run.id.desc())
        rows = session.execute(query).all()
        summaries = {row.id: cache.get((row.name, row.state, row.seconds, row.created_at)) for row in rows}
        uncached_ids = [run_id for run_id, summary in summaries.items() if summary is None]
        if uncached_ids:
            configs = dict(session.execute(select(Run.id, Run.config).where(Run.id.in_(uncached_ids))).all())
            groups = _query_task_groups(session, uncached_ids)
            best_scores = _query_best_scores(session, uncached_ids)
    has_controller |= workspace.controller_lock.is_held()

    def build_summary(run_id: int, name: str, stored_state: str, wall_seconds: float, created_at: float) -> RunSummary:
        config = configs[run_id]
        state = _get_display_state(stored_state, has_controller)
        progress, seconds_left = _estimate_progress(groups[run_id], state, wall_seconds)
        return RunSummary(
            name=name,
            state=state,
            synthetic=config["data"]["synthetic"],
            languages=config["data"]["languages"],
            n=config["n"],
            k=config["k"],
            progress=progress,
            wall_seconds=wall_seconds,
            created_at=created_at,
            best_bleu=best_scores.get(run_id),
            seconds_left=seconds_left,
            method=config["method"],
        )

    return [summaries[row.id] or build_summary(*row) for row in rows]


def describe_database_loss(workspace: Workspace) -> str | None:
    """Return a warning if `workspace` contains artifacts that its database has no record of."""
    if not workspace.database_path.exists():
        unknown_keys = list_unknown_keys(workspace, known_keys=set())
    else:
        with Database(workspace).begin_read() as session:
            # Most commands call this. The task keys alone usually suffice, and need no JSON decoding.
            unknown_keys = list_unknown_keys(workspace, known_keys=set(session.scalars(select(Task.key))))
            if unknown_keys:
                unknown_keys -= list_known_keys(session)
    if not unknown_keys:
        return None
    return (
        f"{workspace.database_path} is missing, damaged or out of date: it has no record of {len(unknown_keys)} stored "
        "artifacts. They are kept. Restore the database, or start the same configurations again to reuse them; "
        "`engine prune` removes them"
    )


def _get_display_state(stored_state: str, has_controller: bool) -> str:
    if stored_state in ACTIVE_STATES and not has_controller:
        return "interrupted"
    return "running" if stored_state == "stopping" else stored_state


def _describe_run_error(workspace: Workspace, run: Run, state: str) -> str | None:
    """Return `run.error`, and mention a full disk, which the failed process could not record."""
    if state in ("interrupted", "failed") and is_disk_full(workspace):
        cause = f"the disk that holds {workspace.path} is full (no space left). Free space or delete a run, then resume"
        return f"{run.error}; {cause}" if run.error else cause
    return run.error


def _get_task_status(workspace: Workspace, run: Run, run_task: RunTask, run_state: str) -> TaskStatus:
    task = run_task.task
    state = task.state
    pid = None
    if state == "running" and run_state == "stopped":
        state = "stopped"  # The task continues only for another run.
    elif state == "running":
        pid = workspace.get_task_directory(task.key).lock.read_holder_pid()
        if pid is None and run_state == "interrupted":
            state = "interrupted"
    elif state == "queued" and task.made_by is not None and run_state in ("stopped", "interrupted"):
        state = run_state
    return TaskStatus(
        id=run_task.label,
        kind=TaskKind(task.kind),
        state=state,
        done=task.done,
        total=task.total,
        pid=pid,
        reused=task.made_by not in (None, run.id) and state in ("running", "done"),
        key=task.key,
        sentences_per_second=task.sentences_per_second,
        seconds_left=task.seconds_left if state == "running" else None,
        resumed_from=task.resumed_from,
        error=task.error,
        result=task.result if state == "done" else None,
    )


def _estimate_progress(groups: Sequence[_TaskGroup], state: str, elapsed_seconds: float) -> tuple[float, float | None]:
    """Return the completed fraction of a run and, once it can be extrapolated, the remaining time in seconds."""
    groups_by_kind: dict[TaskKind | None, list[_TaskGroup]] = defaultdict(list)  # None: all other kinds
    for group in groups:
        is_untrained_agent = group.kind is TaskKind.AGENT and not group.has_steps
        has_weight = group.kind in _KIND_WEIGHTS and not is_untrained_agent
        groups_by_kind[group.kind if has_weight else None].append(group)
    total_weight = completed_weight = computed_weight = 0.0
    for kind, kind_groups in groups_by_kind.items():
        weight = _KIND_WEIGHTS[kind] if kind else _OTHER_WEIGHT
        task_count = sum(group.task_count for group in kind_groups)
        total_weight += weight
        completed_weight += weight * sum(group.progress_sum for group in kind_groups) / task_count
        computed_weight += weight * sum(group.computed_progress_sum for group in kind_groups) / task_count
    progress = completed_weight / total_weight
    if state != "running" or computed_weight < _MIN_PROGRESS_FOR_ESTIMATE * total_weight:
        return progress, None
    slowest_task_seconds = max(group.seconds_left or 0 for group in groups)
    extrapolated_seconds = elapsed_seconds * (total_weight - completed_weight) / computed_weight
    return progress, max(slowest_task_seconds, extrapolated_seconds)


def _create_task_group(task: Task, run_id: int) -> _TaskGroup:
    progress = task.done / task.total
    return _TaskGroup(
        kind=TaskKind(task.kind),
        has_steps=task.total > 1,
        task_count=1,
        progress_sum=progress,
        computed_progress_sum=progress if task.made_by == run_id else 0.0,
        seconds_left=task.seconds_left if task.state == "running" else None,
    )


def _query_task_groups(session: Session, run_ids: list[int]) -> dict[int, list[_TaskGroup]]:
    """Aggregate the tasks of `run_ids` in SQL, which avoids loading every task. See `_create_task_group`."""
    progress = cast(Task.done, Float) / Task.total
    has_steps = Task.total > 1
    aggregates = (
        func.count(),
        func.sum(progress),
        func.sum(case((Task.made_by == RunTask.run_id, progress), else_=0.0)),
        func.max(case((Task.state == "running", Task.seconds_left))),
    )
    query = select(RunTask.run_id, Task.kind, has_steps, *aggregates).join(Task).where(RunTask.run_id.in_(run_ids))
    groups = defaultdict(list)
    for run_id, kind, *columns in session.execute(query.group_by(RunTask.run_id, Task.kind, has_steps)):
        groups[run_id].append(_TaskGroup(TaskKind(kind), *columns))  # type: ignore[arg-type]
    return groups


def _query_best_scores(session: Session, run_ids: list[int]) -> dict[int, float | None]:
    """Return the score of the best model of each run in `run_ids` that has a scored model."""
    query = (
        select(RunTask.run_id, RunTask.label, Task.result)
        .join(Task)
        .where(RunTask.run_id.in_(run_ids), Task.kind.in_((TaskKind.CHECK, TaskKind.SCORE)), Task.state == "done")
    )
    checks: dict[int, dict[str, Any]] = defaultdict(dict)
    scores: dict[int, dict[str, Any]] = defaultdict(dict)
    for run_id, label, result in session.execute(query):
        if result:
            results = checks if label.kind is TaskKind.CHECK else scores
            results[run_id][label.subject] = result
    return {run_id: get_best_model_score(checks[run_id], run_scores) for run_id, run_scores in scores.items()}
