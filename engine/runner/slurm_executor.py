"""Running attempts as Slurm jobs. A job is identified by its name, which is recorded before it is submitted."""

import logging
import os
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from engine.files import write_atomic
from engine.runner.attempts import ExitResult, classify_exit_status, is_cancelled
from engine.runner.environment import build_attempt_variables, build_run_environment, write_job_file
from engine.runner.processes import spawn_engine
from engine.runner.slurm_commands import SlurmError, remove_enclosing_job_variables, run_slurm_command
from engine.runner.slurm_job import SlurmJobDirectory, SlurmJobSpec, SlurmJobTask
from engine.store.models import Attempt, Run
from engine.store.workspace import Workspace

_COMMAND_TIMEOUT_SECONDS = 20
_UNLISTED_STATE = "no longer listed"
_EXTERNAL_TERMINATION_STATES = {"CANCELLED", "PREEMPTED", "NODE_FAIL"}
_TERMINAL_STATES = {
    *_EXTERNAL_TERMINATION_STATES,
    *("BOOT_FAIL", "COMPLETED", "DEADLINE", "FAILED", "OUT_OF_MEMORY", "TIMEOUT"),
    _UNLISTED_STATE,
}
"""A job in any other state, or in an unknown state, may still be alive."""


class _JobStatus(NamedTuple):
    state: str
    slurm_id: str = ""
    reason: str = ""


class SlurmExecutor:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # Both are keyed by `Attempt.slurm_job`.
        self._specs: dict[str, SlurmJobSpec | None] = {}
        self._statuses: dict[str, _JobStatus] = {}
        self._command_error: str | None = None
        self._last_poll_time = 0.0
        self._backoff_deadline = 0.0

    def _get_job_directory(self, job_id: str) -> SlurmJobDirectory:
        return SlurmJobDirectory(self._workspace, job_id)

    def submit_job(
        self, run: Run, job_id: str, group: str, attempts: Sequence[Attempt], variables: Mapping[str, str]
    ) -> None:
        """Submit through a subprocess, whose lock tells any later controller that sbatch may still be running."""
        job_directory = self._get_job_directory(job_id)
        options = run.devices["slurm"][group]
        spec = SlurmJobSpec(
            flags=options["flags"],
            setup=options["setup"],
            environment=run.environment,
            poll_seconds=run.config["slurm"]["poll_seconds"],
            tasks=[
                SlurmJobTask(attempt.task.key, attempt.id, build_attempt_variables(self._workspace, attempt))
                for attempt in attempts
            ],
            gpu_count=options["gpus"],
        )
        job_directory.write_spec(spec)
        for attempt in attempts:
            write_job_file(self._workspace, run, attempt, on_gpu=bool(options["gpus"]))
            # NFS caches a failed lookup for up to a minute, which would hide all the events of a short job.
            # It revalidates an existing file at every open.
            self._workspace.get_task_directory(attempt.task.key).get_events_path(attempt.id).touch()
        lock_descriptor = job_directory.lock.acquire()
        assert lock_descriptor is not None, f"job id {job_id} is not unique"
        arguments = ["_submit", str(self._workspace.path), job_id]
        environment = _build_command_environment(spec, variables)
        log_path = self._workspace.get_task_directory(spec.tasks[0].key).log_path
        try:
            process = spawn_engine(arguments, lock_descriptor, log_path, environment, run.devices["python"])
            threading.Thread(target=process.wait, daemon=True).start()
        except OSError as error:
            write_atomic(job_directory.error_path, str(error).encode())
        finally:
            os.close(lock_descriptor)

    def track_jobs(self, attempts: Sequence[Attempt]) -> None:
        """Poll the jobs of `attempts` from now on, and delete the directories of all other jobs."""
        job_ids = {attempt.slurm_job for attempt in attempts if attempt.slurm_job}
        self._specs = {
            job_id: self._specs.get(job_id) or self._get_job_directory(job_id).read_spec() for job_id in job_ids
        }
        self._statuses = {job_id: status for job_id, status in self._statuses.items() if job_id in job_ids}
        for path in self._workspace.slurm_jobs_directory.glob("*"):
            if path.name not in job_ids:
                shutil.rmtree(path, ignore_errors=True)

    def poll_job_states(self) -> None:
        """Query squeue, at most every `slurm.poll_seconds`. sacct needs accounting, which a cluster may lack."""
        specs = {job_id: spec for job_id, spec in self._specs.items() if spec}
        for job_id in self._specs.keys() - specs.keys():  # never submitted
            self._statuses[job_id] = _JobStatus(_UNLISTED_STATE)
        if not specs or time.monotonic() - self._last_poll_time < min(spec.poll_seconds for spec in specs.values()):
            return
        # Jobs with different environments may be on different clusters.
        job_ids_by_environment = defaultdict(list)
        for job_id, spec in specs.items():
            if not self._get_job_directory(job_id).lock.is_held():
                job_ids_by_environment[tuple(spec.environment.items())].append(job_id)
        for job_ids in job_ids_by_environment.values():
            self._statuses |= self._query_statuses(job_ids, specs[job_ids[0]])
        self._last_poll_time = time.monotonic()

    def _query_statuses(self, job_ids: Sequence[str], spec: SlurmJobSpec) -> dict[str, _JobStatus]:
        """Return the status of each of `job_ids`, or an empty dictionary if squeue fails."""
        job_ids_by_name = {self._get_job_directory(job_id).job_name: job_id for job_id in job_ids}
        flags = ["--noheader", "--all", "--states=all", "--format=%j|%T|%i|%r", f"--name={','.join(job_ids_by_name)}"]
        output = self._run_command(["squeue", *flags], spec)
        if output is None:
            return {}
        statuses = dict.fromkeys(job_ids, _JobStatus(_UNLISTED_STATE))
        for line in output.splitlines():
            match line.split("|", 3):
                case [name, state, slurm_id, reason] if name in job_ids_by_name:
                    statuses[job_ids_by_name[name]] = _JobStatus(state, slurm_id, reason)
        return statuses

    def _run_command(self, arguments: list[str], spec: SlurmJobSpec) -> str | None:
        """Return the command's output, or None if it failed or was skipped."""
        start_time = time.monotonic()
        if start_time < self._backoff_deadline:
            return None
        try:
            output = run_slurm_command(arguments, _build_command_environment(spec), _COMMAND_TIMEOUT_SECONDS)
        except SlurmError as error:
            logging.warning("%s", error)
            self._command_error = str(error)
            # Back off for as long as the command took, so that hanging commands do not starve the controller.
            elapsed_seconds = time.monotonic() - start_time
            self._backoff_deadline = time.monotonic() + elapsed_seconds
            return None
        self._command_error = None
        return output

    def poll_attempt(self, session: Session, attempt: Attempt) -> ExitResult | None:
        """Return None while the worker is alive or may still start. Otherwise, also record its allocation."""
        if exit_result := self._classify_exit(session, attempt):
            self._record_allocation(attempt)
        return exit_result

    def _record_allocation(self, attempt: Attempt) -> None:
        """Make `ended_at - started_at` the worker's run time, without the time in the queue or without a controller."""
        job_directory = self._get_job_directory(attempt.slurm_job or "")
        elapsed_seconds = job_directory.read_elapsed_seconds(attempt.id)
        if elapsed_seconds is None:
            return
        attempt.started_at = time.time() - elapsed_seconds
        spec = job_directory.read_spec()
        gpu_count = spec.gpu_count if spec else 0
        attempt.gpu = ",".join(f"slurm-{attempt.id}-{index}" for index in range(gpu_count)) or None

    def _classify_exit(self, session: Session, attempt: Attempt) -> ExitResult | None:
        job_id = attempt.slurm_job or ""
        if attempt.exit_status is not None:
            return classify_exit_status(attempt.exit_status)
        if self._get_job_directory(job_id).lock.is_held():  # sbatch may still be running
            return None
        status = self._statuses.get(job_id)
        if status and status.state in _TERMINAL_STATES:
            return self._classify_job_end(session, attempt, status.state)
        if not self._is_cancelled_before_start(attempt):
            return None
        open_attempts = (sibling for sibling in _list_job_attempts(session, job_id) if sibling.ended_at is None)
        if all(self._is_cancelled_before_start(sibling) for sibling in open_attempts):
            self.kill_attempt(attempt)
        return ExitResult("stopped")

    def _is_cancelled_before_start(self, attempt: Attempt) -> bool:
        return not attempt.pid and is_cancelled(self._workspace, attempt)

    def _classify_job_end(self, session: Session, attempt: Attempt, state: str) -> ExitResult:
        """Classify `attempt`, whose job ended in `state` without reporting the worker's exit status."""
        job_id = attempt.slurm_job or ""
        if attempt.pid:
            return ExitResult("killed", f"its Slurm job ended before the worker reported a result ({state})")
        if any(sibling.pid or sibling.exit_status is not None for sibling in _list_job_attempts(session, job_id)):
            return ExitResult("stopped")  # the job ended during an earlier task
        if state in _EXTERNAL_TERMINATION_STATES:
            return ExitResult("killed", f"its Slurm job ended before the worker started ({state})")
        submission_error = self._get_job_directory(job_id).read_error()
        cause = submission_error or f"{state}. Check slurm.setup, and that the nodes can access the workspace"
        return ExitResult("retry", f"its Slurm job did not start the worker: {cause}")

    def kill_attempt(self, attempt: Attempt) -> None:
        """Cancel the job of `attempt`, including its other attempts."""
        job_directory = self._get_job_directory(attempt.slurm_job or "")
        if spec := job_directory.read_spec():
            self._run_command(["scancel", f"--name={job_directory.job_name}"], spec)

    def get_wait_reason(self, attempts: Sequence[Attempt]) -> str | None:
        """Return a message if the jobs of `attempts` cannot be queried, or are pending with no worker running."""
        job_ids = [attempt.slurm_job for attempt in attempts if attempt.slurm_job]
        if job_ids and self._command_error:
            return f"waiting: the states of the Slurm jobs are unknown, so none is resubmitted. {self._command_error}"
        if any(attempt.pid for attempt in attempts):
            return None
        for job_id in job_ids:
            status = self._statuses.get(job_id)
            if status and status.state == "PENDING":
                return f"waiting: Slurm job {status.slurm_id} is pending ({status.reason})"
        return None


def _list_job_attempts(session: Session, job_id: str) -> Sequence[Attempt]:
    return session.scalars(select(Attempt).where(Attempt.slurm_job == job_id)).all()


def _build_command_environment(spec: SlurmJobSpec, variables: Mapping[str, str] = os.environ) -> dict[str, str]:
    return remove_enclosing_job_variables(build_run_environment(spec.environment, variables))
