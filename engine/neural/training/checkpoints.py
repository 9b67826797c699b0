"""Checkpoint storage. The two newest checkpoints are retained, each named by its step and content hash."""

import logging
from pathlib import Path
from typing import Any

import torch

from engine.files import PARTIAL_SUFFIX, fsync_path, hash_file, open_atomic

_MAX_CHECKPOINTS = 2


def load_checkpoint(path: Path) -> dict[str, Any]:
    state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    return state


class CheckpointStore:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def _list_newest_first(self) -> list[Path]:
        return sorted(self.directory.glob("step-*.pt"), reverse=True)

    def save_state(self, step: int, state: dict[str, Any]) -> None:
        temporary_path = self.directory / "newest.pt"
        with open_atomic(temporary_path) as file:
            try:
                torch.save(state, file)
            except RuntimeError as error:
                # torch wraps the OSError of a failed write, such as a full disk, in a RuntimeError.
                raise error.__context__ or error from None
        self.register_file(step, temporary_path)

    def register_file(self, step: int, source_path: Path) -> Path:
        """Rename the complete file `source_path` to the checkpoint of `step`, and delete the oldest checkpoints."""
        path = source_path.replace(self.directory / f"step-{step:09d}-{hash_file(source_path)}.pt")
        fsync_path(self.directory)
        for old_path in self._list_newest_first()[_MAX_CHECKPOINTS:]:
            old_path.unlink()
        return path

    def find_latest_valid(self) -> Path | None:
        """Return the newest checkpoint that matches its hash. Delete newer corrupt ones, and partial files."""
        for partial_path in self.directory.glob(f".*{PARTIAL_SUFFIX}"):
            partial_path.unlink()
        for path in self._list_newest_first():
            if path.stem.endswith(hash_file(path)):
                return path
            logging.warning("checkpoint %s failed hash verification; falling back to the previous one", path.name)
            path.unlink()
        return None
