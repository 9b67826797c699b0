"""The core time and GPU time that a run's tasks were allocated."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from sqlalchemy import select

from engine.analysis.report_schema import ComputeUsage
from engine.api.run_queries import open_existing_database
from engine.store.models import Attempt, Run
from engine.store.workspace import Workspace


def _sum_gpu_seconds(attempts: Sequence[Attempt]) -> dict[str, float]:
    """Return the totals by task kind. Attempts that share a GPU (`compute.tasks_per_gpu`) split its time equally."""
    changes = defaultdict(list)
    for attempt in attempts:
        for gpu in attempt.gpu.split(",") if attempt.gpu else ():
            changes[gpu].append((attempt.started_at, attempt.task.kind, 1))
            changes[gpu].append((attempt.ended_at or attempt.started_at, attempt.task.kind, -1))
    seconds: dict[str, float] = defaultdict(float)
    for timeline in changes.values():
        active_counts: Counter[str] = Counter()
        previous_time = 0.0
        for timestamp, task_kind, change in sorted(timeline):
            if timestamp > previous_time:
                for active_kind, count in (+active_counts).items():
                    seconds[active_kind] += (timestamp - previous_time) * count / active_counts.total()
            active_counts[task_kind] += change
            previous_time = timestamp
    return seconds


def measure_compute(workspace: Workspace, run: Run) -> dict[str, ComputeUsage]:
    """Return the usage by task kind, for the finished attempts of `run` and of the runs whose tasks it reuses."""
    core_seconds = {run_task.task.kind: 0.0 for run_task in run.run_tasks}
    query = select(Attempt).where(Attempt.task_id.in_(run_task.task_id for run_task in run.run_tasks))
    with open_existing_database(workspace).begin_read() as session:
        # A Slurm attempt without a pid never left the queue.
        attempts = [attempt for attempt in session.scalars(query) if attempt.pid or not attempt.slurm_job]
    for attempt in attempts:
        seconds = (attempt.ended_at or attempt.started_at) - attempt.started_at
        core_seconds[attempt.task.kind] += seconds * (attempt.task.threads or 1)
    gpu_seconds = _sum_gpu_seconds(attempts)
    return {
        task_kind: ComputeUsage(core_seconds=seconds, gpu_seconds=gpu_seconds.get(task_kind, 0.0))
        for task_kind, seconds in core_seconds.items()
    }
