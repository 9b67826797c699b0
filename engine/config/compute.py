"""Where and how tasks run. No result depends on these settings."""

import re
from typing import Annotated, Literal

from pydantic import Field, field_validator

from engine.config.fields import NonNegativeInt, PositiveInt, Section

_RESERVED_FLAGS = {
    *("array", "chdir", "clusters", "error", "export", "job-name", "output", "parsable", "requeue", "signal"),
    *("wait", "wrap"),
}


class Compute(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` selects the GPUs if there are any."""
    cores: PositiveInt | None = None
    """The most cores that this run uses. By default, all."""
    gpus: list[NonNegativeInt] | None = None
    """The GPUs to use, as indices among the visible ones. By default, all."""
    tasks_per_gpu: PositiveInt = 1
    """How many tasks share one GPU."""
    processes_per_model: PositiveInt = 1
    """Train each Transformer on this many GPUs, or CPU processes, at the same global batch."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The training precision. `auto` selects mixed precision where the hardware has it."""
    checkpoint_seconds: Annotated[float, Field(gt=0)] = 30
    """The time between checkpoints."""


class SlurmJob(Section):
    partition: str | None = None
    """The partition to submit to. By default, the cluster chooses."""
    account: str | None = None
    """The account to charge."""
    qos: str | None = None
    """The quality of service."""
    constraint: str | None = None
    """The features that a node must have."""
    gpus: NonNegativeInt | None = None
    """The most GPUs for each job. By default, what its task uses, if the partition has any."""
    gpu_type: str | None = None
    """As in "a100"."""
    cpus: PositiveInt | None = None
    """Cores for each job, and so its threads. By default one; for training, two a GPU or one a process."""
    memory_gb: Annotated[float, Field(gt=0)] | None = None
    """Memory for each job. By default, the cluster chooses."""
    minutes: PositiveInt | None = None
    """Each job's time limit, by default 240. A task that needs longer continues in another job."""
    setup: list[str] | None = None
    """Shell lines that run first, such as `module load cuda`."""
    options: dict[str, str | int | bool] | None = None
    """Any other flags of sbatch, by their long names."""

    @field_validator("options")
    @classmethod
    def _check_option_names(cls, options: dict[str, str | int | bool] | None) -> dict[str, str | int | bool] | None:
        for name in options or ():
            if not re.fullmatch("[a-z]+(-[a-z]+)*", name):
                raise ValueError(f'{name!r} is not the long name of a flag, as in "mail-type"')
            if name in _RESERVED_FLAGS:
                raise ValueError(f"{name} cannot be set: the executor could not follow such a job")
        return options


class Slurm(SlurmJob):
    jobs_per_agent: PositiveInt = 1
    """How many jobs translate with one agent at a time. Its nodes are divided among them."""
    warning_seconds: Annotated[int, Field(ge=1, le=65_535, strict=True)] = 120
    """How long before the time limit a job saves a checkpoint and ends: at most a quarter of the limit."""
    poll_seconds: Annotated[float, Field(gt=0)] = 15
    """The time between calls to squeue."""
    agent: SlurmJob = SlurmJob()
    """Overrides for training agents."""
    translate: SlurmJob = SlurmJob()
    """Overrides for cross-translating, checking and scoring."""
    student: SlurmJob = SlurmJob()
    """Overrides for training students."""
    cpu: SlurmJob = SlurmJob()
    """Overrides for work that uses no GPU: subwords, lexicons, embeddings, phrase-based agents and analysis."""
