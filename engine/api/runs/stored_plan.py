"""The tasks of a stored run. A resume never plans again, so that a later version's keys cannot discard work."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

from engine.agents.external_inputs import AgentContext, ResumedAgent, create_input_tracker
from engine.api.run_queries import get_run_tasks, load_stored_run
from engine.api.runs.experiments import list_unfinished_tasks
from engine.config.experiment import Config
from engine.files import hash_value
from engine.plan.labels import TaskKind
from engine.plan.task import TaskSpec
from engine.plan.task_settings import ExternalInputs, TaskSettings
from engine.store.models import Run, RunTask
from engine.store.workspace import Workspace


@dataclass(frozen=True)
class _StoredTask(TaskSpec):
    key: str = ""


@dataclass(frozen=True)
class RefreshedPlan:
    tasks: list[TaskSpec]
    unfinished_tasks: list[TaskSpec]
    external_inputs: dict[str, ExternalInputs]
    changes: dict[str, list[str]]
    """For each agent whose work is redone, the files and variables that changed."""


def refresh_plan(
    workspace: Workspace, run: Run, config: Config, tasks: list[TaskSpec], unfinished_tasks: list[TaskSpec]
) -> RefreshedPlan:
    """Give a new key to each agent whose external inputs have changed, so that none of its old shards is reused."""
    stored_run = load_stored_run(workspace, run.name)
    external_inputs = dict(run.external_inputs)
    changes: dict[str, list[str]] = {}
    unchecked_agents = get_run_tasks(run, TaskKind.AGENT)
    while unchecked_agents:
        unfinished_keys = {task.key for task in unfinished_tasks}
        pending_keys = unfinished_keys | {key for task in unfinished_tasks for key in task.input_keys.values()}
        previous_change_count = len(changes)
        for run_task in unchecked_agents:
            name, key = run_task.label.subject, run_task.task.key
            compute_key = partial(_compute_agent_key, run_task)
            context = AgentContext(
                name, list(config.data.languages), Path(run.config_directory), workspace, compute_key
            )
            if tracker := create_input_tracker(config.agents[name], context):
                resumed = ResumedAgent(
                    inputs=run.external_inputs[name],
                    artifact=workspace.get_artifact(key),
                    is_finished=key not in unfinished_keys,
                    is_pending=key in pending_keys,
                    stored_run=stored_run,
                    runs_locally=config.executor == "local",
                )
                external_inputs[name], changed_inputs = tracker.refresh_inputs(resumed)
                if changed_inputs:
                    changes[name] = changed_inputs
        if len(changes) == previous_change_count:
            break
        tasks = build_stored_tasks(run, {name: external_inputs[name] for name in changes})
        unfinished_tasks = list_unfinished_tasks(workspace, tasks)
        # Redoing one agent's nodes can give new work to another agent that had finished.
        unchecked_agents = [
            run_task
            for run_task in unchecked_agents
            if run_task.task.key not in pending_keys and run_task.label.subject not in changes
        ]
    return RefreshedPlan(tasks, unfinished_tasks, external_inputs, changes)


def _replace_external_inputs(run_task: RunTask, inputs: ExternalInputs) -> TaskSettings:
    return cast(TaskSettings, {**run_task.task.settings, "files": hash_value(inputs)})


def _compute_agent_key(run_task: RunTask, inputs: ExternalInputs) -> str:
    return TaskSpec(run_task.label, _replace_external_inputs(run_task, inputs), run_task.task.input_keys).key


def build_stored_tasks(run: Run, changed_inputs: Mapping[str, ExternalInputs]) -> list[TaskSpec]:
    """Keep the stored keys, except for the agents in `changed_inputs` and the tasks that depend on them."""
    new_keys: dict[str, str] = {}
    specs = []
    for run_task in run.run_tasks:
        task, label = run_task.task, run_task.label
        settings = task.settings
        if label.kind is TaskKind.AGENT and label.subject in changed_inputs:
            settings = _replace_external_inputs(run_task, changed_inputs[label.subject])
        input_keys = {role: new_keys.get(key, key) for role, key in task.input_keys.items()}
        after = [new_keys.get(key, key) for key in run_task.after]
        if settings == task.settings and input_keys == task.input_keys:
            spec: TaskSpec = _StoredTask(label, settings, input_keys, after, task.total, task.key)
        else:
            spec = TaskSpec(label, settings, input_keys, after, task.total)
        new_keys[task.key] = spec.key
        specs.append(spec)
    return specs
