"""The process that runs one attempt. It reports through its events file, and ends with an `EndEvent`."""

import json
import logging
import os
import shutil
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pkgutil import resolve_name

from engine.errors import StopRequested, TaskError, UserError
from engine.files import remove_partial_files, write_json
from engine.job import Job, JobSpec
from engine.log_files import truncate_log
from engine.plan.task import VERSIONS
from engine.plan.task_settings import TaskSettings
from engine.runner.processes import ATTEMPT_TAG_VARIABLE, exit_process, kill_tagged_processes
from engine.stages import STAGES
from engine.store.artifacts import read_input_hashes
from engine.store.events import EndEvent, StartEvent, WorkTimeEvent
from engine.store.workspace import TaskDirectory, Workspace

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_POLL_INTERVAL_SECONDS = 0.2


def run_worker(workspace: Workspace, key: str, attempt_id: int) -> int:
    """Run attempt `attempt_id` of the task `key`, and return the exit status."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("gensim").setLevel(logging.ERROR)
    task_directory = workspace.get_task_directory(key)
    try:
        job = Job[TaskSettings](workspace, JobSpec.load(task_directory.get_job_path(attempt_id)))
    except FileNotFoundError:  # cancelled before it started
        return 0
    try:
        try:
            for signal_number in _STOP_SIGNALS:
                signal.signal(signal_number, lambda *_: job.request_stop())
            threading.Thread(target=_poll_job_file, args=[task_directory, attempt_id], daemon=True).start()
            task_directory.append_event(attempt_id, StartEvent(os.getpid(), socket.gethostname()))
            logging.info("started on %s with %d thread(s)", job.runtime.device, job.runtime.threads)
            _build_artifact(job, task_directory)
            end_event = EndEvent("done", result=job.output.read_result())
        finally:
            for signal_number in _STOP_SIGNALS:
                signal.signal(signal_number, signal.SIG_IGN)
    except StopRequested:
        end_event = EndEvent("stopped")
    except Exception as error:
        # A library may convert `StopRequested` into another exception.
        was_interrupted = job.is_stop_requested() and not isinstance(error, OSError)
        end_event = EndEvent("stopped") if was_interrupted else _classify_error(error)
    logging.info("%s", end_event.error or end_event.outcome)
    task_directory.append_event(attempt_id, end_event)
    return 0 if end_event.error is None else 1


def _classify_error(error: Exception) -> EndEvent:
    can_retry = True
    if isinstance(error, TaskError | UserError):
        can_retry = isinstance(error, TaskError) and error.retry
        message = str(error)
    elif isinstance(error, OSError):
        message = f"{error}. Fix that, then resume the run"
    else:
        logging.error("crashed", exc_info=error)
        message = f"{type(error).__name__}: {error}"
    # SQLite rejects lone surrogates.
    return EndEvent("retry" if can_retry else "failed", error=message.encode(errors="replace").decode())


def _poll_job_file(task_directory: TaskDirectory, attempt_id: int) -> None:
    """Poll the job file of `attempt_id`, and send SIGTERM to the main thread when the controller deletes it.

    A file works across hosts and cannot target a reused PID. This thread also truncates the task's log.
    """
    while True:
        time.sleep(_POLL_INTERVAL_SECONDS)
        truncate_log(task_directory.log_path)
        with suppress(OSError):  # a network filesystem may be temporarily unavailable
            if task_directory.get_job_path(attempt_id).exists():
                continue
            if not task_directory.path.exists():  # the workspace was deleted or moved, so no checkpoint can be saved
                kill_tagged_processes(os.environ[ATTEMPT_TAG_VARIABLE])
                exit_process(1)
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _build_artifact(job: Job[TaskSettings], task_directory: TaskDirectory) -> None:
    """Run the task unless `job.output` is up to date, and then delete its scratch directory."""
    if not job.output.is_up_to_date(job.inputs):
        input_hashes = read_input_hashes(job.inputs)
        _clear_stale_scratch(job, {"inputs": input_hashes, "version": VERSIONS[job.spec.kind]})
        job.output.invalidate_manifest()
        start_time = time.monotonic()
        stage = STAGES[job.spec.kind]
        run_task: Callable[[Job[TaskSettings]], Mapping[str, object]] = resolve_name(stage.implementation)
        result = run_task(job)
        task_directory.append_event(job.spec.attempt, WorkTimeEvent(time.monotonic() - start_time))
        job.output.write_manifest(input_hashes, result)
    shutil.rmtree(job.scratch, ignore_errors=True)


def _clear_stale_scratch(job: Job[TaskSettings], origin: dict[str, object]) -> None:
    """Delete the checkpoints unless they were written with the same `origin`: the input hashes and task version."""
    origin_path = job.scratch / "origin.json"
    try:
        is_stale = json.loads(origin_path.read_bytes()) != origin
    except (FileNotFoundError, ValueError):
        is_stale = True
    if is_stale:
        shutil.rmtree(job.scratch, ignore_errors=True)
        write_json(origin_path, origin)
    remove_partial_files(job.scratch)
