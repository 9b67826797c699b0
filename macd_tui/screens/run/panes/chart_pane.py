"""The base class of the tabs that contain charts."""

import time
from typing import ClassVar

from textual import work
from textual.binding import BindingType

from engine.api.results.curves import Curve
from engine.api.results.metric_cache import load_cached_curves
from engine.api.runs.status import RunStatus
from macd_tui.screens.run.panes.base import Pane, RunContext
from macd_tui.threads import USER_FACING_ERRORS, run_in_thread
from macd_tui.widgets.charts import CHART_BINDINGS, ChartGrid

_RELOAD_INTERVAL_SECONDS = 6.0
"""This is longer than the poll interval, because charts are the most expensive widgets to render."""


class ChartPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = CHART_BINDINGS

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self.charts = ChartGrid()
        self._run: RunStatus | None = None
        self._curves: list[Curve] = []
        self._is_loading_curves = False
        self._last_load_time = 0.0

    def reload_curves_if_stale(self, run: RunStatus) -> bool:
        """Start to reload the curves if the state of `run` changed or they have expired. Return whether it started."""
        has_state_changed = self._run is None or self._run.state != run.state
        is_expired = time.monotonic() - self._last_load_time > _RELOAD_INTERVAL_SECONDS
        if self._is_loading_curves or not (has_state_changed or is_expired):
            return False
        self._is_loading_curves = True
        self._load_curves(run)
        return True

    @work(group="curves")
    async def _load_curves(self, run: RunStatus) -> None:
        try:
            self._curves = await run_in_thread(lambda: load_cached_curves(self.workspace, self.run_name))
            self._run = run
            self._update_charts()
        except USER_FACING_ERRORS as error:
            self.post_message(self.UpdateFailed(error))
        self._is_loading_curves = False
        self._last_load_time = time.monotonic()

    def on_show(self) -> None:
        self._update_charts()

    def action_cycle_chart_option(self, option: str) -> None:
        self.context.chart_options = self.context.chart_options.cycle_option(option)
        self._update_charts()

    def _update_charts(self) -> None:
        if self._run:
            self.charts.set_run_curves(self._run, self._curves, self.context.chart_options)
