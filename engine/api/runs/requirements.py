"""Refusing, before any work starts, a run that needs software or a pretrained model that this machine lacks."""

from collections.abc import Sequence
from pathlib import Path

from engine.config.experiment import Config
from engine.config.model_settings import EmbeddingRequest
from engine.errors import UserError
from engine.formats import check_format_installed
from engine.neural.pretrained.model_lookup import check_pretrained_model
from engine.plan.labels import TaskKind
from engine.plan.task import TaskSpec
from engine.roles import Input
from engine.setup import gensim


def _require_gensim(agent_name: str, embeddings: EmbeddingRequest | None) -> None:
    if embeddings and not gensim.is_installed():
        raise UserError(
            f"agent {agent_name} needs gensim (embedding_epochs = {embeddings.epochs}), which is not installed. "
            "Run `engine setup`"
        )


def check_requirements(config: Config, config_directory: Path) -> None:
    for name, agent in config.agents.items():
        _require_gensim(name, agent.get_prerequisites().embeddings)
    models = [*config.agents.values(), config.student]
    for model in models:
        model.check_requirements()
        check_format_installed(model.model_format)
    pretrained_models = dict.fromkeys(model.get_prerequisites().pretrained_model for model in models)
    for pretrained in filter(None, pretrained_models):
        check_pretrained_model(pretrained.location, config_directory, pretrained.layer_count)


def check_resume_requirements(config: Config, unfinished_tasks: Sequence[TaskSpec]) -> None:
    for task in unfinished_tasks:
        if task.kind is TaskKind.STUDENT:
            config.student.check_requirements()
        elif task.kind in (TaskKind.AGENT, TaskKind.EMBEDDINGS):
            agent = config.agents[task.id.subject]
            agent.check_requirements()
            # An agent stored by 0.1.0 has no embeddings task, and trains them itself.
            if Input.EMBEDDINGS not in task.input_keys:
                _require_gensim(task.id.subject, agent.get_prerequisites().embeddings)
