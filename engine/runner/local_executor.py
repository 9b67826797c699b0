"""Running attempts as subprocesses of the controller."""

import os
import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from engine.runner.attempts import ExitResult, classify_exit_status
from engine.runner.environment import build_attempt_variables, build_run_environment, write_job_file
from engine.runner.processes import get_attempt_tag, kill_tagged_processes, spawn_engine
from engine.store.locks import write_holder_pid
from engine.store.models import Attempt, Run
from engine.store.workspace import Workspace


class LocalExecutor:
    def __init__(self, workspace: Workspace, on_exit: Callable[[], None]) -> None:
        """`on_exit` is called on another thread whenever a worker exits."""
        self._workspace = workspace
        self._on_exit = on_exit
        # Both are keyed by attempt id.
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._spawn_failures: dict[int, ExitResult] = {}

    def start_worker(self, run: Run, attempt: Attempt, lock_descriptor: int, variables: Mapping[str, str]) -> None:
        """The worker inherits `lock_descriptor`, which holds the task's lock and is closed in this process."""
        environment = (
            build_run_environment(run.environment, variables)
            | build_attempt_variables(self._workspace, attempt)
            | {"CUDA_VISIBLE_DEVICES": attempt.gpu or ""}
        )
        arguments = ["_worker", str(self._workspace.path), attempt.task.key, str(attempt.id)]
        log_path = self._workspace.get_task_directory(attempt.task.key).log_path
        try:
            write_job_file(self._workspace, run, attempt, on_gpu=bool(attempt.gpu))
            try:
                process = spawn_engine(arguments, lock_descriptor, log_path, environment, run.devices["python"])
            except OSError as error:  # this run's interpreter may have been deleted, which must not fail other runs
                self._spawn_failures[attempt.id] = ExitResult("retry", f"the worker cannot start: {error}")
                return
            write_holder_pid(lock_descriptor, process.pid)
        finally:
            os.close(lock_descriptor)
        if run.devices["affinity"]:
            with suppress(OSError):
                os.sched_setaffinity(process.pid, run.devices["affinity"])
        self._processes[attempt.id] = process
        threading.Thread(target=self._wait_for_exit, args=[process], daemon=True).start()

    def _wait_for_exit(self, process: subprocess.Popen[bytes]) -> None:
        process.wait()
        self._on_exit()

    def poll_attempt(self, attempt: Attempt) -> ExitResult | None:
        """Return None while the worker is alive. Otherwise, kill its remaining descendants and classify its exit."""
        if attempt.id in self._spawn_failures:
            return self._spawn_failures.pop(attempt.id)
        if process := self._processes.get(attempt.id):
            if process.returncode is None:
                return None
            del self._processes[attempt.id]
        elif self._workspace.get_task_directory(attempt.task.key).lock.is_held():
            return None  # a worker of an earlier controller
        self.kill_attempt(attempt)
        return classify_exit_status(process.returncode if process else None)

    def kill_attempt(self, attempt: Attempt) -> None:
        kill_tagged_processes(get_attempt_tag(self._workspace, attempt.token))
