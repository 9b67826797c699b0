"""The single process that schedules a workspace. Its state is in the database, so it can be killed at any time."""

import logging
import math
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from engine.log_files import truncate_log
from engine.plan.labels import TaskKind
from engine.runner.attempts import ExitResult, cancel_attempt, close_attempt, create_attempt, record_events
from engine.runner.environment_channel import EnvironmentReceiver, send_environment
from engine.runner.local_executor import LocalExecutor
from engine.runner.processes import spawn_engine
from engine.runner.scheduling import ResourcePool, bundle_slurm_tasks, find_obsolete_attempts, update_run_state
from engine.runner.slurm_executor import SlurmExecutor
from engine.store.database import Database
from engine.store.locks import write_holder_pid
from engine.store.models import ACTIVE_STATES, Attempt, Run
from engine.store.workspace import Workspace

_TICK_SECONDS = 0.5
_RESCHEDULE_SECONDS = 5
"""The scheduling interval while no run or attempt changes. Another program may have released a GPU."""
_CHECKPOINT_TIMEOUT_SECONDS = 120
"""How long a cancelled training worker or Slurm job may take to stop."""
_EXIT_TIMEOUT_SECONDS = 5
"""The same for other workers, which have no checkpoint to save and may be blocked in native code."""


@dataclass
class ControlTransaction:
    session: Session
    queued_run: Run | None = None
    """The run whose workers receive this process's environment."""


@contextmanager
def begin_control_transaction(database: Database) -> Iterator[ControlTransaction]:
    """Begin a write transaction, and start a controller to act on its changes if none is running.

    The controller lock is acquired and released only inside write transactions, so a run cannot be queued while
    the previous controller is exiting.
    """
    workspace = database.workspace
    lock_descriptor = None
    try:
        with database.begin_write() as session:
            lock_descriptor = workspace.controller_lock.acquire()
            if lock_descriptor is not None:
                session.execute(update(Run).where(Run.state.in_(ACTIVE_STATES)).values(state="interrupted"))
            transaction = ControlTransaction(session)
            yield transaction
            session.flush()
            if lock_descriptor is not None:
                _spawn_controller(workspace, lock_descriptor)
                os.close(lock_descriptor)
                lock_descriptor = None
            # Send before the commit, so that the controller never sees a queued run without its environment.
            if transaction.queued_run:
                send_environment(workspace, transaction.queued_run.id)
    finally:
        if lock_descriptor is not None:
            os.close(lock_descriptor)


def _spawn_controller(workspace: Workspace, lock_descriptor: int) -> None:
    workspace.controller_address_path.unlink(missing_ok=True)
    arguments = ["_controller", str(workspace.path), str(lock_descriptor)]
    process = spawn_engine(arguments, lock_descriptor, workspace.controller_log_path)
    write_holder_pid(lock_descriptor, process.pid)
    threading.Thread(target=process.wait, daemon=True).start()  # reaps the process


class Controller:
    def __init__(self, workspace: Workspace, lock_descriptor: int) -> None:
        self._workspace = workspace
        self._lock_descriptor = lock_descriptor
        self._wakeup_queue: SimpleQueue[None] = SimpleQueue()
        self._local_executor = LocalExecutor(workspace, on_exit=partial(self._wakeup_queue.put, None))
        self._slurm_executor = SlurmExecutor(workspace)
        self._environment_receiver = EnvironmentReceiver(workspace)
        self._kill_deadlines: dict[int, float] = {}
        """By attempt id, the monotonic time at which a cancelled worker is killed."""
        self._is_terminating = False
        self._is_finished = False
        self._last_tick_time = self._last_schedule_time = time.monotonic()
        self._last_snapshot: object = None
        """The states of the runs and attempts at the last scheduling pass."""
        self._post_commit_actions: list[Callable[[], object]] = []

    def run(self) -> None:
        """Schedule until no run is active and no worker is alive, or the database is removed."""
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
        write_holder_pid(self._lock_descriptor, os.getpid())
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, self._request_termination)
        try:
            os.chdir(self._workspace.path)  # the inherited working directory may be deleted
            self._environment_receiver.start()
            database = Database(self._workspace)
            while self._workspace.database_path.exists():
                truncate_log(self._workspace.controller_log_path)
                self._slurm_executor.poll_job_states()
                with database.begin_write() as session:
                    self._run_tick(session)
                while self._post_commit_actions:
                    action = self._post_commit_actions.pop(0)
                    action()
                if self._is_finished:
                    return
                with suppress(Empty):
                    self._wakeup_queue.get(timeout=_TICK_SECONDS)
        except OSError as error:
            raise SystemExit(f"the controller cannot continue: {error}") from None

    def _request_termination(self, *_: object) -> None:
        self._is_terminating = True
        self._wakeup_queue.put(None)

    def _run_after_commit(self, action: Callable[[], object]) -> None:
        self._post_commit_actions.append(action)

    def _run_tick(self, session: Session) -> None:
        attempts = self._poll_attempts(session)
        runs = self._update_active_runs(session)
        snapshot = ([(run.id, run.state) for run in runs], [(attempt.id, attempt.pid) for attempt in attempts])
        is_schedule_due = self._last_tick_time - self._last_schedule_time > _RESCHEDULE_SECONDS
        if snapshot != self._last_snapshot or is_schedule_due or self._is_terminating:
            self._last_snapshot = snapshot
            self._last_schedule_time = self._last_tick_time
            attempts += self._schedule_tasks(session, runs, attempts)
        active_runs = [run for run in runs if run.state in ACTIVE_STATES]
        for run in active_runs:
            run.error = self._get_wait_reason(run, attempts)
        if attempts or active_runs:
            self._run_after_commit(partial(self._slurm_executor.track_jobs, attempts))
        else:
            self._slurm_executor.track_jobs([])  # after the commit, this could delete the next controller's jobs
            self._is_finished = True
            os.close(self._lock_descriptor)

    def _poll_attempts(self, session: Session) -> list[Attempt]:
        """Record the events of every open attempt, whichever controller started it, and return the live attempts."""
        attempts = session.scalars(select(Attempt).where(Attempt.ended_at.is_(None))).all()
        # Poll before reading the events, or a worker's final events could be missed.
        local_results = {
            attempt: self._local_executor.poll_attempt(attempt) for attempt in attempts if not attempt.slurm_job
        }
        for attempt in attempts:
            record_events(session, self._workspace, attempt)
        live_attempts = []
        for attempt in attempts:
            if attempt.slurm_job:
                exit_result = self._slurm_executor.poll_attempt(session, attempt)
            else:
                exit_result = local_results[attempt]
            if exit_result:
                self._close_attempt(attempt, exit_result)
            else:
                live_attempts.append(attempt)
                self._kill_if_overdue(attempt)
        return live_attempts

    def _kill_if_overdue(self, attempt: Attempt) -> None:
        if time.monotonic() > self._kill_deadlines.get(attempt.id, math.inf):
            self._kill_deadlines[attempt.id] = time.monotonic() + _EXIT_TIMEOUT_SECONDS
            executor = self._slurm_executor if attempt.slurm_job else self._local_executor
            self._run_after_commit(partial(executor.kill_attempt, attempt))

    def _close_attempt(self, attempt: Attempt, exit_result: ExitResult) -> None:
        close_attempt(self._workspace, attempt, exit_result)
        self._kill_deadlines.pop(attempt.id, None)
        self._last_snapshot = None
        task_directory = self._workspace.get_task_directory(attempt.task.key)
        self._run_after_commit(partial(task_directory.get_events_path(attempt.id).unlink, missing_ok=True))
        self._run_after_commit(partial(truncate_log, task_directory.log_path))
        logging.info("%s: %s", attempt.task.key, attempt.task.error or attempt.outcome)

    def _update_active_runs(self, session: Session) -> list[Run]:
        """Add the time since the last tick to each active run, and return the runs that remain active."""
        runs = session.scalars(select(Run).where(Run.state.in_(ACTIVE_STATES)).order_by(Run.id)).all()
        now = time.monotonic()
        for run in runs:
            run.seconds += now - self._last_tick_time
            if self._is_terminating:
                run.state = "stopping"
            if run.state != "stopping" and run.id not in self._environment_receiver.environments:
                run.state = "interrupted"  # its environment was only in the memory of an earlier controller
        self._last_tick_time = now
        return [run for run in runs if run.state in ACTIVE_STATES]

    def _schedule_tasks(self, session: Session, runs: Sequence[Run], live_attempts: Sequence[Attempt]) -> list[Attempt]:
        """Cancel the attempts that no run requires, update the states of `runs`, and return the new attempts."""
        required_task_ids = {run_task.task_id for run in runs if run.state != "stopping" for run_task in run.run_tasks}
        for attempt in find_obsolete_attempts(session, runs, live_attempts, required_task_ids, self._is_terminating):
            self._cancel_attempt(attempt)
        busy_task_ids = {attempt.task_id for attempt in live_attempts}
        for run in runs:
            update_run_state(run, busy_task_ids, required_task_ids)
        schedulable_runs = [run for run in runs if run.state in ("queued", "running")]
        local_attempts = self._start_local_attempts(session, schedulable_runs, live_attempts, busy_task_ids)
        slurm_attempts = self._start_slurm_attempts(session, schedulable_runs, live_attempts, busy_task_ids)
        return local_attempts + slurm_attempts

    def _cancel_attempt(self, attempt: Attempt) -> None:
        cancel_attempt(self._workspace, attempt)
        is_training = attempt.task.kind != TaskKind.TRANSLATE and attempt.task.total > 1
        timeout = _CHECKPOINT_TIMEOUT_SECONDS if is_training or attempt.slurm_job else _EXIT_TIMEOUT_SECONDS
        self._kill_deadlines.setdefault(attempt.id, time.monotonic() + timeout)

    def _start_local_attempts(
        self, session: Session, runs: Sequence[Run], live_attempts: Sequence[Attempt], busy_task_ids: set[int]
    ) -> list[Attempt]:
        attempts = []
        for run, task, thread_count, gpu_ids in ResourcePool(live_attempts).assign_tasks(runs, busy_task_ids):
            lock_descriptor = self._workspace.get_task_directory(task.key).lock.acquire()
            if lock_descriptor is None:
                continue
            attempt = create_attempt(session, run, task, thread_count, gpu_ids=gpu_ids)
            task.state = "running"
            variables = self._environment_receiver.environments[run.id]
            self._run_after_commit(partial(self._local_executor.start_worker, run, attempt, lock_descriptor, variables))
            attempts.append(attempt)
        return attempts

    def _start_slurm_attempts(
        self, session: Session, runs: Sequence[Run], live_attempts: Sequence[Attempt], busy_task_ids: set[int]
    ) -> list[Attempt]:
        attempts = []
        for run, name, group, tasks in bundle_slurm_tasks(runs, live_attempts, busy_task_ids):
            job_id = f"{name}-{uuid.uuid4().hex[:8]}"
            cpu_count = run.devices["slurm"][group]["cpus"]
            bundle = [create_attempt(session, run, task, task.threads or cpu_count, slurm_job=job_id) for task in tasks]
            variables = self._environment_receiver.environments[run.id]
            self._run_after_commit(partial(self._slurm_executor.submit_job, run, job_id, group, bundle, variables))
            attempts += bundle
        return attempts

    def _get_wait_reason(self, run: Run, attempts: Sequence[Attempt]) -> str | None:
        if not attempts and run.devices["gpus"]:
            return "waiting: other programs occupy every GPU that this run may use"
        return self._slurm_executor.get_wait_reason([attempt for attempt in attempts if attempt.run_id == run.id])
