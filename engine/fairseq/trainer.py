"""Running fairseq-train as a subprocess, one step at a time."""

import json
import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import psutil

from engine.errors import TaskError
from engine.fairseq.installation import LAUNCHER_COMMAND
from engine.fairseq.launcher import STEPWISE_TRAIN_COMMAND

_USAGE_ERROR_STATUS = 2


@dataclass(frozen=True)
class StepReport:
    step: int
    nll_loss: float
    """In nats per target token."""
    sentence_count: int
    token_count: int


class FairseqTrainer:
    """The subprocess works only during `train_step` and `save_checkpoint`, and exits with this process."""

    def __init__(self, arguments: Sequence[str], threads: int) -> None:
        logging_variables = {"LOGLEVEL": "WARNING", "PYTHONWARNINGS": "ignore"}
        self._process = subprocess.Popen(
            [*LAUNCHER_COMMAND, STEPWISE_TRAIN_COMMAND, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | logging_variables | {"OMP_NUM_THREADS": str(threads)},
        )
        self._has_started = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            data_loader_workers = psutil.Process(self._process.pid).children() if self._process.poll() is None else []
            self._process.kill()
            for worker in data_loader_workers:
                with suppress(psutil.NoSuchProcess):
                    worker.kill()

    def _send_request(self, checkpoint_path: str | None) -> None:
        """Request a checkpoint at `checkpoint_path`, or the next step if that is None."""
        assert self._process.stdin
        with suppress(BrokenPipeError):  # the missing reply reports it
            self._process.stdin.write(json.dumps(checkpoint_path).encode() + b"\n")

    def _read_reply(self) -> dict[str, Any]:
        assert self._process.stdout
        if line := self._process.stdout.readline():
            return dict(json.loads(line))
        status = self._process.wait()
        if status == _USAGE_ERROR_STATUS:
            raise TaskError("fairseq-train refused its flags; see the task's log, and check student.arguments")
        raise TaskError(f"fairseq-train ended early, with status {status}; its error is in the task's log", retry=True)

    def train_step(self) -> StepReport:
        if self._has_started:  # the subprocess runs its first step without a request
            self._send_request(None)
        self._has_started = True
        return StepReport(**self._read_reply())

    def save_checkpoint(self, path: Path) -> None:
        self._send_request(str(path))
        self._read_reply()
