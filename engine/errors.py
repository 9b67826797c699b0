"""Errors that are shown to the user as a message, without a traceback."""

from pathlib import Path


class UserError(Exception):
    """Invalid input or settings. The message names the cause and the fix."""


class TaskError(Exception):
    """A task cannot finish. If `retry` is true, another attempt may succeed."""

    def __init__(self, message: str, *, retry: bool = False) -> None:
        super().__init__(message)
        self.retry = retry


class CorruptArtifactError(TaskError):
    """The stored file `path` is missing or does not match its manifest."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is missing, corrupt or out of date. `engine resume` redoes only that part")


class StopRequested(BaseException):
    """Raised in a worker that was asked to stop, after any checkpoint has been saved."""
