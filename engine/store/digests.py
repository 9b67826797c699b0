"""Content hashes of files outside the workspace, cached by the file's inode, size and timestamps."""

import hashlib
import stat
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from engine.files import expand_home, hash_file, hash_value, write_atomic
from engine.store.workspace import Workspace

_PERSISTENT_CACHE_MIN_BYTES = 2**24
_TIMESTAMP_RESOLUTION_SECONDS = 2
_EMPTY_DIGEST = hashlib.sha256().hexdigest()


def compute_digest(workspace: Workspace, path: Path) -> str | None:
    """Return the SHA-256 of `path`, or None unless it is a regular file with content.

    Empty files count as missing: they are locks and markers, never a model.
    """
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode) or not status.st_size:
            return None
        if time.time() - status.st_ctime < _TIMESTAMP_RESOLUTION_SECONDS:
            return hash_file(path)  # a second write within the same clock tick would leave the timestamps unchanged
        # Unlike mtime, ctime cannot be set back by `cp -p` or `touch`.
        timestamps = status.st_mtime_ns, status.st_ctime_ns
        return _compute_cached_digest(workspace, path, status.st_ino, status.st_size, timestamps)
    except (FileNotFoundError, NotADirectoryError):
        return None


@lru_cache(maxsize=2**16)
def _compute_cached_digest(workspace: Workspace, path: Path, inode: int, size: int, timestamps: tuple[int, int]) -> str:
    if size < _PERSISTENT_CACHE_MIN_BYTES or not workspace.path.is_dir():
        return hash_file(path)
    cache_entry = workspace.digest_cache_directory / hash_value([str(path), inode, size, timestamps])
    with suppress(OSError, ValueError):
        if len(digest := cache_entry.read_text(encoding="ascii")) == len(cache_entry.name):
            return digest
    digest = hash_file(path)
    with suppress(OSError):  # the workspace may be read-only or full
        write_atomic(cache_entry, digest.encode())
    return digest


def was_modified_since(path: Path, start_time: float) -> bool:
    """Whether the inode of `path` changed after `start_time`, even if its content was then restored."""
    try:
        status = path.stat()
    except OSError:
        return False
    # Package installers hard-link their cached files into each new environment, which also updates ctime.
    change_time = status.st_mtime if status.st_nlink > 1 else status.st_ctime
    return start_time <= change_time <= time.time() + _TIMESTAMP_RESOLUTION_SECONDS


def find_changed_file(
    workspace: Workspace, directory: Path, digests: Mapping[str, str], start_time: float
) -> str | None:
    """Return a name in `digests` whose file in `directory` differs, or was modified after `start_time`."""
    for name, expected in digests.items():
        path = directory / expand_home(name)
        if (compute_digest(workspace, path) or _EMPTY_DIGEST) != expected or was_modified_since(path, start_time):
            return name
    return None
