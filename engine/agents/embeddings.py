"""The artifact of the embeddings task, and the monolingual corpora that it shares with the agent's training."""

import numpy as np

from engine.agents.lexicons import load_lexicons
from engine.files import open_atomic
from engine.job import Job
from engine.neural.training.embeddings import Embeddings
from engine.neural.training.monolingual import MonolingualCorpus
from engine.plan.task_settings import TaskSettings
from engine.roles import Input
from engine.store.artifacts import Artifact
from engine.text.subwords import SubwordTokenizer

_FILE_NAME = "embeddings.npz"


def load_monolingual_corpora(job: Job[TaskSettings], subwords: SubwordTokenizer, seed: int) -> list[MonolingualCorpus]:
    lexicons = load_lexicons(job.inputs[Input.LEXICON]) if Input.LEXICON in job.inputs else [{}, {}]
    return [
        MonolingualCorpus(lines, lexicons[index], subwords, f"{seed}/{index}")
        for index, lines in enumerate(job.open_monolingual_texts())
    ]


def save_embeddings(artifact: Artifact, embeddings: Embeddings) -> None:
    with open_atomic(artifact.path / _FILE_NAME) as file:
        np.savez(file, tokens=embeddings.tokens, vectors=embeddings.vectors)


def load_embeddings(artifact: Artifact) -> Embeddings:
    artifact.verify_files()
    with np.load(artifact.path / _FILE_NAME) as arrays:
        return Embeddings(**arrays)
