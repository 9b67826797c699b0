"""The training loop of agents and students.

Every random draw is seeded by the window or the step, and a checkpoint contains the remaining steps of its window, so a
resumed run is bit-identical to an uninterrupted one.
"""

import copy
import json
import logging
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import torch

from engine.errors import StopRequested
from engine.neural.data.batches import StepBatches
from engine.neural.data.examples import Examples
from engine.neural.device import select_precision, supports_fused_kernels
from engine.neural.model.transformer import Transformer
from engine.neural.model_config import SequenceGenerator
from engine.neural.search.torch_generator import TorchGenerator
from engine.neural.training.checkpoints import CheckpointStore, load_checkpoint
from engine.neural.training.distributed import ProcessGroup
from engine.neural.training.loss_log import LossLog
from engine.neural.training.optimizer import Optimizer, OptimizerConfig
from engine.neural.training.padded_gradients import PaddedGradients
from engine.neural.training.sampling import ExampleSampler, SamplingWindow, prefetch_examples
from engine.text.subwords import PAD

if TYPE_CHECKING:
    from engine.neural.gpu.search import GpuGenerator
    from engine.neural.training.packed_gradients import PackedGradients

_MAX_FAILED_STEPS = 20
_LOSS_REPORT_COUNT = 400
_VALIDATION_COUNT = 20


class TrainingConfig(OptimizerConfig, Protocol):
    batch_size: int
    round_steps: int
    """The number of steps in a sampling window."""
    label_smoothing: float


class TrainingObserver(Protocol):
    def is_stop_requested(self) -> bool: ...
    def report_checkpoint(self) -> None: ...
    def report_progress(self, step: int, sentence_count: int) -> None: ...
    def report_metrics(self, step: int, values: dict[str, float]) -> None: ...


class Trainer:
    def __init__(
        self,
        model: Transformer,
        config: TrainingConfig,
        seed: int,
        scratch_directory: Path,
        precision: str = "auto",
        process_group: ProcessGroup | None = None,
    ) -> None:
        self.model = model.train()
        self.ema_model = copy.deepcopy(model).eval().requires_grad_(False)
        self.device = model.embeddings.device
        self.precision = select_precision(self.device) if precision == "auto" else precision
        self.step = 0
        self.skipped: Counter[str] = Counter()
        self._config = config
        self._seed = seed
        self._process_group = process_group or ProcessGroup()
        self._ct2_directory = scratch_directory / f"ct2-{self._process_group.rank}"
        self._checkpoints = CheckpointStore(scratch_directory)
        self._loss_log = LossLog(min(_MAX_FAILED_STEPS, config.steps))
        self._examples = Examples.from_records([])
        self._pending_steps: list[StepBatches] = []
        self._is_in_target_vocabulary = model.output_rows.cpu().numpy() >= 0
        self._is_in_target_vocabulary[:, PAD] = True

    # These three are created lazily: an earlier phase may still be training the same model, and a checkpoint may
    # change the precision.
    @cached_property
    def _optimizer(self) -> Optimizer:
        return Optimizer(self.model, self.ema_model, self._config, self.precision)

    @cached_property
    def _gradients(self) -> "PaddedGradients | PackedGradients":
        arguments = (self.model, self._optimizer, self._config.label_smoothing, self.precision)
        if not supports_fused_kernels(self.device, self.precision):
            return PaddedGradients(*arguments)
        from engine.neural.training.packed_gradients import PackedGradients

        return PackedGradients(*arguments)

    @cached_property
    def _gpu_generator(self) -> "GpuGenerator":
        from engine.neural.gpu.search import GpuGenerator

        return GpuGenerator([self.ema_model], self.precision)

    def restore_checkpoint(self) -> bool:
        """Load the latest valid checkpoint, and return whether one exists."""
        local_path = self._checkpoints.find_latest_valid() if self._process_group.is_primary else None
        path = self._process_group.gather(local_path)[0]
        if path:
            self._load_state(load_checkpoint(path))
        return path is not None

    def initialize_weights(self, initialize: Callable[[Transformer], None], observer: TrainingObserver) -> None:
        """Apply `initialize` to the model, broadcast the weights from rank 0, and save the checkpoint of step 0."""
        with torch.no_grad():
            initialize(self.model)
        for weight in self.model.parameters():
            self._process_group.broadcast_in_place(weight.data)
        self.ema_model.load_state_dict(self.model.state_dict())
        self._save_checkpoint(observer)

    def train(
        self,
        sampler: ExampleSampler,
        observer: TrainingObserver,
        validate: Callable[[int, SequenceGenerator], None] | None,
        checkpoint_seconds: float,
    ) -> None:
        """Train until `config.steps`. If `observer` requests a stop, save a checkpoint and raise StopRequested."""
        total_steps = self._config.steps
        loss_report_interval = min(100, max(5, total_steps // _LOSS_REPORT_COUNT))
        windows = self._iterate_windows(self.step + len(self._pending_steps))
        sampled_windows = prefetch_examples(sampler, windows, self.get_generator, self._process_group)
        start_time = last_save_time = time.monotonic()
        sampling_seconds = 0.0
        while self.step < total_steps:
            if not self._pending_steps:
                self._loss_log.synchronize()
                sampling_start_time = time.monotonic()
                self._start_window(*next(sampled_windows))
                sampling_seconds += time.monotonic() - sampling_start_time
            step_batches = self._pending_steps.pop()
            if step_batches:
                self._update_weights(step_batches)
            self.step += 1
            observer.report_progress(self.step, sum(map(len, step_batches)))
            if self.step % loss_report_interval == 0 or self.step == total_steps:
                observer.report_metrics(self.step, self._loss_log.pop_mean_losses())
            if validate and self._process_group.is_primary and self._is_validation_due():
                validate(self.step, self.get_generator())
            is_stopping = self._process_group.reduce_any(observer.is_stop_requested())
            if is_stopping or self.step == total_steps or time.monotonic() - last_save_time >= checkpoint_seconds:
                self._save_checkpoint(observer)
                last_save_time = time.monotonic()
            if is_stopping:
                raise StopRequested
        if sampling_seconds:
            percentage = 100 * sampling_seconds / (time.monotonic() - start_time)
            logging.info("%.0f%% of the time was spent sampling examples, including back-translation", percentage)

    def get_generator(self) -> SequenceGenerator:
        """Return a sequence generator that uses the EMA weights. It is valid until the next step."""
        if supports_fused_kernels(self.device, self.precision):
            self._gpu_generator.refresh_weights()
            return self._gpu_generator
        if self.device.type != "cpu" or not find_spec("ctranslate2"):
            return TorchGenerator(self.ema_model, self.precision)
        from engine.neural.search.ct2_export import export_ct2_model
        from engine.neural.search.ct2_generator import Ct2Generator

        def export_language(language: int) -> Path:
            export_ct2_model(self.ema_model, language, self._ct2_directory)
            return self._ct2_directory

        return Ct2Generator(export_language, torch.get_num_threads())

    def _is_validation_due(self) -> bool:
        """Return whether `step` is one of _VALIDATION_COUNT evenly spaced steps, and the first window is complete."""
        total_steps = self._config.steps
        is_validation_step = self.step * _VALIDATION_COUNT % total_steps < _VALIDATION_COUNT
        return is_validation_step and self.step >= min(total_steps, self._config.round_steps)

    def _iterate_windows(self, first_step: int) -> Iterator[SamplingWindow]:
        batch_size, window_steps = self._config.batch_size, self._config.round_steps
        for step in range(first_step, self._config.steps, window_steps):
            generator = np.random.default_rng([self._seed, step])
            yield SamplingWindow(step, batch_size * step, batch_size * window_steps, generator)

    def _start_window(self, window: SamplingWindow, examples: Examples) -> None:
        targets = examples.targets
        is_in_vocabulary = self._is_in_target_vocabulary[np.repeat(examples.languages, targets.lengths), targets.values]
        usable_indices = np.flatnonzero(targets.count_per_row(~is_in_vocabulary) == 0)
        self.skipped += window.skipped + Counter({"outside the target vocabulary": len(examples) - len(usable_indices)})
        self._examples = examples
        self._pending_steps = self._gradients.form_steps(
            examples, usable_indices, self._config.round_steps, window.generator
        )

    def _update_weights(self, step_batches: StepBatches) -> None:
        rank, world_size = self._process_group.rank, self._process_group.world_size
        seed = random.Random(f"{self._seed}/step/{self.step}").getrandbits(62) + rank
        target_token_count = sum(int(self._examples.target_token_counts[batch].sum()) for batch in step_batches)
        local_batches = [self._examples.take(batch[rank::world_size]) for batch in step_batches if len(batch) > rank]
        nll_sums = self._gradients.compute(local_batches, target_token_count, seed)
        gradient_norm = self._optimizer.apply_gradient(self.step, self._process_group)
        self._loss_log.record(self.step, local_batches, nll_sums, gradient_norm)

    def _save_checkpoint(self, observer: TrainingObserver) -> None:
        self._loss_log.synchronize()
        if self._loss_log.failed_steps or not self._process_group.is_primary:
            return
        pending = [[self._examples.take(batch).to_records() for batch in step] for step in self._pending_steps]
        state = {
            "step": self.step,
            "precision": self.precision,
            "model": self.model.state_dict(),
            "average": self.ema_model.state_dict(),
            "optimiser": self._optimizer.adam.state_dict(),
            "scaler": self._optimizer.scaler.state_dict(),
            # Stored as one string, since loading thousands of small lists with `weights_only` is slow.
            "progress": json.dumps([pending, self.skipped, self._loss_log.nll_sums, self._loss_log.token_counts]),
        }
        self._checkpoints.save_state(self.step, state)
        observer.report_checkpoint()

    def _load_state(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        if self.device.type == "cpu" and state["precision"] != "float16":
            self.precision = state["precision"]
        self.model.load_state_dict(state["model"])
        self.ema_model.load_state_dict(state["average"])
        self._optimizer.adam.load_state_dict(state["optimiser"])
        if state["scaler"]:
            self._optimizer.scaler.load_state_dict(state["scaler"])
        pending, skipped, nll_sums, token_counts = json.loads(state["progress"])
        self._examples = Examples.from_records([record for step in pending for batch in step for record in batch])
        indices = iter(range(len(self._examples)))
        self._pending_steps = [[np.fromiter(indices, np.int64, len(batch)) for batch in step] for step in pending]
        self.skipped.update(skipped)
        self._loss_log.nll_sums.update(nll_sums)
        self._loss_log.token_counts.update(token_counts)
