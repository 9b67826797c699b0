"""Selecting and checking the hardware of a run before it is queued."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from functools import cache

from engine.config.resolved import ResolvedConfig
from engine.errors import UserError
from engine.plan.task import TaskSpec
from engine.runner.devices import list_visible_gpus, select_local_devices
from engine.runner.resource_requirements import (
    can_use_gpu,
    collect_model_traits,
    compute_thread_count,
    get_slurm_group,
    is_distributed,
    is_instant,
    needs_torch,
)
from engine.runner.slurm_options import select_slurm_options
from engine.store.run_devices import RunDevices, TaskRequirements
from engine.store.workspace import Workspace

_PROBE_TIMEOUT_SECONDS = 300


def select_devices(workspace: Workspace, config: ResolvedConfig, tasks: Sequence[TaskSpec]) -> RunDevices:
    """Return the value of `Run.devices`, or raise `UserError` if the hardware cannot run `tasks`."""
    model_traits = collect_model_traits(tasks)
    slurm_groups = {}
    slurm_options = {}
    if config["executor"] == "slurm":
        slurm_groups = {task.key: get_slurm_group(task, model_traits) for task in tasks if not is_instant(task)}
        slurm_options = select_slurm_options(workspace, config, sorted(set(slurm_groups.values())))
    compute = config["compute"]
    devices = select_local_devices("cpu" if slurm_options else compute["device"], compute["gpus"], compute["cores"])
    if devices["gpus"] and any(needs_torch(task, model_traits) for task in tasks):
        _check_torch_gpus(tuple(devices["gpus"]))
    requirements = {
        task.key: TaskRequirements(
            thread_count=compute_thread_count(task, model_traits, config, devices),
            uses_gpu=bool(devices["gpus"]) and can_use_gpu(task, model_traits),
            is_distributed=is_distributed(task),
            slurm_group=slurm_groups.get(task.key),
        )
        for task in tasks
    }
    return {**devices, "slurm": slurm_options, "python": sys.executable, "tasks": requirements}


def _probe_gpus(gpu_ids: Sequence[str]) -> list[str | None]:
    """Return each GPU's error message, or None if torch can run on it."""
    command = [sys.executable, "-P", "-m", "engine.runner.gpu_probe", str(len(gpu_ids))]
    try:
        probe = subprocess.run(
            command,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ",".join(gpu_ids)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_PROBE_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return [f"a test kernel did not finish within {_PROBE_TIMEOUT_SECONDS} s"] * len(gpu_ids)
    if probe.returncode:
        return [probe.stderr.strip().rpartition("\n")[2] or f"exit status {probe.returncode}"] * len(gpu_ids)
    return list(json.loads(probe.stdout.splitlines()[-1]))


@cache  # a sweep probes once; a failure raises, and so is not cached
def _check_torch_gpus(gpu_ids: tuple[str, ...]) -> None:
    """Raise `UserError` unless torch runs on all of `gpu_ids`. The first task to need them may be days away."""
    errors = {gpu_id: error for gpu_id, error in zip(gpu_ids, _probe_gpus(gpu_ids), strict=True) if error}
    if not errors:
        return
    gpu_id, error = next(iter(errors.items()))
    visible_gpus = list_visible_gpus()
    descriptions = {gpu.id: f"index {index}, {gpu.name}" for index, gpu in enumerate(visible_gpus)}
    description = descriptions.get(gpu_id, gpu_id)
    usable_indices = [index for index, gpu in enumerate(visible_gpus) if gpu.id in gpu_ids and gpu.id not in errors]
    alternative = f"compute.gpus = {usable_indices}" if usable_indices else 'compute.device = "cpu"'
    raise UserError(
        f"this machine has a GPU ({description}), but torch cannot use it ({error}). Update the driver or install "
        f"a matching torch, or set {alternative}"
    )
