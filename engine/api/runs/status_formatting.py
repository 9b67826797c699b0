"""One-line summaries of a task's status."""

from typing import TYPE_CHECKING

from engine.api import TaskKind, format_duration

if TYPE_CHECKING:
    from engine.api.runs.status import TaskStatus


def format_task_remarks(task: "TaskStatus") -> str:
    """Describe the degeneration warning of `task`, and whether it was reused or resumed."""
    parts = []
    if task.degeneration:
        parts.append(f"warning: it {task.degeneration}")
    if task.reused:
        parts.append("reused")
    if task.resumed_from:
        parts.append(f"resumed from {task.kind.progress_unit} {task.resumed_from}")
    return ", ".join(parts)


def format_task_summary(task: "TaskStatus") -> str:
    parts = []
    if task.total > 1 or task.kind is TaskKind.TRANSLATE:
        parts.append(f"{task.done}/{task.total} {task.kind.progress_unit}s")
    if task.state == "running" and task.sentences_per_second:
        parts.append(f"{task.sentences_per_second:,.0f} sentences/s")
    if task.seconds_left:
        parts.append(f"{format_duration(task.seconds_left)} left")
    if remarks := format_task_remarks(task):
        parts.append(remarks)
    return ", ".join(parts)
