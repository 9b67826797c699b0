"""The vocabulary, initial weights and example sampler of a neural agent."""

import torch

from engine.agents.embeddings import load_embeddings, load_monolingual_corpora
from engine.agents.nmt.spec import NeuralAgent
from engine.agents.vocabulary import load_initial_model
from engine.job import Job
from engine.neural.model.transformer import Transformer
from engine.neural.training.embeddings import EmbeddingConfig, train_embeddings
from engine.neural.training.unsupervised_sampler import UnsupervisedSampler
from engine.plan.task_settings import AgentTaskSettings
from engine.roles import Input


class AgentInitializer:
    def __init__(self, job: Job[AgentTaskSettings], settings: NeuralAgent) -> None:
        self._job = job
        self._embedding_request = settings.get_prerequisites().embeddings
        self.initial_model = load_initial_model(job, settings, job.inputs.get(Input.INITIAL_MODEL))
        self.corpora = load_monolingual_corpora(job, self.initial_model.subwords, job.settings["seed"])
        self.sampler = UnsupervisedSampler(self.corpora, self.initial_model.spec.max_length, settings)

    def initialize_weights(self, model: Transformer) -> None:
        if self.initial_model.directory:
            self.initial_model.directory.load_weights(model)
        if not self._embedding_request:
            return
        if Input.EMBEDDINGS in self._job.inputs:
            token_ids, vectors = load_embeddings(self._job.inputs[Input.EMBEDDINGS])
        else:  # A run stored by 0.1.0 has no embeddings task.
            config = EmbeddingConfig(**self._embedding_request._asdict(), seed=self._job.settings["seed"])
            token_ids, vectors = train_embeddings(self.corpora, self.initial_model.subwords, config, thread_count=1)
        model.embeddings[torch.from_numpy(token_ids)] = torch.from_numpy(vectors).to(model.embeddings.device)
