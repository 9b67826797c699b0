"""Training an agent or a student, by the trainer of its kind."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name

from engine.agents.external_inputs import find_changed_input
from engine.config.methods import STUDENT
from engine.errors import TaskError
from engine.job import Job
from engine.plan.task_settings import TrainingSettings, get_model_kind


def train_model(job: Job[TrainingSettings]) -> Mapping[str, object]:
    settings_class = get_model_kind(job.settings)
    # An `InputTracker` checks its agent's files itself.
    reads_listed_files = "files" in job.settings and not getattr(settings_class, "input_tracker", None)
    start_time = time.time()
    if reads_listed_files:
        _check_files_unchanged(job, start_time)
    trainer_result = resolve_name(settings_class.trainer)(job) or {}
    if reads_listed_files:
        _check_files_unchanged(job, start_time)

    kind_name = settings_class.model_fields["kind"].default
    try:
        result = {**trainer_result, "kind": kind_name, "format": settings_class.model_format}
        json.dumps(result)
    except TypeError as error:
        raise TaskError(f"{settings_class.trainer} must return a JSON object: {error}") from error
    return result


def _check_files_unchanged(job: Job[TrainingSettings], start_time: float) -> None:
    name = str(job.settings.get("name", STUDENT))
    config_directory = Path(job.runtime.config_directory)
    if path := find_changed_input(job.workspace, config_directory, job.runtime.external_inputs[name], start_time):
        if name == STUDENT:
            raise TaskError(f"student: {path} changed during the run. Restore it and resume, or start a new run")
        raise TaskError(f"agent {name}: {path} changed during the run. Resume to use the current files")
