"""Starting and resuming runs."""

import platform
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from itertools import count
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from engine.api.run_queries import load_run
from engine.api.runs.experiments import Experiment, list_unfinished_tasks
from engine.api.runs.external_inputs import describe_external_inputs
from engine.api.runs.lifecycle import wait_until_stopped
from engine.api.runs.queueing import enqueue_run, find_missing_texts, install_staged_texts, set_config_directory
from engine.api.runs.requirements import check_resume_requirements
from engine.api.runs.stored_plan import build_stored_tasks, refresh_plan
from engine.config.kinds import AGENT_KINDS
from engine.config.loading import apply_overrides, validate_config
from engine.config.resolved import ResolvedConfig
from engine.errors import UserError
from engine.plan.corpus_metadata import TextMetadata
from engine.plan.disk_estimate import estimate_disk_bytes
from engine.plan.tasks import STOPPING_POINTS, plan_tasks
from engine.runner.controller import begin_control_transaction
from engine.runner.placement import select_devices
from engine.store.database import Database, find_run, is_valid_unicode
from engine.store.garbage_collection import collect_garbage, protect_unknown_artifacts
from engine.store.models import ACTIVE_STATES, Run
from engine.store.preprocessing import read_texts
from engine.store.staging import create_staging_directory
from engine.store.workspace import Workspace

MAX_NAME_LENGTH = 200

_MAX_REPORTED_CHANGES = 5
_RESUMABLE_KEYS = ("executor", "compute", "slurm")
_RECORDED_PACKAGES = ("macd-tui", "torch", "ctranslate2", "sentencepiece", "sacrebleu", "gensim", "numba")


def start_run(
    workspace: Workspace,
    experiment: Experiment,
    name: str | None = None,
    until: str | None = None,
    before_queueing: Callable[[], None] = lambda: None,
) -> str:
    """Validate `experiment`, copy its texts into `workspace`, and queue a run of it. Return the run's name.

    `before_queueing` is called after the last check. An interruption before that call leaves no run behind.
    """
    start_time = time.time()
    config = experiment.config
    _check_launch_options(experiment, name, until)
    experiment.check_requirements()
    external_inputs = describe_external_inputs(config, experiment.config_directory, workspace)
    database = Database(workspace)
    with database.begin_read() as session:
        _select_run_name(session, name, experiment.name)  # Reject a duplicate name before reading the corpus.
    with create_staging_directory(workspace) as staging_directory:
        texts = experiment.read_texts(staging_directory)
        resolved_config = config.to_resolved()
        tasks = plan_tasks(config, texts, external_inputs, until)
        devices = select_devices(workspace, resolved_config, tasks)
        missing_text_keys = find_missing_texts(workspace, texts)
        unfinished_tasks = list_unfinished_tasks(workspace, tasks)
        _check_disk_space(workspace, estimate_disk_bytes(config, texts, unfinished_tasks))
        run = Run(
            document=experiment.document,
            config=resolved_config,
            until=until,
            texts={role: asdict(text) for role, text in texts.items()},
            external_inputs=external_inputs,
            versions=_get_package_versions(),
            created_at=start_time,
        )
        set_config_directory(workspace, run, experiment.config_directory)
        before_queueing()
        with begin_control_transaction(database) as control:
            session = control.session
            protect_unknown_artifacts(session, workspace)
            install_staged_texts(workspace, staging_directory, (text.key for text in texts.values()), missing_text_keys)
            run.name = _select_run_name(session, name, experiment.name)
            run.seconds = time.time() - start_time
            enqueue_run(session, workspace, run, tasks, unfinished_tasks, devices)
            session.add(run)
            control.queued_run = run
    return run.name


def resume_run(
    workspace: Workspace,
    name: str,
    overrides: Sequence[str] = (),
    config_directory: Path | None = None,
    before_queueing: Callable[[], None] = lambda: None,
    notify: Callable[[str], None] = lambda _: None,
) -> bool:
    """Queue the tasks of a run that are unfinished, failed or corrupt. Return False if the run is done and intact.

    `overrides` may only change settings that no result depends on. `config_directory` is the new path of a moved
    configuration directory. `before_queueing` is called after the last check. `notify` receives a message for each
    agent whose work is redone.
    """
    wait_until_stopped(workspace, name)
    run = load_run(workspace, name)
    if (overrides or config_directory) and run.state in ACTIVE_STATES and workspace.controller_lock.is_held():
        raise UserError(f"{name!r} is running; stop it before changing its settings")
    if config_directory:
        run.config_directory = str(config_directory.resolve())
    config = _apply_resume_overrides(run, overrides)
    with create_staging_directory(workspace) as staging_directory:
        _repair_texts(workspace, run, staging_directory)
        tasks = build_stored_tasks(run, {})
        unfinished_tasks = list_unfinished_tasks(workspace, tasks)
        if run.state == "done" and not unfinished_tasks:
            return False
        if run.state in ("queued", "running") and workspace.controller_lock.is_held():
            before_queueing()
            return True
        run.config = config
        validated_config = validate_config(config)
        plan = refresh_plan(workspace, run, validated_config, tasks, unfinished_tasks)
        check_resume_requirements(validated_config, plan.unfinished_tasks)
        devices = select_devices(workspace, config, plan.tasks)
        # A task that was incomplete in the snapshot is not corrupt: it may have finished after the verification.
        incomplete_keys = {run_task.task.key for run_task in run.run_tasks if run_task.task.state != "done"}
        invalid_tasks = [task for task in plan.unfinished_tasks if task.key not in incomplete_keys]
        before_queueing()
        with begin_control_transaction(Database(workspace)) as control:
            session = control.session
            stored_run = find_run(session, name)
            if stored_run.state in ACTIVE_STATES:
                return True
            protect_unknown_artifacts(session, workspace)
            stored_run.config = config
            stored_run.external_inputs = plan.external_inputs
            set_config_directory(workspace, stored_run, Path(run.config_directory))
            with collect_garbage(session, workspace, staging_directory):
                enqueue_run(session, workspace, stored_run, plan.tasks, invalid_tasks, devices)
            control.queued_run = stored_run
    for agent_name, changes in plan.changes.items():
        notify(
            f"agent {agent_name}: {', '.join(changes[:_MAX_REPORTED_CHANGES])} changed, so its translations are redone"
        )
    return True


def _check_launch_options(experiment: Experiment, name: str | None, until: str | None) -> None:
    if until not in (None, *STOPPING_POINTS):
        raise UserError(f"--until takes {' or '.join(STOPPING_POINTS)}, not {until!r}")
    if name is not None and (not name.strip() or len(name) > MAX_NAME_LENGTH):
        raise UserError(f"a run's name needs 1 to {MAX_NAME_LENGTH} characters")
    for text in (name or experiment.name, str(experiment.config_directory)):
        if not is_valid_unicode(text):
            raise UserError(f"{text!a} is not valid UTF-8; rename it")


def _check_disk_space(workspace: Workspace, required_bytes: int) -> None:
    free_bytes = shutil.disk_usage(workspace.path).free
    if required_bytes > free_bytes:
        raise UserError(
            f"the run needs about {required_bytes / 1e6:,.0f} MB of disk, "
            f"but {workspace.path} has {free_bytes / 1e6:,.0f} MB free"
        )


def _select_run_name(session: Session, name: str | None, default_name: str) -> str:
    """Return `name`, which must be unused, or else `default_name`, with a numeric suffix if it is in use."""
    existing_names = set(session.scalars(select(Run.name)))
    if name in existing_names:
        raise UserError(f"the name {name!r} is already in use. Choose another, or resume or delete that run")
    candidates = (default_name if number == 1 else f"{default_name}-{number}" for number in count(1))
    return name or next(candidate for candidate in candidates if candidate not in existing_names)


def _get_package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _RECORDED_PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _apply_resume_overrides(run: Run, overrides: Sequence[str]) -> ResolvedConfig:
    if not overrides:
        return run.config
    for override in overrides:
        _check_resume_override(run, key=override.partition("=")[0].strip())
    return validate_config(apply_overrides(run.config, overrides)).to_resolved()


def _check_resume_override(run: Run, key: str) -> None:
    """Raise UserError unless the setting at the dotted `key` is one that no result depends on."""
    key_path = key.split(".")
    if key_path[0] in _RESUMABLE_KEYS:
        return
    agents = run.config["agents"]
    if key_path[0] == "agents" and len(key_path) > 1 and key_path[1] not in agents:
        raise UserError(f"the agents of {run.name!r} are {', '.join(agents)}, not {key_path[1]}")
    agent_keys = [
        f"agents.{name}.{setting}"
        for name, agent in agents.items()
        if agent["kind"] in AGENT_KINDS
        for setting in sorted(AGENT_KINDS[agent["kind"]].resumable_settings)
    ]
    if key not in agent_keys:
        allowed_keys = ", ".join(["executor", "compute.*", "slurm.*", *agent_keys])
        raise UserError(
            f"{key} cannot change on resume; only these can: {allowed_keys}. "
            "A new run reuses all that the change does not affect"
        )


def _repair_texts(workspace: Workspace, run: Run, staging_directory: Path) -> None:
    """Recreate the missing or corrupt text artifacts of `run` from its input files."""
    missing_keys = find_missing_texts(workspace, {role: TextMetadata(**text) for role, text in run.texts.items()})
    if not missing_keys:
        return
    texts = read_texts(validate_config(run.config).data, Path(run.config_directory), staging_directory)
    if unrecoverable_keys := missing_keys - {text.key for text in texts.values()}:
        raise UserError(
            f"cannot resume {run.name!r}: the artifacts {', '.join(sorted(unrecoverable_keys))} are missing or "
            f"damaged, and the input files have changed in {run.config_directory}; start a new run"
        )
    with Database(workspace).begin_write():
        install_staged_texts(workspace, staging_directory, missing_keys, missing_keys)
