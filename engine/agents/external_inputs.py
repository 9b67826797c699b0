"""Tracking the files outside the workspace that an agent depends on, so that stale results are never reused."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol

from engine.config.model_settings import AgentSettings
from engine.errors import UserError
from engine.files import expand_home, hash_file
from engine.plan.task_settings import ExternalInputs
from engine.store.artifacts import Artifact
from engine.store.digests import find_changed_file
from engine.store.workspace import Workspace

if TYPE_CHECKING:
    from engine.store.models import Run


@dataclass(frozen=True)
class AgentContext:
    name: str
    languages: list[str]
    config_directory: Path
    workspace: Workspace
    compute_key: Callable[[ExternalInputs], str]
    """Returns the key that the agent's task has with the given inputs."""


@dataclass(frozen=True)
class ResumedAgent:
    inputs: ExternalInputs
    """As of when the run was last queued."""
    artifact: Artifact
    is_finished: bool
    """Whether `artifact` is complete and intact."""
    is_pending: bool
    """Whether an unfinished task trains or runs the agent."""
    stored_run: "Run"
    """With the directory and environment of when it was last queued."""
    runs_locally: bool


class InputTracker(Protocol):
    """Constructed from the agent's settings and an `AgentContext`."""

    def describe_inputs(self) -> ExternalInputs:
        """Return a description that changes whenever the agent does. The agent's task key hashes it."""

    def refresh_inputs(self, resumed: ResumedAgent) -> tuple[ExternalInputs, list[str]]:
        """Return the current description, and the names of any changed inputs, which invalidate the agent's work."""


@dataclass(frozen=True)
class _FileTracker:
    """Tracks `Prerequisites.files`, which only the training task reads."""

    settings: AgentSettings
    context: AgentContext

    def describe_inputs(self) -> ExternalInputs:
        return hash_input_files(
            self.context.name, self.context.config_directory, self.settings.get_prerequisites().files
        )

    def refresh_inputs(self, resumed: ResumedAgent) -> tuple[ExternalInputs, list[str]]:
        if resumed.is_finished:
            return resumed.inputs, []
        inputs = self.describe_inputs()
        return inputs, [path for path, digest in inputs["files"].items() if digest != resumed.inputs["files"][path]]


def create_input_tracker(settings: AgentSettings, context: AgentContext) -> InputTracker | None:
    if settings.input_tracker:
        tracker: InputTracker = resolve_name(settings.input_tracker)(settings, context)
        return tracker
    return _FileTracker(settings, context) if settings.get_prerequisites().files else None


def hash_input_files(model_name: str, directory: Path, paths: Iterable[str]) -> ExternalInputs:
    try:
        return {"files": {path: hash_file(directory / expand_home(path)) for path in paths}}
    except OSError as error:
        raise UserError(f"{model_name}: cannot read {error.filename}: {error.strerror}") from error


def find_changed_input(workspace: Workspace, directory: Path, inputs: ExternalInputs, start_time: float) -> str | None:
    """Return a path of `hash_input_files` that differs from its digest, or was modified after `start_time`.

    A task key holds the digests from when the run was queued, which may be long before the task reads the files.
    """
    digests = {path: str(digest) for path, digest in inputs["files"].items()}
    return find_changed_file(workspace, directory, digests, start_time)
