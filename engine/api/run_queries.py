"""Read-only queries on a stored run."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import cast

from engine.config.resolved import ResolvedConfig
from engine.errors import UserError
from engine.plan.labels import TaskKind
from engine.plan.task_settings import TranslateSettings
from engine.roles import Input
from engine.store.corpus import Corpus
from engine.store.database import Database, find_run
from engine.store.models import Run, RunTask
from engine.store.workspace import Workspace


def open_existing_database(workspace: Workspace) -> Database:
    if not workspace.database_path.exists():
        if workspace.list_keyed_directories():
            raise UserError(f"{workspace.database_path} is missing. Restore it, or start the same configurations again")
        raise UserError(f"there are no runs in {workspace.path}; name another with --workspace or MACD_WORKSPACE")
    return Database(workspace)


def load_stored_run(workspace: Workspace, name: str) -> Run:
    """Return a detached snapshot of the run and its tasks, exactly as stored."""
    with open_existing_database(workspace).begin_read() as session:
        run = find_run(session, name)
        _ = run.run_tasks  # Load the relationship while the session is open.
    return run


def load_run(workspace: Workspace, name: str) -> Run:
    """Return the stored run, with defaults for newer settings and the current path of its configuration directory."""
    run = load_stored_run(workspace, name)
    run.config = _add_missing_defaults(run.config)
    run.config_directory = _locate_config_directory(workspace, run)
    return run


def _add_missing_defaults(config: ResolvedConfig) -> ResolvedConfig:
    """Add the settings that were introduced after `config` was stored. No stored value changes."""
    from engine.config.experiment import Config

    # The run must open even if validation has become stricter, or a plugin that it used is missing or broken.
    with suppress(ValueError, UserError):
        return Config.model_validate(config).to_resolved()
    return config


def _locate_config_directory(workspace: Workspace, run: Run) -> str:
    """Choose between the stored absolute path and the stored path relative to `workspace`, which may have moved.

    The candidate that contains more of the run's input files wins, and the relative one wins a tie. If neither
    contains any, the absolute one is used as long as it exists.
    """
    absolute_candidate = run.config_directory
    relative_candidate = os.path.normpath(workspace.path / run.relative_config_directory)
    if relative_candidate == absolute_candidate:
        return absolute_candidate
    relative_paths = [path for path in _list_input_paths(run) if not Path(path).is_absolute()]

    def count_existing_inputs(directory: str) -> int:
        return sum(os.access(Path(directory, path), os.F_OK) for path in relative_paths)

    absolute_count = count_existing_inputs(absolute_candidate)
    relative_count = count_existing_inputs(relative_candidate)
    if absolute_count == relative_count == 0:
        return absolute_candidate if os.access(absolute_candidate, os.F_OK) else relative_candidate
    return absolute_candidate if absolute_count > relative_count else relative_candidate


def _list_input_paths(run: Run) -> list[str]:
    paths: list[str] = []
    for mono_paths in run.config["data"]["mono"]:
        paths += [mono_paths] if isinstance(mono_paths, str) else mono_paths
    for external_inputs in run.external_inputs.values():
        paths += external_inputs.get("files", ())
        paths += cast(Iterable[str], external_inputs.get("folders", ()))  # Only version 0.1.0 stored this key.
    return paths


def get_run_tasks(run: Run, *kinds: TaskKind) -> list[RunTask]:
    return [run_task for run_task in run.run_tasks if run_task.task.kind in kinds]


def open_corpus(workspace: Workspace, run: Run) -> Corpus:
    artifacts = {role: workspace.get_artifact(text["key"]) for role, text in run.texts.items()}
    shard_lines: dict[str, int] = {}
    for run_task in get_run_tasks(run, TaskKind.TRANSLATE):
        artifacts[Input.NODE.get_role(run_task.label.subject)] = workspace.get_artifact(run_task.task.key)
        shard_lines |= cast(TranslateSettings, run_task.task.settings)["shard_lines"]
    return Corpus(run.config["data"]["languages"], artifacts, shard_lines)
