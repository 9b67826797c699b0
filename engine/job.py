"""The input of a worker, and its channel for progress reports. Workers never open the database."""

import json
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, cast

from engine.config.resolved import ResolvedConfig
from engine.errors import StopRequested
from engine.plan.labels import TaskKind
from engine.plan.task_settings import CorpusSettings, ExternalInputs, TaskSettings
from engine.roles import MONO, TextSet
from engine.store.corpus import Corpus
from engine.store.events import CheckpointEvent, MetricsEvent, ProgressEvent, ResumeEvent, WorkerEvent
from engine.store.workspace import Workspace
from engine.text.indexed import IndexedText

_PROGRESS_INTERVAL_SECONDS = 0.5


@dataclass(frozen=True)
class Runtime:
    """How to run a model. None of this is part of a task's key."""

    device: str
    threads: int
    config_directory: str
    config: ResolvedConfig
    external_inputs: Mapping[str, ExternalInputs] = field(default_factory=dict)
    """By model name, as of when the run was queued. Empty outside a worker, where no output is stored."""


@dataclass(frozen=True)
class JobSpec:
    """The content of a job file."""

    key: str
    kind: str
    attempt: int
    settings: TaskSettings
    input_keys: dict[str, str]
    valid_keys: dict[str, str]
    """The keys of the valid set by language. It is only for the curves, and so is not an input."""
    runtime: Runtime

    @classmethod
    def load(cls, path: Path) -> Self:
        fields = json.loads(path.read_bytes())
        return cls(**fields | {"runtime": Runtime(**fields["runtime"])})


class Job[Settings: TaskSettings]:
    """One attempt at a task. The task reads `inputs`, writes `output`, and keeps checkpoints in `scratch`."""

    def __init__(self, workspace: Workspace, spec: JobSpec) -> None:
        self.workspace = workspace
        self.spec = spec
        self.runtime = spec.runtime
        self.languages = spec.settings["languages"]
        self.inputs = {role: workspace.get_artifact(key) for role, key in spec.input_keys.items()}
        self.output = workspace.get_artifact(spec.key)
        self._task_directory = workspace.get_task_directory(spec.key)
        self.scratch = self._task_directory.scratch_directory
        self._is_stop_requested = False
        self._is_stop_deferred = False
        self._start_time = time.monotonic()
        self._first_step = 0
        self._sentence_count = 0
        self._last_report_time = 0.0
        self._pending_progress: ProgressEvent | None = None

    @property
    def settings(self) -> Settings:
        return cast(Settings, self.spec.settings)

    def open_text(self, text_set: TextSet, language: str) -> IndexedText:
        return IndexedText(self.inputs[text_set.get_role(language)].path)

    def open_monolingual_texts(self) -> list[IndexedText]:
        """Return the lines of each language, in the order of `languages`."""
        return [self.open_text(MONO, language) for language in self.languages]

    def open_corpus(self: "Job[CorpusSettings]") -> Corpus:
        return Corpus(self.languages, self.inputs, self.settings["shard_lines"])

    def list_directions(self) -> list[tuple[str, str]]:
        first, second = self.languages
        return [(first, second), (second, first)]

    def request_stop(self) -> None:
        """Raise `StopRequested` on the first request, unless requests are deferred."""
        was_requested = self._is_stop_requested
        self._is_stop_requested = True
        if not self._is_stop_deferred and not was_requested:
            raise StopRequested

    def is_stop_requested(self) -> bool:
        return self._is_stop_requested

    @contextmanager
    def defer_stop_requests(self) -> Iterator[None]:
        """Inside this context the task must poll `is_stop_requested`, so that it can save a checkpoint first."""
        self._is_stop_deferred = True
        try:
            yield
        finally:
            self._is_stop_deferred = False

    def emit_event(self, event: WorkerEvent) -> None:
        self._task_directory.append_event(self.spec.attempt, event)

    def report_resume(self, step: int) -> None:
        """Report the step or shard that this attempt starts from, which is 0 without a checkpoint."""
        if step:
            logging.info("resumed from %s %d", TaskKind(self.spec.kind).progress_unit, step)
        self._start_time = time.monotonic()
        self._first_step = step
        self.emit_event(ResumeEvent(step))

    def report_checkpoint(self) -> None:
        self._flush_progress()  # After a stop, the displayed progress is then where a resume starts.
        self.emit_event(CheckpointEvent())

    def report_progress(self, done: int, total: int, sentences: int = 0) -> None:
        """`done` and `total` count steps or shards. `sentences` counts those processed since the last call."""
        self._sentence_count += sentences
        now = time.monotonic()
        elapsed_seconds = max(now - self._start_time, 1e-6)
        seconds_left = elapsed_seconds * (total - done) / max(1, done - self._first_step)
        self._pending_progress = ProgressEvent(done, self._sentence_count / elapsed_seconds, seconds_left)
        is_due = now - self._last_report_time > _PROGRESS_INTERVAL_SECONDS
        if is_due or done == total or self.spec.kind == TaskKind.TRANSLATE:
            self._flush_progress()

    def _flush_progress(self) -> None:
        if self._pending_progress:
            self.emit_event(self._pending_progress)
            self._pending_progress = None
            self._last_report_time = time.monotonic()

    def report_metrics(self, step: int, values: dict[str, float]) -> None:
        if values:
            logging.info("step %d: %s", step, ", ".join(f"{name} {value:.2f}" for name, value in values.items()))
            self.emit_event(MetricsEvent(step, values))
