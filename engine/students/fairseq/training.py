"""Training the `fairseq` student in a fairseq-train subprocess, and saving it as a built-in Transformer."""

import json
import logging
import math
import time
from pathlib import Path
from typing import TypedDict

import torch

from engine.agents.validation import report_validation
from engine.agents.vocabulary import load_subwords
from engine.analysis.metrics import CurveType
from engine.errors import StopRequested, TaskError, UserError
from engine.fairseq.trainer import FairseqTrainer
from engine.files import fsync_path, write_json
from engine.formats.fairseq.checkpoint import read_checkpoint
from engine.formats.fairseq.conversion import convert_checkpoint
from engine.formats.fairseq.dataset import iterate_corpus_shards, write_data_directory
from engine.job import Job
from engine.neural.device import open_device, select_precision
from engine.neural.model.transformer import Transformer
from engine.neural.model_directory import ModelDirectory
from engine.neural.training.checkpoints import CheckpointStore, load_checkpoint
from engine.plan.task_results import TrainingResult
from engine.plan.task_settings import StudentTaskSettings
from engine.students.fairseq.arguments import build_training_arguments
from engine.students.fairseq.spec import FairseqStudent

_SNAPSHOT_COUNT = 20
_LOSS_POINT_COUNT = 400


class _DataSummary(TypedDict):
    skipped: dict[str, int]
    target_pieces: list[list[int]]


class _StudentTraining:
    def __init__(self, job: Job[StudentTaskSettings], settings: FairseqStudent) -> None:
        self._job = job
        self._settings = settings
        self._compute = job.runtime.config["compute"]
        self._target = job.settings["target"]
        self._source = next(language for language in job.languages if language != self._target)
        self._checkpoints = CheckpointStore(job.scratch)
        self._data_directory = job.scratch / "data"
        self._snapshot_steps = sorted(
            {math.ceil(settings.steps * number / _SNAPSHOT_COUNT) for number in range(1, _SNAPSHOT_COUNT + 1)}
        )
        # The last step is averaged too, from its checkpoint.
        self._saved_snapshot_steps = self._snapshot_steps[-settings.average_checkpoints : -1]
        self._precision = self._select_precision()
        self._subwords = load_subwords(job)
        self._data_summary = self._prepare_data()

    def _select_precision(self) -> str:
        """fairseq's mixed precision is float16, and only for a GPU."""
        device = open_device(self._job.runtime.device)
        is_mixed = device.type == "cuda" and "float32" not in (self._compute["precision"], select_precision(device))
        return "float16" if is_mixed else "float32"

    def _prepare_data(self) -> _DataSummary:
        summary_path = self._data_directory / "summary.json"
        if not summary_path.exists():
            logging.info("writing the corpus for fairseq")
            shards = iterate_corpus_shards(self._job.open_corpus())
            data = write_data_directory(
                self._data_directory, self._job.languages, shards, self._subwords, self._settings.max_length
            )
            write_json(summary_path, _DataSummary(skipped=data.skip_counts, target_pieces=data.target_vocabulary_ids))
        summary: _DataSummary = json.loads(summary_path.read_bytes())
        return summary

    def train_model(self) -> TrainingResult:
        job = self._job
        arguments = build_training_arguments(
            self._settings, self._data_directory, self._source, self._target, job.settings["seed"]
        )
        if job.runtime.device == "cpu":
            arguments.append("--cpu")
        if self._precision == "float16":
            arguments.append("--fp16")
        step = 0
        if latest_checkpoint := self._checkpoints.find_latest_valid():
            step = int(latest_checkpoint.name.split("-")[1])
            arguments.append(f"--restore-file={latest_checkpoint}")
        job.report_resume(step)
        if step < self._settings.steps:
            with FairseqTrainer(arguments, job.runtime.threads) as trainer, job.defer_stop_requests():
                self._run_steps(trainer)
        self._save_model(self._average_snapshots(), job.output.path)
        return {"precision": self._precision, "skipped": self._data_summary["skipped"]}

    def _run_steps(self, trainer: FairseqTrainer) -> None:
        job = self._job
        total_steps = self._settings.steps
        loss_interval = min(100, max(5, total_steps // _LOSS_POINT_COUNT))
        step = token_count = 0
        loss_sum = 0.0
        last_checkpoint_time = time.monotonic()
        while step < total_steps:
            update = trainer.train_step()
            step = update.step
            loss_sum += update.nll_loss * update.token_count
            token_count += update.token_count
            job.report_progress(step, total_steps, update.sentence_count)
            if step % loss_interval == 0 or step == total_steps:
                job.report_metrics(step, {CurveType.LOSS.format_name("translation"): loss_sum / token_count})
                loss_sum, token_count = 0.0, 0
            is_stopping = job.is_stop_requested()
            is_checkpoint_due = time.monotonic() - last_checkpoint_time >= self._compute["checkpoint_seconds"]
            if is_stopping or is_checkpoint_due or step in (1, *self._snapshot_steps):
                self._save_checkpoint(trainer, step)
                last_checkpoint_time = time.monotonic()
            if is_stopping:
                raise StopRequested

    def _save_checkpoint(self, trainer: FairseqTrainer, step: int) -> None:
        job = self._job
        path = job.scratch / "newest.pt"
        trainer.save_checkpoint(path)
        fsync_path(path)
        if step == 1:
            self._load_model(path)  # Flags that give an unsupported architecture fail now, not after the training.
        if step in self._snapshot_steps:
            model = self._load_model(path)
            if step in self._saved_snapshot_steps:
                self._get_snapshot_store(step).save_state(step, model.state_dict())
            preview = self._save_model(model, job.scratch / "preview")
            translator = preview.load_translator(job.runtime.device, job.runtime.threads)
            report_validation(job, translator, [(self._source, self._target)], step)
        self._checkpoints.register_file(step, path)
        job.report_checkpoint()

    def _get_snapshot_store(self, step: int) -> CheckpointStore:
        return CheckpointStore(self._job.scratch / f"snapshot-{step}")

    def _load_model(self, checkpoint_path: Path) -> Transformer:
        checkpoint = read_checkpoint(checkpoint_path)
        target_vocabulary_ids = self._data_summary["target_pieces"]
        return convert_checkpoint(checkpoint, self._job.languages, target_vocabulary_ids, self._settings.max_length)

    def _save_model(self, model: Transformer, path: Path) -> ModelDirectory:
        directory = ModelDirectory(path)
        directory.save_model_and_subwords(model, self._subwords, [self._job.languages.index(self._target)])
        return directory

    def _average_snapshots(self) -> Transformer:
        last_checkpoint = self._checkpoints.find_latest_valid()
        assert last_checkpoint is not None
        model = self._load_model(last_checkpoint)
        paths = [self._get_snapshot_store(step).find_latest_valid() for step in self._saved_snapshot_steps]
        for model_count, path in enumerate(filter(None, paths), start=2):
            snapshot = load_checkpoint(path)
            for name, weight in model.state_dict().items():
                weight.lerp_(snapshot[name], 1 / model_count)
        return model


def train_student(job: Job[StudentTaskSettings]) -> TrainingResult:
    torch.set_num_threads(job.runtime.threads)
    settings = FairseqStudent.from_payload(job.settings["student"])
    try:
        settings.check_requirements()
        return _StudentTraining(job, settings).train_model()
    except UserError as error:
        raise TaskError(str(error)) from error
