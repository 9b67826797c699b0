"""Training an agent's initial embeddings. It is a separate task, so that no GPU waits for it."""

from engine.agents.embeddings import load_monolingual_corpora, save_embeddings
from engine.agents.vocabulary import load_subwords
from engine.job import Job
from engine.neural.training.embeddings import EmbeddingConfig, train_embeddings
from engine.plan.task_results import VocabularyResult
from engine.plan.task_settings import EmbeddingsSettings


def train_initial_embeddings(job: Job[EmbeddingsSettings]) -> VocabularyResult:
    subwords = load_subwords(job)
    config = EmbeddingConfig(**job.settings["embeddings"])
    corpora = load_monolingual_corpora(job, subwords, config.seed)
    embeddings = train_embeddings(corpora, subwords, config, job.runtime.threads)
    save_embeddings(job.output, embeddings)
    return {"pieces": len(embeddings.tokens)}
