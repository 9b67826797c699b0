"""Renders one line chart, with its title, legend and axes, as lines of text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

from rich.text import Text

from engine.api.results.curves import Curve, CurveType
from engine.api.results.metric_cache import downsample_curve
from macd_tui.text import render_literal
from macd_tui.text_layout import fit_to_width
from macd_tui.theme import FAINT, MUTED
from macd_tui.widgets.braille import BrailleCanvas

_MIN_LOG_SCALE_VALUE = 0.01
_Y_LABEL_WIDTH = 5
_MIN_X_TICK_DISTANCE = 9
_Y_TICK_MULTIPLIERS = (1, 2, 2.5, 4, 5, 10, 20, 25, 40, 50, 100)


@dataclass(frozen=True)
class Series:
    curve: Curve
    label: str
    color: str
    marker: str
    """The character at the end of the line, which identifies the series without color."""

    @property
    def is_loss(self) -> bool:
        return self.curve.type is CurveType.LOSS

    @property
    def is_indexed_by_round(self) -> bool:
        """Whether the steps are the rounds 1, 2, ... of a phrase-based agent, which are stretched over the x axis."""
        return not self.is_loss and self.curve.steps[-1] == len(self.curve.steps)


@dataclass(frozen=True)
class ChartSpec:
    title: str
    series: Sequence[Series] = ()
    baseline: Series | None = None
    """The series whose last value is drawn as a dashed horizontal line."""
    smoothing: float = 0.0
    log_scale: bool = False


class _YAxis(NamedTuple):
    span: float
    minimum: float
    rows_per_tick: int


def smooth_values(values: Sequence[float], decay: float) -> list[float]:
    """Return the bias-corrected exponential moving average of `values`."""
    weighted_sum = total_weight = 0.0
    smoothed = []
    for value in values:
        weighted_sum = decay * weighted_sum + value
        total_weight = decay * total_weight + 1
        smoothed.append(weighted_sum / total_weight)
    return smoothed


def render_chart(spec: ChartSpec, width: int, height: int) -> list[Text]:
    """Render `spec` as exactly `height` lines of `width` cells."""
    lines = [Text.assemble(" ", render_literal(spec.title, "bold"))]
    if not spec.series:
        lines.append(Text(" No points yet.", MUTED))
    else:
        legend = _render_legend(spec, is_compact=False)
        if legend.cell_len > width - 2:
            legend = _render_legend(spec, is_compact=True)
        lines.append(Text.assemble(" ", legend))
        if height > 4 and width > _Y_LABEL_WIDTH + 10:
            lines += _render_plot_area(spec, BrailleCanvas(width - _Y_LABEL_WIDTH - 2, height - 3))
    blank_lines = [Text(" " * width)] * (height - len(lines))
    return [fit_to_width(line, width) for line in lines[:height]] + blank_lines


def _format_number(value: float) -> str:
    if value >= 1e6:
        return f"{round(value / 1e6, 3):.3g}M"
    if value >= 1e3:
        return f"{round(value / 1e3, 3):.3g}k"
    return f"{round(value, 3):.3g}"


def _render_legend(spec: ChartSpec, is_compact: bool) -> Text:
    entries = []
    for series in spec.series:
        if is_compact:
            label = series.marker
        else:
            label = f"{series.label} by round" if series.is_indexed_by_round else series.label
        entries.append(render_literal(f"{label} {_format_number(series.curve.values[-1])}", series.color))
    if spec.baseline:
        entries.append(Text(f"╌ to beat: {spec.baseline.marker}", MUTED))
    return Text("  ").join(entries)


def _render_x_axis(max_step: int, width: int) -> Text:
    intervals = (digit * 10**exponent for exponent in count() for digit in (1, 2, 5))
    tick_interval = next(interval for interval in intervals if interval * width >= _MIN_X_TICK_DISTANCE * max_step)
    axis = Text("└", FAINT)
    for step in range(tick_interval, max_step + 1, tick_interval):
        label = f" {_format_number(step)} "
        tick_column = 1 + round(step / max_step * (width - 1))
        label_column = min(tick_column - len(label) // 2, width + 1 - len(label))
        axis.append("─" * (label_column - len(axis))).append(label, MUTED)
    return axis.append("─" * (width + 1 - len(axis)))


def _fit_linear_axis(low: float, high: float, row_count: int) -> _YAxis:
    """Return the axis with the smallest span that covers `low` to `high` and has a round value at every tick."""
    value_per_row = max(high - low, abs(high) / 20) / row_count
    magnitude = 10.0 ** math.floor(math.log10(value_per_row or 1))
    candidates = []
    for rows_per_tick in range(min(2, row_count), min(5, row_count) + 1):
        for multiplier in _Y_TICK_MULTIPLIERS:
            minimum = math.floor(low / (multiplier * magnitude)) * multiplier * magnitude
            span = multiplier * magnitude * row_count / rows_per_tick
            if minimum + span >= high:
                candidates.append(_YAxis(span, minimum, rows_per_tick))
    return min(candidates, default=_YAxis(high - low, low, row_count))


def _render_plot_area(spec: ChartSpec, canvas: BrailleCanvas) -> list[Text]:
    def apply_scale(value: float) -> float:
        return math.log10(max(value, _MIN_LOG_SCALE_VALUE)) if spec.log_scale else value

    curves = []
    for series in spec.series:
        smoothed = replace(series.curve, values=smooth_values(series.curve.values, spec.smoothing))
        curves.append(downsample_curve(smoothed, 2 * canvas.width))
    baseline_values = [spec.baseline.curve.values[-1]] if spec.baseline else []
    values = [value for curve in curves for value in curve.values] + baseline_values
    low, high = apply_scale(min(values)), apply_scale(max(values))
    max_step = max(1, *(curve.steps[-1] for curve in curves))
    last_row = canvas.height - 1
    y_axis = (
        _YAxis(high - low or 1.0, low, min(3, last_row)) if spec.log_scale else _fit_linear_axis(low, high, last_row)
    )

    def normalize_value(value: float) -> float:
        return (apply_scale(value) - y_axis.minimum) / y_axis.span

    for series, curve in zip(spec.series, curves, strict=True):
        x_range = curve.steps[-1] if series.is_indexed_by_round else max_step
        points = [(x / x_range, normalize_value(y)) for x, y in zip(curve.steps, curve.values, strict=True)]
        canvas.draw_line(points, series.color)
        canvas.draw_marker(points[-1], series.marker, f"bold {series.color}")
    for value in baseline_values:
        canvas.draw_dashed_line(normalize_value(value), MUTED)

    lines = []
    for row in range(canvas.height):
        label = ""
        if (last_row - row) % y_axis.rows_per_tick == 0:
            tick_value = y_axis.minimum + y_axis.span * (1 - row / last_row)
            label = _format_number(10**tick_value if spec.log_scale else tick_value)
        tick = "┤" if label else "│"
        lines.append(Text.assemble((label.rjust(_Y_LABEL_WIDTH), MUTED), (tick, FAINT), *canvas.render_row(row)))
    return [*lines, Text.assemble(" " * _Y_LABEL_WIDTH, _render_x_axis(max_step, canvas.width))]
