"""Stopping and deleting runs."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from engine.api.run_queries import open_existing_database
from engine.errors import UserError
from engine.log_files import truncate_log
from engine.runner.attempts import cancel_attempt
from engine.runner.controller import begin_control_transaction
from engine.runner.processes import get_attempt_tag, kill_tagged_processes
from engine.store.database import Database, find_run
from engine.store.disk_space import create_reserve, is_disk_full
from engine.store.garbage_collection import (
    collect_garbage,
    list_exclusive_directories,
    list_known_keys,
    protect_unknown_artifacts,
)
from engine.store.models import ACTIVE_STATES, Attempt, RunTask
from engine.store.staging import create_staging_directory
from engine.store.workspace import Workspace

_STOPPABLE_STATES = (*ACTIVE_STATES, "interrupted")
_POLL_INTERVAL_SECONDS = 0.1


def _read_stored_state(workspace: Workspace, name: str) -> str:
    with open_existing_database(workspace).begin_read() as session:
        return find_run(session, name).state


def request_stop(workspace: Workspace, name: str) -> None:
    """Ask the workers of the run to save a checkpoint and exit. Tasks that another run needs continue."""
    if _read_stored_state(workspace, name) in _STOPPABLE_STATES:
        if is_disk_full(workspace):
            _free_space_for_stop(workspace, name)
        with begin_control_transaction(open_existing_database(workspace)) as control:
            run = find_run(control.session, name)
            if run.state in _STOPPABLE_STATES:
                run.state = "stopping"


def _free_space_for_stop(workspace: Workspace, name: str) -> None:
    """Kill the run's workers before releasing the reserve, which they could otherwise consume."""
    with open_existing_database(workspace).begin_read() as session:
        run = find_run(session, name)
        task_ids = select(RunTask.task_id).where(RunTask.run_id == run.id)
        active_attempts = select(Attempt).where(Attempt.ended_at.is_(None), Attempt.task_id.in_(task_ids))
        for attempt in session.scalars(active_attempts):
            cancel_attempt(workspace, attempt)
            kill_tagged_processes(get_attempt_tag(workspace, attempt.token))  # There is no space for a checkpoint.
        for run_task in run.run_tasks:
            truncate_log(workspace.get_task_directory(run_task.task.key).log_path)
    workspace.reserve_path.unlink(missing_ok=True)


def wait_until_stopped(workspace: Workspace, name: str) -> None:
    while _read_stored_state(workspace, name) == "stopping" and workspace.controller_lock.is_held():
        time.sleep(_POLL_INTERVAL_SECONDS)


def stop_run(workspace: Workspace, name: str) -> None:
    try:
        request_stop(workspace, name)
    except OSError:
        # The workers were killed, but the new state cannot be stored, so the run remains interrupted.
        if not is_disk_full(workspace):
            raise
    wait_until_stopped(workspace, name)


def delete_run(workspace: Workspace, name: str) -> int:
    """Delete an inactive run and the artifacts that no other run needs. Return the number of bytes freed."""
    running_error = UserError(f"{name!r} is running; stop it first")
    if _read_stored_state(workspace, name) in ("queued", "running") and workspace.controller_lock.is_held():
        raise running_error
    stop_run(workspace, name)  # An interrupted run may have orphaned workers.
    freed_bytes = 0
    if is_disk_full(workspace):
        workspace.reserve_path.unlink(missing_ok=True)
        # The database's journal needs space too, so delete the files before the rows.
        with open_existing_database(workspace).begin_write() as session:
            for directory in list_exclusive_directories(session, workspace, find_run(session, name)):
                freed_bytes += _measure_size(directory)
                shutil.rmtree(directory, ignore_errors=True)
        stop_run(workspace, name)
    with create_staging_directory(workspace) as trash_directory:
        with open_existing_database(workspace).begin_write() as session:
            run = find_run(session, name)
            if run.state in ACTIVE_STATES:
                raise running_error
            protect_unknown_artifacts(session, workspace)
            with collect_garbage(session, workspace, trash_directory):
                session.delete(run)
        freed_bytes += _measure_size(trash_directory)
    with suppress(OSError):
        create_reserve(workspace)
    return freed_bytes


def prune_workspace(workspace: Workspace) -> int:
    """Remove the artifacts and checkpoints that no run in the database needs. Return the number of bytes freed."""
    if not workspace.list_keyed_directories():
        return 0
    with create_staging_directory(workspace) as trash_directory:
        with Database(workspace).begin_write() as session:
            known_keys = list_known_keys(session)
            for path in workspace.list_keyed_directories():
                if path.name not in known_keys and not workspace.get_task_directory(path.name).lock.is_held():
                    path.rename(trash_directory / f"{path.parent.name}-{path.name}")
            workspace.protected_keys_path.unlink(missing_ok=True)
        return _measure_size(trash_directory)


def _measure_size(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
