"""The "external" model format, whose artifact holds only the command and the record of its input files."""

from pathlib import Path
from typing import cast

from engine.agents.command.checked_translator import CheckedTranslator
from engine.agents.command.fingerprint import CommandInputs
from engine.agents.command.input_checker import InputChecker
from engine.agents.command.input_record import update_record
from engine.agents.command.process import CommandTranslator
from engine.config.resolved import ModelTable
from engine.formats import ModelFormat, Translator
from engine.job import Job, Runtime
from engine.plan.task_results import TrainingResult
from engine.plan.task_settings import AgentTaskSettings
from engine.store.artifacts import Artifact
from engine.store.workspace import Workspace


class _CommandTable(ModelTable):
    command: list[str]
    timeout_seconds: float
    """Only in the run's configuration, since it is not part of the task key."""


class CommandResult(TrainingResult):
    name: str
    command: list[str]
    record_id: str


def register_command(job: Job[AgentTaskSettings]) -> CommandResult:
    """Run the agent's task. There is nothing to train, so it only creates the input record."""
    command = cast(_CommandTable, job.settings["agent"])["command"]
    with update_record(job.output) as record:
        return {"name": job.settings["name"], "command": command, "record_id": record.id}


def _load_translator(artifact: Artifact, runtime: Runtime) -> Translator:
    result = cast(CommandResult, artifact.read_result())
    name = result["name"]
    config_directory = Path(runtime.config_directory)
    timeout_seconds = cast(_CommandTable, runtime.config["agents"][name])["timeout_seconds"]
    program = CommandTranslator(name, result["command"], config_directory, timeout_seconds)
    if name not in runtime.external_inputs:  # outside a worker, no output is stored
        return program
    workspace = Workspace(artifact.path.parents[1])
    description = cast(CommandInputs, runtime.external_inputs[name])
    return CheckedTranslator(program, artifact, InputChecker(workspace, config_directory, description))


FORMAT = ModelFormat(_load_translator)
