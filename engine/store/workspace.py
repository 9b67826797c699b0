"""The directory layout of a workspace. No stored file contains the workspace's path, so it can be moved."""

import os
from dataclasses import dataclass
from pathlib import Path

from engine.files import expand_home
from engine.plan.task import KEY_PATTERN
from engine.store.artifacts import Artifact
from engine.store.events import WorkerEvent, serialize_event
from engine.store.locks import Lock


@dataclass(frozen=True)
class TaskDirectory:
    """The working files of one task. Its results are in the `Artifact` with the same key."""

    path: Path

    @property
    def lock(self) -> Lock:
        return Lock(self.path / "lock")

    @property
    def log_path(self) -> Path:
        return self.path / "log.txt"

    @property
    def scratch_directory(self) -> Path:
        """Holds checkpoints and other files that are deleted once the task is done."""
        return self.path / "scratch"

    def get_job_path(self, attempt_id: int) -> Path:
        return self.path / f"job-{attempt_id}.json"

    def get_events_path(self, attempt_id: int) -> Path:
        return self.path / f"events-{attempt_id}.jsonl"

    def append_event(self, attempt_id: int, event: WorkerEvent) -> None:
        with self.get_events_path(attempt_id).open("ab") as file:
            file.write(serialize_event(event) + b"\n")


@dataclass(frozen=True)
class Workspace:
    path: Path

    @classmethod
    def locate(cls, path: Path | None = None) -> "Workspace":
        return cls(expand_home(path or os.environ.get("MACD_WORKSPACE") or "macd-runs").resolve())

    @property
    def database_path(self) -> Path:
        return self.path / "macd.db"

    @property
    def controller_lock(self) -> Lock:
        return Lock(self.path / "controller.lock")

    @property
    def controller_log_path(self) -> Path:
        return self.path / "controller.log"

    @property
    def reserve_path(self) -> Path:
        """A file that is deleted on a full disk, since even deleting a run needs space for the database journal."""
        return self.path / ".macd-reserve"

    @property
    def controller_address_path(self) -> Path:
        return self.path / ".macd-controller"

    @property
    def protected_keys_path(self) -> Path:
        """Lists the keys that garbage collection must skip, because the database lost runs that may need them."""
        return self.path / ".macd-protected"

    @property
    def digest_cache_directory(self) -> Path:
        return self.path / ".macd-digests"

    @property
    def slurm_jobs_directory(self) -> Path:
        return self.path / ".macd-slurm"

    def get_artifact(self, key: str) -> Artifact:
        return Artifact(self.path / "artifacts" / key)

    def get_task_directory(self, key: str) -> TaskDirectory:
        return TaskDirectory(self.path / "tasks" / key)

    def list_keyed_directories(self) -> list[Path]:
        """List the artifact and task directories. Entries whose name is not a key belong to the user."""
        directories = (*self.path.glob("artifacts/*"), *self.path.glob("tasks/*"))
        return [directory for directory in directories if KEY_PATTERN.fullmatch(directory.name)]
