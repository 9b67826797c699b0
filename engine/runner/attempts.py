"""The lifecycle of an attempt: recording its creation and its worker's events, cancelling it, and closing it."""

import logging
import math
import signal
import socket
import time
import uuid
from typing import NamedTuple, TypedDict

from sqlalchemy import delete, insert
from sqlalchemy.orm import Session

from engine.store import events
from engine.store.models import Attempt, Metric, Run, Task
from engine.store.workspace import Workspace

_MAX_ATTEMPTS = {"failed": 1, "retry": 3, "killed": 10}
"""By outcome, the limit on consecutive attempts without a checkpoint. A kill is rarely caused by the task."""
_EXTERNAL_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class ExitResult(NamedTuple):
    """How an attempt ended according to its executor. It applies if the worker wrote no `EndEvent`."""

    outcome: events.Outcome
    error: str | None = None


class _MetricRow(TypedDict):
    task_id: int
    step: int
    name: str
    value: float


def classify_exit_status(status: int | None) -> ExitResult:
    """`status` is the negated signal number after a signal, and None if another controller started the worker."""
    if status is None or -status in _EXTERNAL_SIGNALS:
        return ExitResult(
            "killed",
            f"the worker exited without reporting a result (exit status: {status or 'unknown'}); "
            "possible causes: external signal, out of memory, disk full",
        )
    if status < 0:
        return ExitResult("retry", f"the worker crashed: {signal.strsignal(-status)}")
    return ExitResult("retry", f"the worker exited with status {status}")


def create_attempt(
    session: Session, run: Run, task: Task, thread_count: int, gpu_ids: str | None = None, slurm_job: str | None = None
) -> Attempt:
    run.state = "running"
    task.threads = thread_count
    if task.result is None:
        task.made_by = run.id
    attempt = Attempt(
        task=task,
        run_id=run.id,
        host=socket.gethostname(),
        token=uuid.uuid4().hex,
        started_at=time.time(),
        gpu=gpu_ids,
        slurm_job=slurm_job,
    )
    session.add(attempt)
    logging.info("%s: starting", task.key)
    return attempt


def record_events(session: Session, workspace: Workspace, attempt: Attempt) -> None:
    """Apply the new events of `attempt`. Its offset advances in the same transaction, so each is applied once."""
    events_path = workspace.get_task_directory(attempt.task.key).get_events_path(attempt.id)
    try:
        with events_path.open("rb") as file:
            file.seek(attempt.events_offset)
            *lines, _incomplete_line = file.read().split(b"\n")
    except FileNotFoundError:
        return
    metric_rows: list[_MetricRow] = []
    for line in lines:
        attempt.events_offset += len(line) + 1
        if event := events.parse_event(line):
            _apply_event(session, attempt, event, metric_rows)
    if metric_rows:
        session.connection().execute(insert(Metric).prefix_with("OR REPLACE"), metric_rows)


def _apply_event(session: Session, attempt: Attempt, event: events.WorkerEvent, metric_rows: list[_MetricRow]) -> None:
    """Update `attempt` and its task. Metrics are collected in `metric_rows` for one bulk insert."""
    task = attempt.task
    match event:
        case events.StartEvent():
            attempt.pid = event.pid
            attempt.host = event.host
            task.state = "running"
        case events.ResumeEvent():
            task.done = event.step
            task.resumed_from = event.step or None
            session.execute(delete(Metric).where(Metric.task_id == task.id, Metric.step > event.step))
            metric_rows[:] = [row for row in metric_rows if row["step"] <= event.step]
        case events.CheckpointEvent():
            task.failures = 0
        case events.ProgressEvent():
            task.done = event.done
            task.sentences_per_second = event.sentences_per_second
            task.seconds_left = event.seconds_left
        case events.MetricsEvent():
            for name, value in event.values.items():
                if isinstance(value, int | float) and math.isfinite(value):
                    metric_rows.append(_MetricRow(task_id=task.id, step=event.step, name=name, value=value))
        case events.SamplesEvent():
            task.samples = event.samples
        case events.WorkTimeEvent():
            attempt.work_seconds = event.seconds
        case events.EndEvent():
            attempt.outcome = event.outcome
            task.error = event.error
            task.result = event.result
        case events.ExitEvent():
            attempt.exit_status = event.status


def is_cancelled(workspace: Workspace, attempt: Attempt) -> bool:
    return not workspace.get_task_directory(attempt.task.key).get_job_path(attempt.id).exists()


def cancel_attempt(workspace: Workspace, attempt: Attempt) -> None:
    """Delete the job file of `attempt`. Its worker, on any host, saves a checkpoint and exits, or never starts."""
    workspace.get_task_directory(attempt.task.key).get_job_path(attempt.id).unlink(missing_ok=True)


def close_attempt(workspace: Workspace, attempt: Attempt, exit_result: ExitResult) -> None:
    """Record the outcome of `attempt`, whose worker has exited, and mark its task as done, queued or failed."""
    task = attempt.task
    was_cancelled = is_cancelled(workspace, attempt)
    attempt.ended_at = time.time()
    task.seconds_left = None
    if attempt.outcome is None:
        attempt.outcome, task.error = ExitResult("stopped") if was_cancelled else exit_result
    elif attempt.outcome == "stopped" and not was_cancelled:
        attempt.outcome = "killed"
        task.error = "the worker was stopped by an external signal, such as that of a time limit"

    if attempt.outcome == "done":
        task.state = "done"
        task.done = task.total
        task.failures = 0
    elif attempt.outcome == "stopped":
        task.state = "queued"
    else:
        task.failures += 1
        task.state = "failed" if task.failures >= _MAX_ATTEMPTS[attempt.outcome] else "queued"
    cancel_attempt(workspace, attempt)
