"""A grid with one chart for each BLEU direction and each loss objective, limited to as many as fit."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from rich.segment import Segment
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.strip import Strip
from textual.widget import Widget

from engine.api import TaskKind
from engine.api.results.curves import MAIN_METRIC, Curve, CurveType
from engine.api.runs.status import RunStatus
from macd_tui.model_styles import format_direction, format_task_name, get_model_color, get_model_marker
from macd_tui.text import format_synthetic_suffix
from macd_tui.widgets.plot import ChartSpec, Series, render_chart

_SMOOTHING_DECAYS = (0.0, 0.6, 0.9)
_MIN_CHART_WIDTH = 40
_MIN_CHART_HEIGHT = 8

CHART_BINDINGS: list[BindingType] = [
    Binding("b", "cycle_chart_option('direction_index')", "Direction", tooltip="Show the next BLEU direction"),
    Binding("o", "cycle_chart_option('objective_index')", "Objective", tooltip="Show the next loss objective"),
    Binding("m", "cycle_chart_option('smoothing_index')", "Smooth", tooltip="Smooth the curves: none, 0.6, 0.9"),
    Binding(
        "y", "cycle_chart_option('scale_index')", "Log axis", tooltip="Switch the loss between a linear and a log axis"
    ),
]


@dataclass(frozen=True)
class ChartOptions:
    """Each index counts key presses, and is used modulo the number of choices."""

    direction_index: int = 0
    objective_index: int = 0
    smoothing_index: int = 0
    scale_index: int = 0

    @property
    def smoothing(self) -> float:
        return _SMOOTHING_DECAYS[self.smoothing_index % len(_SMOOTHING_DECAYS)]

    @property
    def log_scale(self) -> bool:
        return self.scale_index % 2 == 1

    def cycle_option(self, field_name: str) -> ChartOptions:
        return replace(self, **{field_name: getattr(self, field_name) + 1})


def _group_by_curve_name(all_series: Iterable[Series]) -> list[list[Series]]:
    groups = defaultdict(list)
    for series in all_series:
        groups[series.curve.name].append(series)
    return list(groups.values())


def _format_smoothing_suffix(options: ChartOptions) -> str:
    return f" · ~{options.smoothing}" if options.smoothing else ""


def _build_loss_specs(all_series: Sequence[Series], options: ChartOptions) -> list[ChartSpec]:
    suffix = (" · log" if options.log_scale else "") + _format_smoothing_suffix(options)
    specs = []
    for group in _group_by_curve_name(series for series in all_series if series.is_loss):
        objective = group[0].curve.subject
        specs.append(ChartSpec(f"Loss: {objective}{suffix}", group, None, options.smoothing, options.log_scale))
    return specs or [ChartSpec("Loss")]


def _build_score_specs(
    all_series: Sequence[Series], options: ChartOptions, is_synthetic: bool, baseline_task_ids: Collection[str]
) -> list[ChartSpec]:
    suffix = format_synthetic_suffix(is_synthetic) + _format_smoothing_suffix(options)
    specs = []
    for group in _group_by_curve_name(series for series in all_series if not series.is_loss):
        curve = group[0].curve
        prefix = "Valid" if curve.type is CurveType.VALID else curve.type.capitalize()
        title = f"{prefix} {MAIN_METRIC.title} {format_direction(curve.subject)}{suffix}"
        candidates = [series for series in group if series.curve.task in baseline_task_ids]
        baseline = max(candidates, key=lambda series: series.curve.values[-1], default=None)
        specs.append(ChartSpec(title, group, baseline, options.smoothing))
    return specs or [ChartSpec(MAIN_METRIC.title)]


def _select_visible_specs(specs: Sequence[ChartSpec], first_index: int, max_count: int) -> list[ChartSpec]:
    """Return all `specs` if they fit, or else `max_count` of them from `first_index`, numbered in their titles."""
    if len(specs) <= max_count:
        return list(specs)
    indices = [(first_index + offset) % len(specs) for offset in range(max_count)]
    return [replace(specs[index], title=f"{specs[index].title} {index + 1}/{len(specs)}") for index in indices]


class ChartGrid(Widget):
    """Shows a row of score charts above a row of loss charts, or both in one row if two do not fit."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__(classes="box")
        self.border_title = "Curves"
        self._cached_lines: list[Text] = []
        self._options = ChartOptions()
        self._score_specs = [ChartSpec(MAIN_METRIC.title)]
        self._loss_specs = [ChartSpec("Loss")]

    def set_series(
        self,
        all_series: Sequence[Series],
        options: ChartOptions,
        is_synthetic: bool = False,
        baseline_task_ids: Collection[str] = (),
    ) -> None:
        """Plot `all_series`. The baseline of each score chart is the best of the tasks in `baseline_task_ids`."""
        score_specs = _build_score_specs(all_series, options, is_synthetic, baseline_task_ids)
        loss_specs = _build_loss_specs(all_series, options)
        if (score_specs, loss_specs, options) != (self._score_specs, self._loss_specs, self._options):
            self._score_specs = score_specs
            self._loss_specs = loss_specs
            self._options = options
            self._invalidate_lines()

    def set_run_curves(self, run: RunStatus, curves: Sequence[Curve], options: ChartOptions) -> None:
        """Plot the `curves` of all models of `run`, with its best finished agent as the baseline."""
        all_series = [
            Series(curve, format_task_name(curve.task), get_model_color(curve.task), get_model_marker(curve.task))
            for curve in curves
        ]
        finished_agent_ids = {task.id for task in run.tasks if task.kind is TaskKind.AGENT and task.state == "done"}
        self.set_series(all_series, options, run.synthetic, finished_agent_ids)

    def on_resize(self) -> None:
        self._invalidate_lines()

    def _invalidate_lines(self) -> None:
        self._cached_lines = []
        self.refresh()

    def _render_grid(self) -> list[Text]:
        width, height = self.size
        has_two_rows = height >= 2 * _MIN_CHART_HEIGHT
        column_count = width // _MIN_CHART_WIDTH
        max_count = max(1, column_count if has_two_rows else column_count // 2)
        score_specs = _select_visible_specs(self._score_specs, self._options.direction_index, max_count)
        loss_specs = _select_visible_specs(self._loss_specs, self._options.objective_index, max_count)
        rows = [score_specs, loss_specs] if has_two_rows else [score_specs + loss_specs]
        chart_height = max(1, (height + 1) // len(rows) - 1)
        lines: list[Text] = []
        for row in rows:
            charts = [render_chart(spec, width // len(row), chart_height) for spec in row]
            lines += [Text().join(parts) for parts in zip(*charts, strict=True)]
            lines.append(Text())
        return lines

    def render_line(self, y: int) -> Strip:
        if not self._cached_lines:
            self._cached_lines = self._render_grid()
        segments = self._cached_lines[y].render(self.app.console) if y < len(self._cached_lines) else ()
        strip = Strip(Segment.apply_style(segments, self.rich_style))
        return strip.extend_cell_length(self.size.width, self.rich_style)
