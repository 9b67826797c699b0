"""Training a Transformer as a task, with validation curves, checkpoints and a saved model."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from engine.agents.distributed_launcher import join_process_group
from engine.agents.validation import report_validation
from engine.agents.vocabulary import InitialModel
from engine.config.transformer import Training
from engine.job import Job
from engine.neural.device import open_device
from engine.neural.model.transformer import Transformer
from engine.neural.model_config import SequenceGenerator
from engine.neural.model_directory import ModelDirectory
from engine.neural.search.translator import NeuralTranslator
from engine.neural.training.distributed import ProcessGroup
from engine.neural.training.sampling import ExampleSampler
from engine.neural.training.trainer import Trainer
from engine.plan.task_results import TrainingResult
from engine.plan.task_settings import TrainingSettings

_GPU_SWITCH_INTERVAL_SECONDS = 1e-4
"""At Python's default of 5 ms, each launch would wait about one step for the sampling thread to release the GIL."""


@dataclass
class Phase:
    """A range of training steps with its own optimizer and schedule."""

    settings: Training
    sampler: ExampleSampler
    initialize_weights: Callable[[Transformer], None]
    """Sets the initial weights, or adapts those of the previous phase."""
    directions: Sequence[tuple[str, str]] = ()
    """The directions that the model can translate in this phase."""


@dataclass
class _PhaseObserver:
    """Reports the steps of a phase as steps of the whole task."""

    job: Job[TrainingSettings]
    first_step: int
    total_steps: int

    def is_stop_requested(self) -> bool:
        return self.job.is_stop_requested()

    def report_checkpoint(self) -> None:
        self.job.report_checkpoint()

    def report_progress(self, done: int, sentences: int) -> None:
        self.job.report_progress(self.first_step + done, self.total_steps, sentences)

    def report_metrics(self, step: int, values: dict[str, float]) -> None:
        self.job.report_metrics(self.first_step + step, values)


def train_transformer(
    job: Job[TrainingSettings], initial_model: InitialModel, phases: Sequence[Phase]
) -> TrainingResult:
    device = open_device(job.runtime.device)
    if device.type == "cuda":
        sys.setswitchinterval(_GPU_SWITCH_INTERVAL_SECONDS)
    with join_process_group(job, device) as process_group:
        trainer = _run_phases(job, initial_model, phases, device, process_group)
    if process_group.is_primary:
        target_indices = [initial_model.spec.languages.index(target) for _, target in phases[-1].directions]
        output_directory = ModelDirectory(job.output.path)
        output_directory.save_model_and_subwords(trainer.ema_model, initial_model.subwords, target_indices)
    return {"precision": trainer.precision, "skipped": dict(trainer.skipped)}


def _run_phases(
    job: Job[TrainingSettings],
    initial_model: InitialModel,
    phases: Sequence[Phase],
    device: torch.device,
    process_group: ProcessGroup,
) -> Trainer:
    """Return the trainer of the last phase."""
    compute = job.runtime.config["compute"]
    seed = job.settings["seed"]
    torch.set_num_threads(max(1, job.runtime.threads // process_group.world_size))
    torch.manual_seed(seed)
    model = Transformer(initial_model.spec, phases[-1].settings.dropout).to(device)
    total_steps = sum(phase.settings.steps for phase in phases)

    def run_phase(index: int) -> Trainer:
        """Run the earlier phases first, unless this one has a checkpoint."""
        phase = phases[index]
        first_step = sum(earlier.settings.steps for earlier in phases[:index])
        checkpoint_directory = job.scratch / f"phase-{index}"
        trainer = Trainer(
            model, phase.settings, seed + index, checkpoint_directory, compute["precision"], process_group
        )
        observer = _PhaseObserver(job, first_step, total_steps)
        if trainer.restore_checkpoint():
            job.report_resume(first_step + trainer.step)
        else:
            if index:
                run_phase(index - 1)
            else:
                job.report_resume(0)
            trainer.initialize_weights(phase.initialize_weights, observer)

        def validate_model(step: int, generator: SequenceGenerator) -> None:
            translator = NeuralTranslator(initial_model.spec, initial_model.subwords, generator)
            report_validation(job, translator, phase.directions, first_step + step)

        with job.defer_stop_requests():
            validator = validate_model if phase.directions else None
            trainer.train(phase.sampler, observer, validator, compute["checkpoint_seconds"])
        return trainer

    return run_phase(len(phases) - 1)
