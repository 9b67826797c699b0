"""Describing what a run's models take from outside the run: files, pretrained models, and other runs' models."""

from functools import partial
from pathlib import Path

from engine.agents.external_inputs import AgentContext, create_input_tracker, hash_input_files
from engine.api.run_queries import load_run
from engine.config.experiment import Config
from engine.config.methods import STUDENT
from engine.config.model_settings import ModelSettings, RunModel
from engine.errors import UserError
from engine.files import expand_home
from engine.formats import EXTERNAL_FORMAT, TRANSFORMER_FORMAT, get_format_name
from engine.plan.labels import TaskKind
from engine.plan.model_tasks import ModelPlanner
from engine.plan.task_settings import ExternalInputs
from engine.store.models import Run, Task
from engine.store.workspace import Workspace

_PRETRAINED_FILE_PATTERNS = ("*.json", "*.txt", "*.model", "*.safetensors", "*.bin")


def get_finished_model_task(run: Run, model: str, source: str, target: str) -> Task:
    """Return the task that produced the model named `model` for one direction."""
    languages = run.config["data"]["languages"]
    if sorted((source, target)) != sorted(languages):
        raise UserError(f"{run.name!r} translates between {' and '.join(languages)}, not {source} and {target}")
    tasks = {}
    for run_task in run.run_tasks:
        label = run_task.label
        is_other_direction = label.kind is TaskKind.STUDENT and label.subject != f"{source}-{target}"
        if label.model_name and not is_other_direction:
            tasks[label.model_name] = run_task.task
    if model not in tasks:
        raise UserError(f"{run.name!r} has no model {model!r}; choose from {', '.join(tasks)}")
    if tasks[model].state != "done":
        raise UserError(f"the model {model} of {run.name!r} has not finished training")
    return tasks[model]


def describe_external_inputs(config: Config, config_directory: Path, workspace: Workspace) -> dict[str, ExternalInputs]:
    """Return the description of each model that has external inputs, by model name."""

    def compute_agent_key(name: str, inputs: ExternalInputs) -> str:
        return ModelPlanner(config, {}, {name: inputs}).add_agent(name)

    descriptions = {}
    models: dict[str, ModelSettings] = {**config.agents, STUDENT: config.student}
    for name, model in models.items():
        prerequisites = model.get_prerequisites()
        if prerequisites.pretrained_model:
            directory = config_directory / expand_home(prerequisites.pretrained_model.location)
            file_names = [path.name for pattern in _PRETRAINED_FILE_PATTERNS for path in directory.glob(pattern)]
            descriptions[name] = hash_input_files(name, directory, file_names)
        elif prerequisites.initial_model:
            descriptions[name] = _describe_initial_model(workspace, config, name, prerequisites.initial_model)
        elif prerequisites.copied_model:
            run_name, model_name = prerequisites.copied_model
            descriptions[name] = _describe_run_model(config, load_run(workspace, run_name), model_name)
    if student_files := config.student.get_prerequisites().files:
        descriptions[STUDENT] = hash_input_files(STUDENT, config_directory, student_files)
    for name, agent in config.agents.items():
        languages = list(config.data.languages)
        context = AgentContext(name, languages, config_directory, workspace, partial(compute_agent_key, name))
        if tracker := create_input_tracker(agent, context):
            descriptions[name] = tracker.describe_inputs()
    return descriptions


def _describe_initial_model(workspace: Workspace, config: Config, name: str, run_model: RunModel) -> ExternalInputs:
    setting = f'init = "run:{run_model.run}/{run_model.model}"'
    run = load_run(workspace, run_model.run)
    description = _describe_run_model(config, run, run_model.model)
    if run.config["data"]["languages"] != list(config.data.languages):
        raise UserError(f"{setting}: give data.languages in the same order as that run does")
    if not description["neural"]:
        raise UserError(f"{setting}: that model is not a built-in Transformer")
    if name != STUDENT and len(set(description["models"].values())) > 1:
        raise UserError(f'{setting}: an agent is one model for both directions. Use kind = "trained" instead')
    return description


def _describe_run_model(config: Config, run: Run, model_name: str) -> ExternalInputs:
    first, second = config.data.languages
    tasks = {
        second: get_finished_model_task(run, model_name, first, second),
        first: get_finished_model_task(run, model_name, second, first),
    }
    result = tasks[first].result or {}
    if get_format_name(result) == EXTERNAL_FORMAT:
        raise UserError(f"{model_name} of {run.name!r} is a {result['kind']} agent: give its settings again")
    is_transformer = get_format_name(result) == TRANSFORMER_FORMAT or bool(result.get("neural"))
    return {
        "files": {},
        "models": {target: task.key for target, task in tasks.items()},
        "neural": is_transformer and run.config["data"]["languages"] == [first, second],
    }
