"""Runs file and database access outside the UI thread."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future

from engine.api import TaskError, UserError

USER_FACING_ERRORS = (UserError, TaskError, OSError)
"""The exceptions that the engine raises with a message for the user."""


async def run_in_thread[T](function: Callable[[], T], *, outlives_app: bool = False) -> T:
    """Call `function` in a daemon thread, so that a slow read does not delay exit as `asyncio.to_thread` would.

    Set `outlives_app` if `function` modifies the workspace: the process then waits for it before exiting.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=resolve_future, daemon=not outlives_app).start()
    return await asyncio.wrap_future(future)
