"""The JSON form of a validated `Config`, for processes that read a stored run without importing pydantic."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from engine.config.methods import Method

type TomlTable = dict[str, Any]
"""User input that has not been validated."""


class ModelTable(TypedDict):
    """The settings of an agent or student. Only the class of its `kind` knows the other keys."""

    kind: str


class DataTable(TypedDict):
    languages: list[str]
    mono: list[str | list[str]]
    valid: list[str] | None
    test: list[str] | None
    tests: dict[str, list[str]]
    dictionary: str | None
    synthetic: bool


class TranslationTable(TypedDict):
    beam: int
    shard_lines: int | None


class ScoreTable(TypedDict):
    tokenize: str | dict[str, str] | None
    beam: int
    ensemble: bool


class ComputeTable(TypedDict):
    device: Literal["auto", "cpu", "cuda"]
    cores: int | None
    gpus: list[int] | None
    tasks_per_gpu: int
    processes_per_model: int
    precision: Literal["auto", "float32", "bfloat16"]
    checkpoint_seconds: float


class SlurmJobTable(TypedDict):
    partition: str | None
    account: str | None
    qos: str | None
    constraint: str | None
    gpus: int | None
    gpu_type: str | None
    cpus: int | None
    memory_gb: float | None
    minutes: int | None
    setup: list[str] | None
    options: dict[str, str | int | bool] | None


class SlurmTable(SlurmJobTable):
    jobs_per_agent: int
    warning_seconds: int
    poll_seconds: float
    agent: SlurmJobTable
    translate: SlurmJobTable
    student: SlurmJobTable
    cpu: SlurmJobTable


class ResolvedConfig(TypedDict):
    preset: str
    n: int
    k: int
    seed: int
    method: Method
    executor: Literal["local", "slurm"]
    data: DataTable
    agents: Mapping[str, ModelTable]
    student: ModelTable
    translation: TranslationTable
    score: ScoreTable
    compute: ComputeTable
    slurm: SlurmTable
