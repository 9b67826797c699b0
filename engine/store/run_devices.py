"""The hardware assigned to a run, as stored in `Run.devices`."""

from typing import TypedDict


class LocalDevices(TypedDict):
    available_cores: int
    """The core limit of all runs together."""
    cores: int
    """The core limit of this run."""
    affinity: list[int]
    """The CPU affinity of the command that queued the run. Empty if the platform has none."""
    gpus: list[str]
    """GPU ids, in the format of CUDA_VISIBLE_DEVICES."""


class SlurmGroupOptions(TypedDict):
    """What each job of one Slurm group requests."""

    flags: dict[str, str | bool]
    """The flags of sbatch."""
    setup: list[str]
    """Shell lines that run before the workers."""
    cpus: int
    gpus: int


class TaskRequirements(TypedDict):
    """Computed when the run is queued, so that the controller never imports a kind, which may be a plugin."""

    thread_count: int
    """For a local worker."""
    uses_gpu: bool
    """Whether a local worker must wait for a GPU."""
    is_distributed: bool
    """Whether it takes `compute.processes_per_model` GPUs."""
    slurm_group: str | None
    """None if it runs on the controller's machine."""


class RunDevices(LocalDevices):
    slurm: dict[str, SlurmGroupOptions]
    """The options by Slurm group. Empty for the local executor."""
    python: str
    """The interpreter that runs the workers."""
    tasks: dict[str, TaskRequirements]
    """By task key."""
