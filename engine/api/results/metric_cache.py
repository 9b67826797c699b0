"""A cache for polling a run's curves: it reads each point once, and downsamples long curves for plotting."""

import threading
from array import array
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
from sqlalchemy import select

from engine.api.results.curves import Curve
from engine.api.run_queries import open_existing_database
from engine.plan.labels import TaskKind, TaskLabel
from engine.store.database import Database
from engine.store.models import Metric, Run, RunTask, Task
from engine.store.workspace import Workspace

MAX_POINTS = 400
_MAX_ROWS_PER_QUERY = 20_000
"""A read transaction blocks the controller's writes, so it must be short."""


def load_cached_curves(workspace: Workspace, name: str) -> list[Curve]:
    """Return the run's curves, with at most `MAX_POINTS` points each. A repeated call reads only new points."""
    return _get_run_cache(workspace, name).load_curves()


def downsample_curve(curve: Curve, limit: int) -> Curve:
    """Reduce `curve` to `limit` points: its first point, the means of equal intervals, and its last point."""
    point_count = len(curve.steps)
    if point_count <= limit:
        return replace(curve, steps=list(curve.steps), values=list(curve.values))
    interval_starts = np.r_[0, np.linspace(1, point_count - 1, limit - 1).astype(int)]
    interval_sizes = np.diff(interval_starts, append=point_count)
    steps = np.add.reduceat(np.asarray(curve.steps), interval_starts) / interval_sizes
    values = np.add.reduceat(np.asarray(curve.values), interval_starts) / interval_sizes
    return replace(curve, steps=steps.astype(int).tolist(), values=values.tolist())


@dataclass
class _TaskCache:
    resumed_from: int | None
    last_step: int = 0
    last_status: tuple[str, int] | None = None
    """The state and the progress of the task at the last read."""
    points: dict[str, tuple["array[int]", "array[float]"]] = field(default_factory=dict)
    """The steps and the values, by curve name."""
    downsampled_curves: dict[str, Curve] = field(default_factory=dict)

    def read_new_points(self, database: Database, task_id: int, label: TaskLabel) -> None:
        query = select(Metric.step, Metric.name, Metric.value).where(Metric.task_id == task_id).order_by(Metric.step)
        changed_names = set()
        while True:
            # The query includes `last_step`, because the scores of a step are stored after its loss.
            page_query = query.where(Metric.step >= self.last_step).limit(_MAX_ROWS_PER_QUERY)
            with database.begin_read() as session:
                rows = session.connection().execute(page_query).all()
            if self.points and not rows:  # The task restarted from step 0.
                self.last_step = 0
                self.points.clear()
                self.downsampled_curves.clear()
                continue
            for step, name, value in rows:
                if name not in self.points:
                    self.points[name] = (array("q"), array("d"))
                steps, values = self.points[name]
                if not steps or step > steps[-1]:
                    steps.append(step)
                    values.append(value)
                    changed_names.add(name)
                self.last_step = step
            if len(rows) < _MAX_ROWS_PER_QUERY:
                break
        for name in changed_names & self.points.keys():
            self.downsampled_curves[name] = downsample_curve(Curve(label, name, *self.points[name]), MAX_POINTS)


class _RunCache:
    def __init__(self, workspace: Workspace, run_name: str) -> None:
        self._workspace = workspace
        self._run_name = run_name
        self._task_caches: dict[tuple[int, str], _TaskCache] = {}
        self._lock = threading.Lock()

    def load_curves(self) -> list[Curve]:
        database = open_existing_database(self._workspace)
        columns = (Task.id, Task.key, RunTask.label, Task.state, Task.done, Task.resumed_from)
        query = select(*columns).select_from(Run).join(RunTask).join(Task).order_by(RunTask.position)
        query = query.where(Run.name == self._run_name, Task.kind != TaskKind.TRANSLATE, Task.total > 1)
        curves: list[Curve] = []
        with self._lock:
            with database.begin_read() as session:
                rows = session.execute(query).all()
            for task_id, key, label, state, done, resumed_from in rows:
                cache = self._task_caches.get((task_id, key))
                # A resume deletes the points after the checkpoint, which invalidates the cache.
                if cache is None or cache.resumed_from != resumed_from:
                    cache = self._task_caches[task_id, key] = _TaskCache(resumed_from)
                if state == "running" or cache.last_status != (state, done):
                    cache.read_new_points(database, task_id, label)
                cache.last_status = (state, done)
                curves += (curve for _, curve in sorted(cache.downsampled_curves.items()))
        return curves


_get_run_cache = lru_cache(maxsize=16)(_RunCache)
