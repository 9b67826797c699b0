"""The artifact of the subwords task, and the vocabulary and architecture that a Transformer starts with."""

import json
from typing import NamedTuple

from engine.config.transformer import Architecture
from engine.files import write_atomic, write_json
from engine.job import Job
from engine.neural.model_config import ModelSpec
from engine.neural.model_directory import SUBWORDS_FILE, ModelDirectory
from engine.plan.task_settings import TaskSettings
from engine.roles import Input
from engine.store.artifacts import Artifact
from engine.text.subwords import SubwordTokenizer

_TARGET_VOCABULARY_FILE = "target-pieces.json"


class InitialModel(NamedTuple):
    subwords: SubwordTokenizer
    spec: ModelSpec
    directory: ModelDirectory | None
    """Where the initial weights are, or None for a model from scratch."""


def save_vocabulary(artifact: Artifact, subwords: SubwordTokenizer, target_vocabulary_ids: list[list[int]]) -> None:
    write_atomic(artifact.path / SUBWORDS_FILE, subwords.model)
    write_json(artifact.path / _TARGET_VOCABULARY_FILE, target_vocabulary_ids)


def load_subwords(job: Job[TaskSettings]) -> SubwordTokenizer:
    artifact = job.inputs[Input.SUBWORDS]
    artifact.verify_files()
    return ModelDirectory(artifact.path).load_subwords()


def load_initial_model(job: Job[TaskSettings], architecture: Architecture, model: Artifact | None) -> InitialModel:
    """Take the vocabulary and architecture from `model` or, if it is None, from the subwords and `architecture`."""
    if model is not None:
        model.verify_files()
        directory = ModelDirectory(model.path)
        return InitialModel(directory.load_subwords(), directory.load_spec(), directory)
    subwords = load_subwords(job)
    target_vocabulary_ids = json.loads((job.inputs[Input.SUBWORDS].path / _TARGET_VOCABULARY_FILE).read_bytes())
    sizes = architecture.model_dump(include=Architecture.model_fields.keys() - {"vocabulary"})
    return InitialModel(subwords, ModelSpec(job.languages, len(subwords), target_vocabulary_ids, **sizes), None)
