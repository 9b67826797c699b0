"""Converting the [slurm] table to sbatch flags, and validating them with the cluster before a run is queued."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, cast

from engine.config.resolved import ComputeTable, ResolvedConfig, SlurmJobTable, SlurmTable
from engine.errors import UserError
from engine.plan.labels import TRAINING_KINDS, TaskKind
from engine.runner.resource_requirements import CPU_GROUP, EXTERNAL_TRANSLATION_GROUP, SINGLE_PROCESS_SUFFIX
from engine.runner.slurm_commands import SlurmError, remove_enclosing_job_variables, run_slurm_command
from engine.store.run_devices import SlurmGroupOptions
from engine.store.workspace import Workspace

_COMMAND_TIMEOUT_SECONDS = 60
_PLACEMENT_FLAGS = ("partition", "account", "qos", "constraint")
_DEFAULT_MINUTES = 240
_DISTRIBUTED_GROUPS = TRAINING_KINDS
_TRAINING_GROUPS = (*_DISTRIBUTED_GROUPS, TaskKind.STUDENT + SINGLE_PROCESS_SUFFIX)
_CORES_PER_TRAINING_GPU = 2
"""One launches the kernels while the other prepares the next batch."""


def _run_command(*arguments: str) -> str:
    return run_slurm_command(list(arguments), remove_enclosing_job_variables(os.environ), _COMMAND_TIMEOUT_SECONDS)


def _has_gpus(partition: str | None) -> bool:
    """`partition` is a comma-separated list of names, or None for the default partition."""
    for line in _run_command("sinfo", "--noheader", "--all", "--format=%P|%G").splitlines():
        name, resources = line.split("|")
        # sinfo marks the default partition with an asterisk.
        is_selected = name.rstrip("*") in partition.split(",") if partition else name.endswith("*")
        if is_selected and "gpu" in resources:
            return True
    return False


def _count_gpus(table: SlurmJobTable, group: str, compute: ComputeTable) -> int:
    """Request at most the GPUs that the task uses. For "cpu" and external programs, `table` decides alone."""
    usable_count = compute["processes_per_model"] if group in _DISTRIBUTED_GROUPS else 1
    if table["gpus"] is None:
        on_gpu = compute["device"] == "cuda" or (compute["device"] == "auto" and _has_gpus(table["partition"]))
        return usable_count if on_gpu else 0
    return table["gpus"] if group in (CPU_GROUP, EXTERNAL_TRANSLATION_GROUP) else min(table["gpus"], usable_count)


def _count_default_cpus(group: str, gpu_count: int, compute: ComputeTable) -> int:
    if gpu_count and group in _TRAINING_GROUPS:
        return _CORES_PER_TRAINING_GPU * gpu_count
    return compute["processes_per_model"] if group in _DISTRIBUTED_GROUPS else 1


def _merge_tables(slurm: SlurmTable, group: str) -> SlurmJobTable:
    """Apply the table of `group` over [slurm]. An unset placement flag defaults to its SBATCH_* variable."""
    table: dict[str, Any] = dict(slurm)
    overrides = table[group.partition(":")[0]]
    if group == CPU_GROUP:
        table["gpus"] = 0
    table |= {name: value for name, value in overrides.items() if value is not None}
    table["options"] = (slurm["options"] or {}) | (overrides["options"] or {})
    for name in _PLACEMENT_FLAGS:
        table[name] = table[name] or os.environ.get(f"SBATCH_{name.upper()}")
    return cast(SlurmJobTable, table)


def build_group_options(
    slurm: SlurmTable, group: str, compute: ComputeTable, default_cpus: int | None = None
) -> SlurmGroupOptions:
    """Return what the jobs of `group` request. `default_cpus` applies where `cpus` is not set."""
    table = _merge_tables(slurm, group)
    gpu_count = _count_gpus(table, group, compute)
    cpu_count = table["cpus"] or default_cpus or _count_default_cpus(group, gpu_count, compute)
    minutes = table["minutes"] or _DEFAULT_MINUTES
    warning_seconds = min(slurm["warning_seconds"], minutes * 60 // 4)  # at most a quarter of the time limit
    gpu_resource = f"gpu:{table['gpu_type']}" if table["gpu_type"] else "gpu"
    flags = {
        **{name: table.get(name) for name in _PLACEMENT_FLAGS},
        "cpus-per-task": cpu_count,
        "gres": f"{gpu_resource}:{gpu_count}" if gpu_count else None,
        "mem": f"{round(table['memory_gb'] * 1024)}M" if table["memory_gb"] else None,
        "time": minutes,
        **(table["options"] or {}),
        "signal": f"B:USR2@{warning_seconds}",
        "no-requeue": True,
        "export": "ALL",
    }
    return SlurmGroupOptions(
        flags={name: value if value is True else str(value) for name, value in flags.items() if value},
        setup=table["setup"] or [],
        cpus=cpu_count,
        gpus=gpu_count,
    )


def _test_submission(options: SlurmGroupOptions) -> None:
    flags = (f"--{name}" if value is True else f"--{name}={value}" for name, value in options["flags"].items())
    _run_command("sbatch", "--test-only", "--wrap=true", *flags)


def _select_options(config: ResolvedConfig, group: str) -> SlurmGroupOptions:
    """Lower the default core count until Slurm accepts it: only Slurm knows the limits of the eligible nodes."""
    preferred = build_group_options(config["slurm"], group, config["compute"])
    minimal = build_group_options(config["slurm"], group, config["compute"], default_cpus=1)
    _test_submission(minimal)
    for cpu_count in range(preferred["cpus"], minimal["cpus"], -1):
        options = build_group_options(config["slurm"], group, config["compute"], cpu_count)
        with suppress(SlurmError):
            _test_submission(options)
            return options
    return minimal


def select_slurm_options(
    workspace: Workspace, config: ResolvedConfig, groups: Iterable[str]
) -> dict[str, SlurmGroupOptions]:
    """Return the options of each of `groups`, validated with `sbatch --test-only`."""
    if "%" in str(workspace.path) or "\\" in str(workspace.path):
        raise UserError(f"Slurm reads % and \\ in a log's path as patterns; move the workspace from {workspace.path}")
    options = {}
    for group in groups:
        try:
            options[group] = _select_options(config, group)
        except SlurmError as error:
            table_name = group.partition(":")[0]
            advice = f'Check [slurm] and [slurm.{table_name}], or set executor = "local"'
            raise UserError(f"Slurm cannot take the {table_name} jobs: {error}. {advice}") from None
    return options
