"""Reading the last lines of log files."""

import os
from pathlib import Path

from engine.store.workspace import Workspace

_ASSUMED_BYTES_PER_LINE = 400
_MIN_READ_BYTES = 2**16


def read_task_log(workspace: Workspace, key: str, line_count: int) -> list[str]:
    return _read_tail(workspace.get_task_directory(key).log_path, line_count)


def read_controller_log(workspace: Workspace, line_count: int) -> list[str]:
    return _read_tail(workspace.controller_log_path, line_count)


def _read_tail(path: Path, line_count: int) -> list[str]:
    read_size = max(line_count * _ASSUMED_BYTES_PER_LINE, _MIN_READ_BYTES)
    try:
        with path.open("rb") as file:
            file_size = file.seek(0, os.SEEK_END)
            offset = file.seek(max(0, file_size - read_size))
            lines = file.read().decode(errors="replace").rstrip("\n").split("\n")
    except FileNotFoundError:
        return []
    if offset and len(lines) > 1:
        del lines[0]  # probably truncated
    # Keep only the text after the last carriage return, which is the final state of a progress bar.
    return [line.rstrip("\r").rpartition("\r")[2] for line in lines[-line_count:] if line]
