"""Copying another run's model, so that this run does not depend on that run's files."""

import shutil

from engine.formats import TRANSFORMER_FORMAT, get_format_name
from engine.formats.per_direction import get_direction_directory, get_model_for_target
from engine.job import Job
from engine.plan.task_results import TrainingResult
from engine.plan.task_settings import AgentTaskSettings
from engine.roles import Input


class CopyResult(TrainingResult):
    neural: bool
    """Whether the copied models are built-in Transformers."""


def copy_model(job: Job[AgentTaskSettings]) -> CopyResult:
    formats = set()
    for target, artifact in Input.MODEL.select_members(job.inputs).items():
        artifact.verify_files()
        model = get_model_for_target(artifact, target)
        shutil.copytree(model.path, get_direction_directory(job.output.path, target), dirs_exist_ok=True)
        formats.add(get_format_name(model.read_result()))
    return {"neural": formats == {TRANSFORMER_FORMAT}}
