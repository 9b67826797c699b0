"""Size limits for log files, so that no program's output can fill the disk."""

import os
from contextlib import suppress
from io import BufferedReader
from pathlib import Path

MAX_LOG_BYTES = 2**21
_RETAINED_LOG_BYTES = 2**18
_STREAM_HEAD_BYTES = 2**18
_STREAM_TAIL_BYTES = 2**16


def truncate_log(path: Path) -> None:
    """If `path` exceeds `MAX_LOG_BYTES`, keep only its tail. It is rewritten in place, as writers hold it open."""
    with suppress(OSError), path.open("r+b", buffering=0) as file:
        if (size := file.seek(0, os.SEEK_END)) > MAX_LOG_BYTES:
            file.seek(size - _RETAINED_LOG_BYTES)
            content = b"[earlier output omitted]\n" + file.read(_RETAINED_LOG_BYTES).split(b"\n", 1)[-1]
            file.seek(0)
            file.write(content)
            file.truncate()


def forward_to_stderr(stream: BufferedReader | None) -> None:
    """Drain `stream`. Its head is copied to stderr as it arrives, its tail at EOF, and the middle is dropped."""
    if stream is None:
        return
    byte_count, tail = 0, b""
    with stream:
        while chunk := stream.read1():
            head = chunk[: max(0, _STREAM_HEAD_BYTES - byte_count)]
            byte_count += len(chunk)
            _write_to_stderr(head)
            tail = (tail + chunk[len(head) :])[-_STREAM_TAIL_BYTES:]
    if (omitted_count := byte_count - _STREAM_HEAD_BYTES - len(tail)) > 0:
        _write_to_stderr(f"\n[{omitted_count:,} bytes omitted]\n".encode())
    _write_to_stderr(tail)


def _write_to_stderr(content: bytes) -> None:
    with suppress(OSError):  # on a full disk the stream must still be drained, or its writer would block
        while content:
            content = content[os.write(2, content) :]
