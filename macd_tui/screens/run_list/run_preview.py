"""The tasks and curves of the run under the cursor."""

import asyncio
from contextlib import suppress

from textual import work
from textual.containers import Horizontal

from engine.api import Workspace
from engine.api.results.metric_cache import load_cached_curves
from engine.api.runs.status import RunSummary, get_run_status
from macd_tui.text import render_literal
from macd_tui.threads import USER_FACING_ERRORS, run_in_thread
from macd_tui.widgets.charts import ChartGrid, ChartOptions
from macd_tui.widgets.task_list import TaskList, is_model_task

_DEBOUNCE_SECONDS = 0.15
_REFRESH_INTERVAL_SECONDS = 4.0


class RunPreview(Horizontal, can_focus_children=False):
    def __init__(self, workspace: Workspace) -> None:
        self._task_list = TaskList(classes="box")
        self._charts = ChartGrid()
        super().__init__(self._task_list, self._charts)
        self._workspace = workspace
        self._summary: RunSummary | None = None

    def set_run(self, summary: RunSummary) -> None:
        is_different_run = self._summary is None or self._summary.created_at != summary.created_at
        self._summary = summary
        if is_different_run:
            self._poll_run(summary.name)

    @work(exclusive=True)
    async def _poll_run(self, run_name: str) -> None:
        await asyncio.sleep(_DEBOUNCE_SECONDS)
        self._task_list.border_title = render_literal(run_name)
        self._charts.set_series([], ChartOptions())
        displayed_summary = None
        while True:
            if self._summary != displayed_summary:
                displayed_summary = self._summary
                with suppress(*USER_FACING_ERRORS):  # The run list's poll reports the same errors.
                    await self._load_run(run_name)
            await asyncio.sleep(_REFRESH_INTERVAL_SECONDS)

    async def _load_run(self, run_name: str) -> None:
        run = await run_in_thread(lambda: get_run_status(self._workspace, run_name))
        self._task_list.set_items([task for task in run.tasks if is_model_task(task) or task.state != "done"])
        self._task_list.invalidate_rows()
        curves = await run_in_thread(lambda: load_cached_curves(self._workspace, run_name))
        self._charts.set_run_curves(run, curves, ChartOptions())
