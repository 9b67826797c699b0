"""Training curves, and the sample translations that are logged with them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict, cast

from sqlalchemy import select

from engine.analysis.metrics import MAIN_METRIC, CurveType
from engine.api.run_queries import get_run_tasks, load_run, open_existing_database
from engine.plan.labels import TRAINING_KINDS, TaskLabel
from engine.store.models import Metric
from engine.store.workspace import Workspace

__all__ = ["MAIN_METRIC", "Curve", "CurveType", "TranslationSample", "load_curves", "load_translation_samples"]


@dataclass(frozen=True)
class Curve:
    task: TaskLabel
    name: str
    """The stored name, from `CurveType.format_name`."""
    steps: Sequence[int]
    values: Sequence[float]

    @property
    def type(self) -> CurveType:
        return CurveType(self.name.partition("/")[0])

    @property
    def subject(self) -> str:
        """The objective of a loss, or the direction of a score."""
        return self.name.partition("/")[2]


class TranslationSample(TypedDict):
    source: str
    output: str
    reference: str | None


def load_curves(workspace: Workspace, name: str) -> list[Curve]:
    """Return every point of the run's curves. `metric_cache` is the reader for polling."""
    curves = []
    for run_task in get_run_tasks(load_run(workspace, name), *TRAINING_KINDS):
        query = select(Metric.name, Metric.step, Metric.value).where(Metric.task_id == run_task.task_id)
        with open_existing_database(workspace).begin_read() as session:
            rows = session.execute(query.order_by(Metric.step)).all()
        steps = defaultdict(list)
        values = defaultdict(list)
        for curve_name, step, value in rows:
            steps[curve_name].append(step)
            values[curve_name].append(value)
        for curve_name in sorted(steps):
            curves.append(Curve(run_task.label, curve_name, steps[curve_name], values[curve_name]))
    return curves


def load_translation_samples(workspace: Workspace, name: str) -> dict[TaskLabel, dict[str, list[TranslationSample]]]:
    """Return the latest samples by task label, then by direction."""
    return {
        run_task.label: cast(dict[str, list[TranslationSample]], run_task.task.samples)
        for run_task in load_run(workspace, name).run_tasks
        if run_task.task.samples
    }
