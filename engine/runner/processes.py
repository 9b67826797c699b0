"""Starting detached processes, and killing them by a tag in their environment, since a PID can be reused."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from engine.store.workspace import Workspace

ATTEMPT_TAG_VARIABLE = "MACD_ATTEMPT"


def spawn_engine(
    arguments: Sequence[str],
    lock_descriptor: int,
    log_path: Path,
    environment: Mapping[str, str] | None = None,
    python: str = sys.executable,
) -> subprocess.Popen[bytes]:
    """Start `python -m engine` with `arguments` in a new session. The process inherits `lock_descriptor`."""
    with log_path.open("ab") as log_file:
        return subprocess.Popen(
            # -P keeps a user's `engine` directory from shadowing this package.
            [python, "-P", "-m", "engine", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            env=environment,
            pass_fds=[lock_descriptor],
            start_new_session=True,
        )


def exit_process(status: int) -> NoReturn:
    """Exit without interpreter finalization, which is slow with torch and would delay the next task."""
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


def get_attempt_tag(workspace: Workspace, token: str) -> str:
    """The tag includes the path of `workspace`, so that a copy never claims the original's workers."""
    return f"{token} {workspace.path}"


def kill_tagged_processes(tag: str) -> None:
    """Kill every process with `tag` except the caller: an attempt's worker and its descendants, even if detached."""
    import psutil  # imported lazily to keep worker start-up fast

    handled_pids = {os.getpid()}
    while True:  # repeat, since a process may have forked during the scan
        previous_count = len(handled_pids)
        for pid in set(psutil.pids()) - handled_pids:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.environ().get(ATTEMPT_TAG_VARIABLE) == tag:
                    handled_pids.add(pid)
                    process.kill()
        if len(handled_pids) == previous_count:
            return
