"""One Slurm job: its files, its submission through submitit, and the process that runs its workers in sequence."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from engine.files import hash_value, write_atomic, write_json
from engine.runner.processes import ATTEMPT_TAG_VARIABLE, exit_process, kill_tagged_processes, spawn_engine
from engine.store.events import ExitEvent
from engine.store.locks import Lock
from engine.store.workspace import Workspace

_HEARTBEAT_SECONDS = 30
_SPEC_FILE = "order.json"
_STORED_TASKS_KEY = "members"


class SlurmJobTask(NamedTuple):
    key: str
    attempt_id: int
    variables: dict[str, str]


@dataclass(frozen=True)
class SlurmJobSpec:
    flags: dict[str, str | bool]
    """The flags of sbatch."""
    setup: list[str]
    environment: dict[str, str]
    """The run's persistent environment."""
    poll_seconds: float
    tasks: list[SlurmJobTask]
    gpu_count: int = 0


@dataclass(frozen=True)
class SlurmJobDirectory:
    workspace: Workspace
    job_id: str
    """The value of `Attempt.slurm_job`. It is not Slurm's numeric id."""

    @property
    def job_name(self) -> str:
        """The name in squeue. It includes the workspace path's hash, so a copy never claims the original's jobs."""
        return f"macd-{self.job_id}-{hash_value(str(self.workspace.path))[:6]}"

    @property
    def path(self) -> Path:
        return self.workspace.slurm_jobs_directory / self.job_id

    @property
    def lock(self) -> Lock:
        """Held during submission."""
        return Lock(self.path / "lock")

    @property
    def error_path(self) -> Path:
        """Holds the error message if submission failed."""
        return self.path / "error.txt"

    def write_spec(self, spec: SlurmJobSpec) -> None:
        fields = asdict(spec)
        fields[_STORED_TASKS_KEY] = fields.pop("tasks")
        write_json(self.path / _SPEC_FILE, fields)

    def read_spec(self) -> SlurmJobSpec | None:
        """Return None if the job was recorded in the database but never submitted."""
        try:
            fields = json.loads((self.path / _SPEC_FILE).read_bytes())
        except FileNotFoundError:
            return None
        tasks = [SlurmJobTask(*values) for values in fields.pop(_STORED_TASKS_KEY)]
        return SlurmJobSpec(tasks=tasks, **fields)

    def write_elapsed_seconds(self, attempt_id: int, seconds: float) -> None:
        with suppress(OSError):  # an accounting failure must not end the job
            write_json(self.path / f"elapsed-{attempt_id}.json", seconds)

    def read_elapsed_seconds(self, attempt_id: int) -> float | None:
        """Return the run time of the worker of `attempt_id` as measured on its node, or None if it never started."""
        try:
            return float((self.path / f"elapsed-{attempt_id}.json").read_bytes())
        except (OSError, ValueError):
            return None

    def read_error(self) -> str | None:
        return self.error_path.read_text(encoding="utf-8") if self.error_path.exists() else None


def submit_job(workspace: Workspace, job_id: str) -> None:
    import submitit
    from submitit.core.utils import FailedJobError

    job_directory = SlurmJobDirectory(workspace, job_id)
    spec = job_directory.read_spec()
    if spec is None:
        return
    log_path = workspace.get_task_directory(spec.tasks[0].key).log_path
    # With exec and without srun, Slurm's signals are delivered directly to `run_job_tasks`.
    executor = submitit.SlurmExecutor(job_directory.path, python=f"exec {shlex.quote(sys.executable)} -P")
    executor.update_parameters(
        job_name=job_directory.job_name,
        setup=spec.setup,
        wckey=None,
        use_srun=False,
        stderr_to_stdout=True,
        additional_parameters=spec.flags | {"output": str(log_path), "chdir": str(workspace.path)},
    )
    try:
        job = executor.submit(run_job_tasks, job_directory, spec.tasks)
        print("submitted as Slurm job", job.job_id)
    except FailedJobError as error:
        print(error)
        write_atomic(job_directory.error_path, " ".join(str(error).split()).encode())


def _wait_for_worker(worker: subprocess.Popen[bytes], job_directory: SlurmJobDirectory, attempt_id: int) -> int:
    """Return the exit status. The elapsed time is also written periodically, since the job itself may be killed."""
    start_time = time.monotonic()
    job_directory.write_elapsed_seconds(attempt_id, 0)
    while worker.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            worker.wait(_HEARTBEAT_SECONDS)
        job_directory.write_elapsed_seconds(attempt_id, time.monotonic() - start_time)
    return worker.returncode


def run_job_tasks(job_directory: SlurmJobDirectory, tasks: list[SlurmJobTask]) -> None:
    """Run one worker for each of `tasks` on the compute node.

    It replaces submitit's signal handlers, which would requeue the job: the controller decides what is retried.
    """
    workspace = job_directory.workspace
    worker: subprocess.Popen[bytes] | None = None
    is_stopping = False

    def request_stop(*_: object) -> None:
        nonlocal is_stopping
        is_stopping = True
        if worker:
            worker.terminate()

    for signal_number in (signal.SIGTERM, signal.SIGUSR2):
        signal.signal(signal_number, request_stop)
    signal.signal(signal.SIGCONT, signal.SIG_DFL)
    for key, attempt_id, variables in tasks:
        task_directory = workspace.get_task_directory(key)
        lock_descriptor = None
        while not is_stopping and task_directory.get_job_path(attempt_id).exists():
            lock_descriptor = task_directory.lock.acquire()
            if lock_descriptor is not None:
                break
            time.sleep(1)  # the worker of a lost job may still be saving its last checkpoint
        if lock_descriptor is None:
            continue
        arguments = ["_worker", str(workspace.path), key, str(attempt_id)]
        worker = spawn_engine(arguments, lock_descriptor, task_directory.log_path, os.environ | variables)
        os.close(lock_descriptor)
        if is_stopping:
            worker.terminate()
        exit_status = _wait_for_worker(worker, job_directory, attempt_id)
        kill_tagged_processes(variables[ATTEMPT_TAG_VARIABLE])
        task_directory.append_event(attempt_id, ExitEvent(exit_status))
    exit_process(0)
