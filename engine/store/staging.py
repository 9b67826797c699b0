"""Temporary directories on the workspace's filesystem, so that moving files in or out is a rename."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from engine.store.locks import Lock
from engine.store.workspace import Workspace

_STALE_AGE_SECONDS = 60


@contextmanager
def create_staging_directory(workspace: Workspace) -> Iterator[Path]:
    """Yield a directory that is deleted on exit. Stale directories of crashed processes are deleted first."""
    parent = workspace.path / ".macd-staging"
    parent.mkdir(parents=True, exist_ok=True)
    for sibling in parent.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - sibling.stat().st_mtime > _STALE_AGE_SECONDS and not Lock(sibling / "lock").is_held():
                shutil.rmtree(sibling, ignore_errors=True)
    directory = Path(tempfile.mkdtemp(dir=parent))
    lock_descriptor = Lock(directory / "lock").acquire()
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        if lock_descriptor is not None:
            os.close(lock_descriptor)
