"""The Results tab: the tables of `engine report`."""

from functools import partial

from textual.app import ComposeResult

from engine.api import TaskLabel
from engine.api.results.report import build_report, build_report_tables
from engine.api.runs.status import RunStatus
from macd_tui.screens.run.panes.base import Pane, RunContext
from macd_tui.threads import run_in_thread
from macd_tui.widgets.tables import render_tables
from macd_tui.widgets.text_view import TextView


class ResultsPane(Pane):
    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._report_view = TextView("Results")
        self._reported_task_ids: list[TaskLabel] | None = None

    def compose(self) -> ComposeResult:
        yield self._report_view

    async def apply_status(self, run: RunStatus) -> None:
        finished_task_ids = [task.id for task in run.tasks if task.state == "done"]
        if finished_task_ids == self._reported_task_ids:
            return
        tables = await run_in_thread(lambda: build_report_tables(build_report(self.workspace, self.run_name)))
        self._reported_task_ids = finished_task_ids
        self._report_view.border_title = "Results" if len(finished_task_ids) == len(run.tasks) else "Results so far"
        self._report_view.set_renderer(partial(render_tables, tables))
