"""File locks, which are released when their holder exits and can be inherited by a child process."""

import fcntl
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        raise OSError(f"cannot lock a file ({error.strerror}); keep the workspace on a filesystem with flock") from None
    return True


@dataclass(frozen=True)
class Lock:
    path: Path

    def acquire(self) -> int | None:
        """Return a descriptor that holds the lock until its last duplicate closes, or None if the lock is held."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)
        while not _try_lock(descriptor, fcntl.LOCK_EX):
            if self.is_held():
                os.close(descriptor)
                return None
            time.sleep(0.001)  # another process held a shared lock briefly, in `is_held`
        os.ftruncate(descriptor, 0)
        return descriptor

    def is_held(self) -> bool:
        try:
            with self.path.open("rb") as file:
                return not _try_lock(file.fileno(), fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def read_holder_pid(self) -> int | None:
        """Return the holder's PID, or None if the lock is free or the PID has not been written yet."""
        text = self.path.read_text().strip() if self.is_held() else ""
        return int(text) if text else None


def write_holder_pid(descriptor: int, pid: int) -> None:
    with suppress(OSError):  # the PID is only informational, and the disk may be full
        os.pwrite(descriptor, f"{pid:<20}".encode(), 0)
