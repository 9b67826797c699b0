"""Importing a pretrained model once, for every agent and student that starts from it."""

import time
from pathlib import Path

from engine.agents.external_inputs import find_changed_input
from engine.errors import TaskError, UserError
from engine.files import hash_value
from engine.job import Job
from engine.neural.model_directory import ModelDirectory
from engine.neural.pretrained.loading import load_pretrained
from engine.neural.pretrained.model_lookup import check_pretrained_model, resolve_model_location
from engine.plan.task_results import PretrainedResult
from engine.plan.task_settings import PretrainedSettings


def import_pretrained(job: Job[PretrainedSettings]) -> PretrainedResult:
    settings = job.settings
    config_directory = Path(job.runtime.config_directory)
    location = resolve_model_location(settings["model"], config_directory)
    texts = dict(zip(job.languages, job.open_monolingual_texts(), strict=True))
    start_time = time.time()
    try:
        check_pretrained_model(settings["model"], config_directory, settings["layers"])
        model, subwords = load_pretrained(location, texts, settings["layers"], settings["max_length"])
    except UserError as error:
        raise TaskError(str(error)) from error

    model_directory = config_directory / location
    inputs = next(inputs for inputs in job.runtime.external_inputs.values() if hash_value(inputs) == settings["files"])
    if path := find_changed_input(job.workspace, model_directory, inputs, start_time):
        raise TaskError(
            f"{model_directory / path} changed after the run started. Restore it and resume, or start a new run"
        )

    ModelDirectory(job.output.path).save_model_and_subwords(model, subwords, [])
    parameter_count = sum(weight.numel() for weight in model.parameters())
    return {"pieces": len(subwords), "layers": model.spec.encoder_layers, "parameters": parameter_count}
