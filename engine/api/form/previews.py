"""Previews for a configuration that is being edited: path completions, file contents and the plan."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from engine.api.runs.experiments import Experiment, ExperimentPlan, plan_experiment
from engine.config.data import Data, resolve_path
from engine.config.experiment import Config
from engine.errors import UserError
from engine.plan.corpus_metadata import TextMetadata
from engine.plan.tasks import list_nodes
from engine.store.workspace import Workspace
from engine.text.reading import read_lines

__all__ = [
    "CachingPlanner",
    "ExperimentPlan",
    "FileInfo",
    "PathCompletion",
    "list_node_ids",
    "list_path_completions",
    "resolve_path",
    "scan_files",
]

_PREVIEW_LINE_COUNT = 6
_LINES_PER_UPDATE = 50_000
_MAX_COMPLETIONS = 2000


@dataclass(frozen=True)
class PathCompletion:
    path: str
    """The completed input. It ends with a slash for a directory."""
    size: int | None
    """The file size in bytes, or None for a directory."""


@dataclass(frozen=True)
class FileInfo:
    first_lines: list[str]
    line_count: int
    is_complete: bool
    """Whether `line_count` is final."""


def list_path_completions(base_directory: Path, prefix: str) -> list[PathCompletion]:
    """Return the paths that start with `prefix`, directories first. An empty name prefix omits hidden entries."""
    name_prefix = prefix.rpartition("/")[2]
    directory_prefix = prefix.removesuffix(name_prefix)

    def is_match(entry: os.DirEntry[str]) -> bool:
        return entry.name.startswith(name_prefix) if name_prefix else not entry.name.startswith(".")

    completions = []
    with suppress(OSError, ValueError), os.scandir(resolve_path(base_directory, Path(directory_prefix))) as entries:
        for entry in islice(filter(is_match, entries), _MAX_COMPLETIONS):
            path = directory_prefix + entry.name
            with suppress(OSError):
                if entry.is_dir():
                    completions.append(PathCompletion(f"{path}/", None))
                else:
                    completions.append(PathCompletion(path, entry.stat().st_size))
    return sorted(completions, key=lambda completion: (completion.size is not None, completion.path))


def scan_files(base_directory: Path, patterns: Any, encoding: str, language: str | None = None) -> Iterator[FileInfo]:
    """Yield the first lines of the files at once, and then a growing line count until it is complete.

    `patterns` is the unvalidated value of a data setting: a path, a glob, or a list of them.
    """
    try:
        data = Data(languages=("a", "b"), mono=(patterns, patterns), encoding=encoding)
    except ValidationError as error:
        raise UserError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    paths = data.list_mono_files(base_directory)["a"]
    for path in paths:
        if not os.path.isfile(path):  # noqa: PTH113  # Path.is_file raises on an overlong name
            raise UserError(f"no such file: {path}")
    lines = (line for path in paths for line in read_lines(path, data.encoding, language))
    first_lines = list(islice(lines, _PREVIEW_LINE_COUNT))
    line_count = chunk_line_count = len(first_lines)
    while chunk_line_count:
        yield FileInfo(first_lines, line_count, is_complete=False)
        chunk_line_count = sum(1 for _ in islice(lines, _LINES_PER_UPDATE))
        line_count += chunk_line_count
    yield FileInfo(first_lines, line_count, is_complete=True)


def list_node_ids(config: Config) -> list[str]:
    return [node.id for node in list_nodes(config)]


class CachingPlanner:
    """Plans successive experiments, and rereads the input files only when they or the data settings have changed."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # A key and its texts, in one attribute so that a thread replaces both atomically.
        self._cache: tuple[object, dict[str, TextMetadata]] = (None, {})

    def build_plan(self, experiment: Experiment) -> ExperimentPlan:
        data = experiment.config.data
        modification_times = [
            (path, path.stat().st_mtime_ns if path.exists() else None)
            for path in data.list_files(experiment.config_directory)
        ]
        key = (data, modification_times)
        cached_key, texts = self._cache
        if key != cached_key:
            texts = experiment.read_texts()
            self._cache = (key, texts)
        return plan_experiment(self._workspace, experiment, texts)
