"""Garbage collection. It removes only keys that the database recorded, so database loss never deletes artifacts."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import ColumnElement, delete, select, true
from sqlalchemy.orm import Session

from engine.files import write_atomic
from engine.plan.labels import TaskKind
from engine.store.models import Attempt, Run, RunTask, Task
from engine.store.workspace import Workspace


def list_known_keys(session: Session) -> set[str]:
    return _list_keys(session, true(), true())


def _list_keys(session: Session, task_filter: ColumnElement[bool], run_filter: ColumnElement[bool]) -> set[str]:
    # A task's inputs may include a model of a deleted run.
    tasks = session.execute(select(Task.key, Task.input_keys).where(task_filter))
    keys = {key for task_key, input_keys in tasks for key in (task_key, *input_keys.values())}
    run_texts = session.scalars(select(Run.texts).where(run_filter))
    return keys | {text["key"] for texts in run_texts for text in texts.values()}


def list_unknown_keys(workspace: Workspace, known_keys: set[str]) -> set[str]:
    """List the stored keys outside `known_keys`, except texts, which a launch killed before its commit leaves."""
    return {
        path.name for path in workspace.list_keyed_directories() if not path.name.startswith(f"{TaskKind.TEXT}-")
    } - known_keys


def _read_protected_keys(workspace: Workspace) -> set[str]:
    path = workspace.protected_keys_path
    return set(path.read_text(encoding="utf-8", errors="replace").split()) if path.exists() else set()


def _list_protected_keys(session: Session, workspace: Workspace) -> set[str]:
    """Once the database has lost runs, any directory that exists may belong to one of them."""
    protected_keys = _read_protected_keys(workspace)
    if list_unknown_keys(workspace, list_known_keys(session)) - protected_keys:
        protected_keys.update(path.name for path in workspace.list_keyed_directories())
    return protected_keys


def protect_unknown_artifacts(session: Session, workspace: Workspace) -> None:
    """Call before changing runs: a new run may adopt a lost run's artifacts, and deleting it must not remove them."""
    if (protected_keys := _list_protected_keys(session, workspace)) != _read_protected_keys(workspace):
        write_atomic(workspace.protected_keys_path, "\n".join(sorted(protected_keys)).encode())


def list_exclusive_directories(session: Session, workspace: Workspace, run: Run) -> list[Path]:
    """Return the directories that deleting `run` frees, without writing anything."""
    is_shared = Task.id.in_(select(RunTask.task_id).where(RunTask.run_id != run.id))
    required_keys = _list_keys(session, is_shared, Run.id != run.id) | _list_protected_keys(session, workspace)
    exclusive_keys = list_known_keys(session) - required_keys
    return [path for path in workspace.list_keyed_directories() if path.name in exclusive_keys]


@contextmanager
def collect_garbage(session: Session, workspace: Workspace, trash_directory: Path) -> Iterator[None]:
    """Move into `trash_directory` the keys that the database records before the block and no run needs after it.

    Renaming is fast. The caller deletes `trash_directory` after the transaction ends.
    """
    previous_keys = list_known_keys(session)
    yield
    running_task_ids = select(Attempt.task_id).where(Attempt.ended_at.is_(None))
    session.flush()
    session.execute(delete(Task).where(Task.id.not_in(select(RunTask.task_id)), Task.id.not_in(running_task_ids)))
    unused_keys = previous_keys - list_known_keys(session) - _read_protected_keys(workspace)
    for path in workspace.list_keyed_directories():
        if path.name in unused_keys:
            path.rename(trash_directory / f"{path.parent.name}-{path.name}")
