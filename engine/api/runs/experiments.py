"""An experiment before it runs: its configuration and its plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypedDict

import engine
from engine.api.runs.external_inputs import describe_external_inputs
from engine.api.runs.requirements import check_requirements
from engine.config.experiment import Config
from engine.config.loading import read_document, resolve_config
from engine.config.resolved import TomlTable
from engine.plan.corpus_metadata import TextMetadata
from engine.plan.disk_estimate import estimate_disk_bytes
from engine.plan.labels import TaskKind, TaskLabel
from engine.plan.task import TaskSpec
from engine.plan.tasks import list_nodes, plan_tasks
from engine.roles import MONO
from engine.store.preprocessing import read_texts
from engine.store.workspace import Workspace


@dataclass(frozen=True)
class Experiment:
    document: TomlTable
    """The parsed TOML file, before validation."""
    config_directory: Path
    """The directory that relative paths in `document` resolve against."""
    name: str = "run"
    """The default name of its run."""

    @classmethod
    def from_file(cls, path: Path, overrides: Sequence[str] = ()) -> "Experiment":
        """Read `path`. The experiment is named after the file, or after the directory of an experiment.toml."""
        config_directory = path.absolute().parent.resolve()
        name = (config_directory.name or "run") if path.stem == "experiment" else path.stem
        return cls(read_document(path, overrides), config_directory, name)

    @classmethod
    def load_demo(cls, overrides: Sequence[str] = ()) -> "Experiment":
        package_directory = Path(engine.__file__).resolve().parent
        sample_directory = package_directory / "sample_data"  # in a wheel
        if not sample_directory.is_dir():
            sample_directory = package_directory.parent / "sample_data"  # in a checkout
        return cls(read_document(sample_directory / "experiment.toml", overrides), sample_directory, "demo")

    @cached_property
    def config(self) -> Config:
        return resolve_config(self.document)

    def read_texts(self, staging_directory: Path | None = None) -> dict[str, TextMetadata]:
        """Read and validate every input file, and store the texts in `staging_directory` if it is given."""
        return read_texts(self.config.data, self.config_directory, staging_directory)

    def check_requirements(self) -> None:
        """Raise UserError if a package or a pretrained model that the experiment needs is unavailable."""
        check_requirements(self.config, self.config_directory)


class PlannedNode(TypedDict):
    id: str
    level: int
    lines: int
    direction: str
    reused: bool


class PlannedTask(TypedDict):
    id: TaskLabel
    kind: TaskKind
    reused: bool


class ExperimentPlan(TypedDict):
    """The output of `engine plan --json`."""

    pairs: int
    nodes: list[PlannedNode]
    roots: dict[str, int]
    """The number of monolingual lines, by language."""
    tasks: list[PlannedTask]
    disk_bytes: int
    """The estimated disk usage of the tasks that are not reused."""


def list_unfinished_tasks(workspace: Workspace, tasks: Sequence[TaskSpec]) -> list[TaskSpec]:
    """Return the tasks whose artifact is missing, corrupt or outdated, and the tasks that depend on those.

    `tasks` must be in topological order. Verification reads every artifact.
    """
    unfinished_tasks: dict[str, TaskSpec] = {}
    for task in tasks:
        inputs = {role: workspace.get_artifact(key) for role, key in task.input_keys.items()}
        has_unfinished_input = any(key in unfinished_tasks for key in task.input_keys.values())
        if has_unfinished_input or not workspace.get_artifact(task.key).is_up_to_date(inputs):
            unfinished_tasks[task.key] = task
    return list(unfinished_tasks.values())


def plan_experiment(
    workspace: Workspace, experiment: Experiment, texts: Mapping[str, TextMetadata] | None = None
) -> ExperimentPlan:
    """Return the translation tree and its cost, without starting a run. Pass `texts` to avoid rereading the files."""
    config = experiment.config
    external_inputs = describe_external_inputs(config, experiment.config_directory, workspace)
    texts = texts or experiment.read_texts()
    tasks = plan_tasks(config, texts, external_inputs, until=None)
    unfinished_tasks = list_unfinished_tasks(workspace, tasks)
    unfinished_keys = {task.key for task in unfinished_tasks}
    is_reused = {task.id: task.key not in unfinished_keys for task in tasks}
    line_counts = {language: texts[MONO.get_role(language)].lines for language in config.data.languages}
    nodes = [
        PlannedNode(
            id=node.id,
            level=node.level,
            lines=line_counts[node.root],
            direction=f"{node.parent.language}-{node.language}",
            reused=is_reused[TaskLabel.create(TaskKind.TRANSLATE, node.id)],
        )
        for node in list_nodes(config)
    ]
    return ExperimentPlan(
        pairs=sum(node["lines"] for node in nodes),
        nodes=nodes,
        roots=line_counts,
        tasks=[PlannedTask(id=task.id, kind=task.kind, reused=is_reused[task.id]) for task in tasks],
        disk_bytes=estimate_disk_bytes(config, texts, unfinished_tasks),
    )
