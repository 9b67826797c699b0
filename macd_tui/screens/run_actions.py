"""The operations on a run that both the run list and the run screen offer."""

from collections.abc import Callable
from typing import ClassVar

from textual.binding import Binding, BindingType

from engine.api import Workspace
from engine.api.runs.status import RunStatus, RunSummary
from macd_tui.screens.base import PollingScreen
from macd_tui.text import format_size
from macd_tui.threads import USER_FACING_ERRORS, run_in_thread

_ALLOWED_STATES_BY_OPERATION = {
    "stop": ("queued", "running"),
    "resume": ("stopped", "interrupted"),
    "retry": ("failed",),
    "repair": ("done",),
    "delete": ("stopped", "interrupted", "failed", "done"),
    "clone": ("queued", "running", "stopped", "interrupted", "failed", "done"),
}


def start_demo(workspace: Workspace) -> str:
    """Start the demo run in `workspace` and return its name."""
    from engine.api.runs import experiments, launch

    return launch.start_run(workspace, experiments.Experiment.load_demo())


class RunActionsScreen(PollingScreen):
    """A screen whose key bindings operate on `selected_run`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "run('stop')", "Stop", tooltip="Stop the run at a checkpoint"),
        Binding("r", "run('resume')", "Resume", tooltip="Carry on from the last checkpoint"),
        Binding("r", "run('retry')", "Retry", tooltip="Try the failed tasks again, keeping all finished work"),
        Binding("r", "run('repair')", "Repair", show=False, tooltip="Check the run's files, and redo damaged ones"),
        Binding("c", "run('clone')", "Clone", show=False, tooltip="Set up a new run from this one's settings"),
        Binding("d", "run('delete')", "Delete", show=False, tooltip="Delete the run, after asking"),
    ]

    @property
    def selected_run(self) -> RunStatus | RunSummary | None:
        raise NotImplementedError

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action != "run":
            return True
        allowed_states = _ALLOWED_STATES_BY_OPERATION[str(parameters[0])]
        return self.selected_run is not None and self.selected_run.state in allowed_states

    def action_run(self, operation: str) -> None:
        if self.selected_run is None:
            return
        run_name = self.selected_run.name
        if operation == "stop":
            self.modify_workspace(lambda: self._stop_run(run_name))
        elif operation == "clone":
            self.run_worker(self._clone_run(run_name))
        elif operation == "delete":
            self._confirm_deletion(run_name)
        else:
            self.modify_workspace(lambda: self._resume_run(run_name))

    def modify_workspace(self, operation: Callable[[], str], on_success: Callable[[str], object] | None = None) -> None:
        """Run `operation` in the background, to completion even if this screen closes.

        Its result is passed to `on_success`, or by default shown as a notification.
        """
        handle_result = on_success or self.notify_info

        async def run_operation() -> None:
            try:
                handle_result(await run_in_thread(operation, outlives_app=True))
            except USER_FACING_ERRORS as error:
                self.notify_error(error)
            self.request_poll()

        self.app.run_worker(run_operation())

    def handle_run_deleted(self, message: str) -> None:
        self.notify_info(message)

    def _stop_run(self, run_name: str) -> str:
        from engine.api.runs import lifecycle

        lifecycle.request_stop(self.workspace, run_name)
        return f"{run_name} stops at its next checkpoint."

    def _resume_run(self, run_name: str) -> str:
        from engine.api.runs import launch

        notices: list[str] = []
        is_queued = launch.resume_run(self.workspace, run_name, notify=notices.append)
        return " ".join([f"{run_name} carries on.", *notices]) if is_queued else f"{run_name} is done, and undamaged."

    async def _clone_run(self, run_name: str) -> None:
        from engine.api.form.config_editor import ConfigEditor
        from macd_tui.screens.new_run.screen import NewRunScreen

        try:
            editor = await run_in_thread(lambda: ConfigEditor.from_run(self.workspace, run_name))
        except USER_FACING_ERRORS as error:
            self.notify_error(error)
        else:
            self.app.push_screen(NewRunScreen(self.workspace, editor))

    def _confirm_deletion(self, run_name: str) -> None:
        from engine.api.runs import lifecycle
        from macd_tui.widgets.dialogs import ConfirmDialog

        def delete_run() -> str:
            freed_bytes = lifecycle.delete_run(self.workspace, run_name)
            return f"{run_name} is deleted, freeing {format_size(freed_bytes)}."

        def handle_answer(is_confirmed: bool | None) -> None:
            if is_confirmed:
                self.modify_workspace(delete_run, self.handle_run_deleted)

        question = f"Delete {run_name}? Its models and corpus go too, except those that another run uses."
        self.app.push_screen(ConfirmDialog(question, "Delete"), handle_answer)
