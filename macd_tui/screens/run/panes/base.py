"""The base class of the run screen's tabs."""

from dataclasses import dataclass, field

from textual import work
from textual.containers import Container
from textual.message import Message

from engine.api import Workspace
from engine.api.runs.status import RunStatus
from macd_tui.threads import USER_FACING_ERRORS
from macd_tui.widgets.charts import ChartOptions


@dataclass
class RunContext:
    """The state that all panes of one run screen have in common."""

    workspace: Workspace
    run_name: str
    chart_options: ChartOptions = field(default_factory=ChartOptions)


class Pane(Container):
    """Subclasses implement `apply_status`."""

    @dataclass
    class TabRequested(Message):
        """Asks the screen to show the tab `title` and select `task_id` in it."""

        title: str
        task_id: str

    @dataclass
    class UpdateFailed(Message):
        error: Exception

    def __init__(self, context: RunContext) -> None:
        super().__init__()
        self.context = context
        self.workspace = context.workspace
        self.run_name = context.run_name
        self._pending_status: RunStatus | None = None
        self._is_updating = False

    async def apply_status(self, run: RunStatus) -> None:
        """Update the widgets from `run`. This is called after each poll while the pane is visible."""
        raise NotImplementedError

    def select_task(self, task_id: str) -> None:
        """Select `task_id`, in response to another pane's `TabRequested`."""

    def schedule_update(self, run: RunStatus) -> None:
        """Apply `run` in a worker. If an update is in progress, only the latest status is applied after it."""
        self._pending_status = run
        if not self._is_updating:
            self._is_updating = True
            self._apply_pending_statuses()

    @work(group="status")
    async def _apply_pending_statuses(self) -> None:
        while run := self._pending_status:
            self._pending_status = None
            try:
                await self.apply_status(run)
            except USER_FACING_ERRORS as error:
                self.post_message(self.UpdateFailed(error))
        self._is_updating = False
