"""Line plots as inline SVG, which keeps an HTML report self-contained."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_WIDTH = 480
_HEIGHT = 260
_MARGIN = 44
_LEGEND_WIDTH = 200
_LEGEND_ROW_HEIGHT = 16
_MAX_POINTS = 400
_TICK_COUNT = 4
# Okabe and Ito's palette, which colour-blind readers can distinguish.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASH_PATTERNS = ("none", "6 3", "2 3")


@dataclass(frozen=True)
class Plot:
    title: str
    lines: dict[str, tuple[Sequence[int], Sequence[float]]]
    """The steps and the values of each line, by legend label."""


def render_svg(plot: Plot) -> Iterator[str]:
    max_step = max(steps[-1] for steps, _ in plot.lines.values()) or 1
    max_value = max(max(values) for _, values in plot.lines.values()) or 1

    def scale_x(step: float) -> float:
        return round(_MARGIN + (_WIDTH - _MARGIN) * step / max_step, 1)

    def scale_y(value: float) -> float:
        return round(10 + (_HEIGHT - _MARGIN) * (1 - value / max_value), 1)

    left, bottom = scale_x(0), scale_y(0)
    height = max(_HEIGHT, _LEGEND_ROW_HEIGHT * len(plot.lines) + 20)
    yield f"<figure><figcaption>{html.escape(plot.title)}</figcaption>"
    yield f'<svg role="img" width="{_WIDTH + _LEGEND_WIDTH}" height="{height}" font-size="11">'
    for tick in range(_TICK_COUNT + 1):
        value = tick / _TICK_COUNT * max_value
        step = tick / _TICK_COUNT * max_step
        yield f'<path d="M{left} {scale_y(value)}H{_WIDTH}" stroke="#ddd"/>'
        yield f'<text x="{left - 6}" y="{scale_y(value) + 4}" text-anchor="end">{value:.3g}</text>'
        yield f'<text x="{scale_x(step)}" y="{bottom + 16}" text-anchor="middle">{step:,.0f}</text>'
    yield f'<text x="{scale_x(max_step / 2)}" y="{bottom + 30}" text-anchor="middle">step</text>'
    for line_index, (label, (steps, values)) in enumerate(plot.lines.items()):
        style = _get_line_style(line_index)
        stride = len(steps) // _MAX_POINTS + 1
        point_indices = [*range(0, len(steps), stride), -1]
        points = " ".join(f"{scale_x(steps[index])},{scale_y(values[index])}" for index in point_indices)
        legend_y = 14 + _LEGEND_ROW_HEIGHT * line_index
        yield f'<polyline points="{points}" {style}/>'
        yield f'<path d="M{_WIDTH + 12} {legend_y}h18" {style}/>'
        yield f'<text x="{_WIDTH + 36}" y="{legend_y + 4}">{html.escape(label)}</text>'
    yield "</svg></figure>"


def _get_line_style(line_index: int) -> str:
    cycle, colour_index = divmod(line_index, len(_COLOURS))
    dash_pattern = _DASH_PATTERNS[cycle % len(_DASH_PATTERNS)]
    return f'fill="none" stroke="{_COLOURS[colour_index]}" stroke-width="1.5" stroke-dasharray="{dash_pattern}"'
