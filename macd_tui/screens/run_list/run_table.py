"""The table of runs."""

import time
from typing import NamedTuple

from rich.text import Text

from engine.api import format_duration
from engine.api.runs.status import RunSummary
from macd_tui.text import format_progress, format_synthetic_suffix, render_literal
from macd_tui.text_layout import join_columns
from macd_tui.theme import MUTED, get_state_color, render_bar, render_state
from macd_tui.widgets.virtual_list import VirtualList

_COLUMN_TITLES = ("", "run", "state", "", "", "left", "best BLEU", "experiment", "took", "started")
_MIN_WIDTH_FOR_ALL_COLUMNS = 130
_MIN_WIDTH_FOR_WIDE_SEPARATOR = 140


class RunRow(NamedTuple):
    run: RunSummary
    is_marked: bool


def format_experiment(run: RunSummary) -> str:
    description = f"{'-'.join(run.languages)} n={run.n} k={run.k}"
    return description if run.method == "macd" else f"{description} {run.method}"


def _compute_column_widths(width: int) -> list[int]:
    if width < _MIN_WIDTH_FOR_ALL_COLUMNS:
        return [1, max(8, width - 62), 13, 0, -4, 8, 16, 13, 0, 0]
    fixed_width = 111 if width < _MIN_WIDTH_FOR_WIDE_SEPARATOR else 120
    return [1, min(44, width - fixed_width), 13, 14, -4, -8, 16, 22, -8, 16]


def _get_separator(width: int) -> str:
    return " " if width < _MIN_WIDTH_FOR_WIDE_SEPARATOR else "  "


class RunTable(VirtualList[RunRow]):
    HEADER_HEIGHT = 1

    def render_header(self, width: int) -> Text:
        return join_columns(_COLUMN_TITLES, _compute_column_widths(width), _get_separator(width))

    def render_item(self, item: RunRow, width: int) -> Text:
        run = item.run
        widths = _compute_column_widths(width)
        score = Text()
        if run.best_bleu is not None:
            score = Text.assemble((f"{run.best_bleu:4.1f}", "bold"), (format_synthetic_suffix(run.synthetic), MUTED))
        cells: list[Text | str] = [
            Text("●" if item.is_marked else "", "yellow"),
            render_literal(run.name, "bold"),
            render_state(run.state, with_name=True),
            render_bar(run.progress, widths[3], get_state_color(run.state)),
            format_progress(run.progress),
            f"~{format_duration(run.seconds_left)}" if run.seconds_left else "",
            score,
            format_experiment(run),
            Text(format_duration(run.wall_seconds), MUTED),
            Text(time.strftime("%Y-%m-%d %H:%M", time.localtime(run.created_at)), MUTED),
        ]
        return join_columns(cells, widths, _get_separator(width))
