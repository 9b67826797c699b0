"""Translating new text with a run's models, and scoring files."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, get_args

from engine.analysis.metrics import Scores
from engine.api.run_queries import load_run
from engine.api.runs.external_inputs import get_finished_model_task
from engine.config.methods import STUDENT
from engine.errors import UserError
from engine.formats.model import Model
from engine.job import Runtime
from engine.runner.devices import select_local_devices
from engine.store.workspace import Workspace
from engine.text.reading import read_parallel, read_stream

_MAX_THREADS = 8


class RunTranslator:
    """One finished model of a run, in one direction. On a GPU it imports torch."""

    def __init__(
        self,
        workspace: Workspace,
        name: str,
        source: str,
        target: str,
        model: str = STUDENT,
        device: str | None = None,
    ) -> None:
        run = load_run(workspace, name)
        task = get_finished_model_task(run, model, source, target)
        requested_device = device or ("cpu" if run.config["compute"]["device"] == "cpu" else "auto")
        devices = select_local_devices(requested_device)
        runtime = Runtime(
            "cuda" if devices["gpus"] else "cpu", min(_MAX_THREADS, devices["cores"]), run.config_directory, run.config
        )
        self._model = Model(workspace.get_artifact(task.key), runtime)
        self._direction = (source, target)
        self._default_beam_size = run.config["score"]["beam"]

    def translate(self, lines: Iterable[str], beam: int | None = None) -> Iterator[str]:
        return self._model.translate_stream(lines, *self._direction, beam or self._default_beam_size)

    def translate_file(self, stream: IO[bytes], beam: int | None = None) -> Iterator[str]:
        return self.translate(read_stream(stream, "standard input"), beam)


def score_files(hypothesis_path: Path, reference_paths: Sequence[Path], tokenize: str) -> Scores:
    from engine.analysis.scores import compute_scores
    from engine.config.fields import Tokenizer

    if tokenize not in get_args(Tokenizer):
        raise UserError(f"unknown tokenizer {tokenize!r}; choose from {', '.join(get_args(Tokenizer))}")
    hypotheses, *reference_sets = read_parallel([hypothesis_path, *reference_paths])
    return compute_scores(hypotheses, reference_sets, tokenize)
