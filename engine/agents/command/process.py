"""Running a `command` agent's program once, and validating its output."""

import os
import shlex
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from engine.agents.command.fingerprint import expand_placeholders
from engine.errors import TaskError, UserError
from engine.log_files import forward_to_stderr
from engine.text.reading import read_stream

_BUSY_TIMEOUT_FACTOR = 12
"""A program that uses the CPU but writes nothing may run this many times `timeout_seconds`."""
_MAX_OUTPUT_RATIO = 100
_OUTPUT_ALLOWANCE_BYTES = 2**20
_BUSY_CPU_SECONDS = 0.2
_POLL_SECONDS = 0.25
_STDERR_DRAIN_SECONDS = 1


@dataclass
class CommandTranslator:
    name: str
    command: list[str]
    working_directory: Path
    timeout_seconds: float
    discards_stderr: bool = False

    def translate(
        self, lines: Sequence[str], source: str, target: str, beam: int, prefix: Sequence[str] = ()
    ) -> list[str]:
        """`prefix` is a wrapper command that executes the program."""
        arguments = expand_placeholders(self.command, self.name, source, target)
        label = f"agent {self.name} (`{shlex.join(arguments)[:200]}`)"
        # Files rather than pipes: a program that reads or writes in any order cannot deadlock.
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout:
            input_size = stdin.write("".join(f"{line}\n" for line in lines).encode())
            stdin.seek(0)
            stderr = subprocess.DEVNULL if self.discards_stderr else subprocess.PIPE
            try:
                process = psutil.Popen(
                    [*prefix, *arguments], stdin=stdin, stdout=stdout, stderr=stderr, cwd=self.working_directory
                )
            except OSError as error:
                raise TaskError(f"{label} cannot start: {error}") from error
            stderr_reader = threading.Thread(target=forward_to_stderr, args=[process.stderr], daemon=True)
            try:
                stderr_reader.start()
                status = self._wait_for_exit(process, stdout, input_size, label)
            finally:
                _kill_process_tree(process)
            stderr_reader.join(_STDERR_DRAIN_SECONDS)  # a daemon that the program started may keep the pipe open
            if status:
                cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
                raise TaskError(f"{label} {cause}", retry=True)
            stdout.seek(0)
            try:
                outputs = list(read_stream(stdout, f"the output of {label}"))
            except UserError as error:
                raise TaskError(str(error)) from error
        if len(outputs) != len(lines):
            message = f"{label} wrote {len(outputs)} lines for {len(lines)} lines of input"
            if any(len(line.splitlines()) > 1 for line in lines):
                message += ". Some hold a character such as U+2028 or a carriage return; only a line feed ends a line"
            raise TaskError(message, retry=True)
        return outputs

    def _wait_for_exit(self, process: psutil.Popen, stdout: IO[bytes], input_size: int, label: str) -> int:
        """Return the exit status. Raise TaskError if the program hangs, or writes far more than `input_size` bytes."""
        output_size = 0
        cpu_seconds = 0.0
        # Time is counted in polls, because a clock keeps running while a job is suspended.
        seconds_without_output = seconds_without_activity = 0.0
        while True:
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                return int(process.wait(_POLL_SECONDS) or 0)
            seconds_without_output += _POLL_SECONDS
            seconds_without_activity += _POLL_SECONDS
            current_output_size = os.fstat(stdout.fileno()).st_size
            if current_output_size > output_size:
                output_size = current_output_size
                seconds_without_output = seconds_without_activity = 0.0
            current_cpu_seconds = _measure_cpu_seconds(process)
            if abs(current_cpu_seconds - cpu_seconds) > _BUSY_CPU_SECONDS:
                cpu_seconds = current_cpu_seconds
                seconds_without_activity = 0.0
            if output_size > _MAX_OUTPUT_RATIO * input_size + _OUTPUT_ALLOWANCE_BYTES:
                raise TaskError(f"{label} keeps writing: over {_MAX_OUTPUT_RATIO} times the size of its input")
            if (
                seconds_without_activity > self.timeout_seconds
                or seconds_without_output > _BUSY_TIMEOUT_FACTOR * self.timeout_seconds
            ):
                raise TaskError(
                    f"{label} hung: no output for {seconds_without_output:.0f} s. "
                    "If it is only slow, raise timeout_seconds"
                )


def _list_process_tree(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return []


def _measure_cpu_seconds(process: psutil.Process) -> float:
    total = 0.0
    for descendant in _list_process_tree(process):
        with suppress(psutil.Error):
            total += sum(descendant.cpu_times()[:4])
    return total


def _kill_process_tree(process: psutil.Popen) -> None:
    if process.poll() is None:
        for descendant in _list_process_tree(process):
            with suppress(psutil.Error):
                descendant.kill()
        process.wait()
