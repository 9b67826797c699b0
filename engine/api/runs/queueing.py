"""Adding a run's texts and tasks to the workspace. The functions that write need the caller's write transaction."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from engine.errors import UserError
from engine.files import fsync_path
from engine.plan.corpus_metadata import TextMetadata
from engine.plan.task import TaskSpec
from engine.runner.environment import get_persistent_environment
from engine.store.disk_space import create_reserve
from engine.store.models import Run, RunTask, Task
from engine.store.run_devices import RunDevices
from engine.store.workspace import Workspace


def find_missing_texts(workspace: Workspace, texts: Mapping[str, TextMetadata]) -> set[str]:
    """Return the keys of the `texts` whose artifacts are missing or corrupt."""
    return {text.key for text in texts.values() if not workspace.get_artifact(text.key).is_up_to_date({})}


def install_staged_texts(
    workspace: Workspace, staging_directory: Path, keys: Iterable[str], missing_keys: set[str]
) -> None:
    """Move the texts with `keys` from `staging_directory` into `workspace`, unless an intact copy is there.

    Only the artifacts in `missing_keys` are verified again. The caller's transaction prevents the concurrent deletion
    of another run from removing a text.
    """
    for key in set(keys):
        artifact = workspace.get_artifact(key)
        if key in missing_keys and artifact.path.exists() and not artifact.is_up_to_date({}):
            artifact.path.rename(staging_directory / f"damaged-{key}")
        if not artifact.path.exists():
            artifact.path.parent.mkdir(exist_ok=True)
            (staging_directory / key).rename(artifact.path)
            fsync_path(artifact.path.parent)


def set_config_directory(workspace: Workspace, run: Run, config_directory: Path) -> None:
    run.config_directory = str(config_directory)
    run.relative_config_directory = os.path.relpath(config_directory, workspace.path)


def enqueue_run(
    session: Session,
    workspace: Workspace,
    run: Run,
    specs: Sequence[TaskSpec],
    invalid_specs: Iterable[TaskSpec],
    devices: RunDevices,
) -> None:
    """Link `run` to the tasks in `specs`, creating those that no run has yet, and mark it as queued.

    Failed tasks are queued again. So are finished tasks in `invalid_specs`, which lists those without a valid artifact.
    """
    keys = {spec.key for spec in specs}
    invalid_keys = {spec.key for spec in invalid_specs}
    required_keys = {key for spec in specs if spec.key in invalid_keys for key in spec.input_keys.values()}
    for key in required_keys - keys:
        path = workspace.get_artifact(key).path
        if not path.exists():
            raise UserError(f"{path} is gone: it was another run's model, which this run needs")
    create_reserve(workspace)
    existing_tasks = {task.key: task for task in session.scalars(select(Task).where(Task.key.in_(keys)))}
    run_tasks = []
    for position, spec in enumerate(specs):
        task = existing_tasks.get(spec.key) or Task(
            key=spec.key, kind=spec.kind, settings=spec.settings, input_keys=spec.input_keys, total=spec.total
        )
        task.failures = 0
        if task.state == "failed" or (task.state == "done" and task.key in invalid_keys):
            task.state = "queued"
            task.error = None
        run_tasks.append(RunTask(position=position, label=spec.id, after=spec.after, task=task))
    run.run_tasks = run_tasks
    run.state = "queued"
    run.error = None
    run.devices = devices
    run.environment = get_persistent_environment()
