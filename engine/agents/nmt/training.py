"""Training the `nmt` agent."""

from engine.agents.nmt.initialization import AgentInitializer
from engine.agents.nmt.spec import NmtAgent
from engine.agents.transformer_training import Phase, train_transformer
from engine.job import Job
from engine.plan.task_results import TrainingResult
from engine.plan.task_settings import AgentTaskSettings


def train_agent(job: Job[AgentTaskSettings]) -> TrainingResult:
    settings = NmtAgent.from_payload(job.settings["agent"])
    initializer = AgentInitializer(job, settings)
    phase = Phase(settings, initializer.sampler, initializer.initialize_weights, job.list_directions())
    return train_transformer(job, initializer.initial_model, [phase]) | {"started_from": settings.init}
