"""Detection of a full disk, and the reserve file that is deleted to recover from one."""

import errno
import os
import tempfile

from engine.files import write_atomic
from engine.store.workspace import Workspace

_RESERVE_BYTES = 2**21
_MIN_FREE_BYTES = 2**19


def is_disk_full(workspace: Workspace) -> bool:
    """Test by allocating, because the filesystem's count of free blocks ignores quotas."""
    try:
        with tempfile.TemporaryFile(dir=workspace.path, prefix=".macd-") as file:
            os.posix_fallocate(file.fileno(), 0, _MIN_FREE_BYTES)
    except OSError as error:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return False


def create_reserve(workspace: Workspace) -> None:
    if not workspace.reserve_path.exists():
        write_atomic(workspace.reserve_path, os.urandom(_RESERVE_BYTES))  # zeros could be compressed away
