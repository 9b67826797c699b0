"""Base classes of the full-size screens."""

import asyncio
from contextlib import suppress
from typing import Protocol, cast

from textual.screen import Screen

from engine.api import Workspace, escape_control_characters
from macd_tui.threads import USER_FACING_ERRORS


class Navigator(Protocol):
    """The interface of the application, which screens cannot import without a cycle."""

    def open_run(self, run_name: str) -> None: ...


class WorkspaceScreen(Screen[None]):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace

    @property
    def navigator(self) -> Navigator:
        return cast(Navigator, self.app)

    def notify_info(self, message: str) -> None:
        self.app.notify(escape_control_characters(message), markup=False, timeout=3)

    def notify_error(self, error: Exception | str) -> None:
        message = "\n".join(map(escape_control_characters, str(error).split("\n")))
        self.app.notify(message, title="Error", severity="error", markup=False, timeout=10)


class PollingScreen(WorkspaceScreen):
    """A screen that polls the workspace while it is active, or covered only by a dialog."""

    BUSY_POLL_SECONDS = 1.0
    IDLE_POLL_SECONDS = 3.0

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._poll_requested = asyncio.Event()
        self._last_error_message = ""

    async def poll_workspace(self) -> bool:
        """Read the workspace and update the screen. Return True to poll again after `BUSY_POLL_SECONDS`."""
        raise NotImplementedError

    def notify_error_once(self, error: Exception) -> None:
        """Report `error` unless the previous call reported the same message, as happens when every poll fails."""
        if str(error) != self._last_error_message:
            self._last_error_message = str(error)
            self.notify_error(error)

    def request_poll(self) -> None:
        self._poll_requested.set()

    def on_mount(self) -> None:
        self.run_worker(self._run_poll_loop(), group="poll")

    def on_screen_resume(self) -> None:
        self.request_poll()

    async def _run_poll_loop(self) -> None:
        while True:
            self._poll_requested.clear()
            is_busy = False
            if self.is_active or (self.is_current and self.app.screen.is_modal):
                try:
                    is_busy = await self.poll_workspace()
                except USER_FACING_ERRORS as error:
                    self.notify_error_once(error)
            with suppress(TimeoutError):
                async with asyncio.timeout(self.BUSY_POLL_SECONDS if is_busy else self.IDLE_POLL_SECONDS):
                    await self._poll_requested.wait()
