"""The comparison screen: the overlaid curves of several runs, their scores, and the settings that differ."""

import string
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from engine.api import TaskKind, Workspace
from engine.api.results.compare import build_comparison_tables, compare_runs
from engine.api.results.curves import Curve
from engine.api.results.metric_cache import load_cached_curves
from engine.api.runs.status import FINAL_STATES
from macd_tui.model_styles import format_model_name
from macd_tui.screens.base import PollingScreen
from macd_tui.text import render_literal
from macd_tui.theme import RUN_COLORS
from macd_tui.threads import run_in_thread
from macd_tui.widgets.bars import KeyBar, StatusLine
from macd_tui.widgets.charts import CHART_BINDINGS, ChartGrid, ChartOptions
from macd_tui.widgets.plot import Series
from macd_tui.widgets.tables import render_tables
from macd_tui.widgets.text_view import TextView

_RUN_MARKERS = "123456789" + string.ascii_lowercase


def _get_model_group(curve: Curve) -> str:
    """Name the models that are overlaid together: one agent, or the students of both directions."""
    name = format_model_name(curve.task)
    return name if curve.task.kind is TaskKind.AGENT else f"{name}s"


class CompareScreen(PollingScreen):
    BUSY_POLL_SECONDS = IDLE_POLL_SECONDS = 5.0
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "next_model", "Model", tooltip="Overlay the next model: the students, or an agent"),
        *CHART_BINDINGS,
        Binding("escape", "app.pop_screen", "Runs", tooltip="Go back to the list of runs"),
    ]

    def __init__(self, workspace: Workspace, run_names: Sequence[str]) -> None:
        super().__init__(workspace)
        self._charts = ChartGrid()
        self._tables_view = TextView("Scores and settings")
        self._run_names = run_names
        self._run_colors = dict(zip(run_names, cycle(RUN_COLORS)))
        self._run_markers = dict(zip(run_names, cycle(_RUN_MARKERS)))
        self._curves_by_run: dict[str, list[Curve]] = {}
        self._chart_options = ChartOptions()
        self._model_group_index = 0
        self._is_synthetic = False
        self._has_active_run = True

    def compose(self) -> ComposeResult:
        legend = [
            render_literal(f"{self._run_markers[name]} {name}", color) for name, color in self._run_colors.items()
        ]
        yield StatusLine(Text("  ").join([Text("Compare", "bold"), *legend]), classes="title")
        yield from (self._charts, self._tables_view, KeyBar())

    async def poll_workspace(self) -> bool:
        if self._has_active_run:
            comparison = await run_in_thread(lambda: compare_runs(self.workspace, self._run_names))
            self._tables_view.set_renderer(partial(render_tables, build_comparison_tables(comparison)))
            self._is_synthetic = any(run["synthetic"] for run in comparison["runs"])
            self._curves_by_run = await run_in_thread(self._load_curves)
            self._has_active_run = any(run["state"] not in FINAL_STATES for run in comparison["runs"])
            self._update_charts()
        return self._has_active_run

    def _load_curves(self) -> dict[str, list[Curve]]:
        return {name: load_cached_curves(self.workspace, name) for name in self._run_names}

    def action_cycle_chart_option(self, option: str) -> None:
        self._chart_options = self._chart_options.cycle_option(option)
        self._update_charts()

    def action_next_model(self) -> None:
        self._model_group_index += 1
        self._update_charts()

    def _list_model_groups(self) -> list[str]:
        """Sort the groups by the number of runs that have them, with the students first among ties."""
        run_counts: Counter[str] = Counter()
        for curves in self._curves_by_run.values():
            run_counts.update({_get_model_group(curve) for curve in curves})
        return sorted(run_counts, key=lambda group: (-run_counts[group], group != "students", group))

    def _update_charts(self) -> None:
        groups = self._list_model_groups()
        if not groups:
            return
        group = groups[self._model_group_index % len(groups)]
        all_series = [
            Series(curve, name, self._run_colors[name], self._run_markers[name])
            for name, curves in self._curves_by_run.items()
            for curve in curves
            if _get_model_group(curve) == group
        ]
        self._charts.border_title = f"Curves of {group}"
        self._charts.set_series(all_series, self._chart_options, self._is_synthetic)
