"""Training the `xlm` agent."""

from engine.agents.nmt.initialization import AgentInitializer
from engine.agents.transformer_training import Phase, train_transformer
from engine.agents.xlm.spec import XlmAgent
from engine.job import Job
from engine.neural.training.masked_lm import MaskedLmSampler, copy_encoder_into_decoder
from engine.plan.task_results import TrainingResult
from engine.plan.task_settings import AgentTaskSettings


def train_agent(job: Job[AgentTaskSettings]) -> TrainingResult:
    settings = XlmAgent.from_payload(job.settings["agent"])
    initializer = AgentInitializer(job, settings)
    pretraining_settings = settings.model_copy(
        update={"steps": settings.pretraining_steps, "batch_size": settings.pretraining_batch_size}
    )
    masked_sampler = MaskedLmSampler(initializer.corpora, initializer.initial_model.spec, settings.mask_share)
    phases = [
        Phase(pretraining_settings, masked_sampler, initializer.initialize_weights),
        Phase(settings, initializer.sampler, copy_encoder_into_decoder, job.list_directions()),
    ]
    return train_transformer(job, initializer.initial_model, phases) | {"started_from": settings.init}
