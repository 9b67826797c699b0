"""The inputs of a worker process: its environment variables and its job file."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from engine.files import write_json
from engine.job import JobSpec, Runtime
from engine.roles import VALID
from engine.runner.processes import ATTEMPT_TAG_VARIABLE, get_attempt_tag
from engine.store.models import Attempt, Run
from engine.store.workspace import Workspace

_PATH_VARIABLES = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "SLURM_CONF")
"""Stored with each run. Other variables may hold secrets, so they exist only in the controller's memory."""

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# Otherwise glibc returns each step's tensors to the kernel, and the next step page-faults them in again.
_MALLOC_DEFAULTS = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**29)}
# On a loaded machine, a spin-waiting thread takes the core from the thread that it waits for.
_SPIN_WAIT_DEFAULTS = {"GOMP_SPINCOUNT": "10000", "KMP_BLOCKTIME": "0"}


def get_persistent_environment() -> dict[str, str]:
    """Return this process's `_PATH_VARIABLES` with absolute paths, since workers have another working directory."""
    return {
        name: os.pathsep.join(str(Path(entry).absolute()) for entry in os.environ[name].split(os.pathsep))
        for name in _PATH_VARIABLES
        if os.environ.get(name)
    }


def build_run_environment(persistent_environment: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    """`variables` is the environment of the command that queued the run."""
    inherited_variables = {name: value for name, value in variables.items() if name not in _PATH_VARIABLES}
    return {**_MALLOC_DEFAULTS, **_SPIN_WAIT_DEFAULTS, **inherited_variables, **persistent_environment}


def build_attempt_variables(workspace: Workspace, attempt: Attempt) -> dict[str, str]:
    thread_variables = dict.fromkeys(_THREAD_VARIABLES, str(attempt.task.threads or 1))
    return thread_variables | {ATTEMPT_TAG_VARIABLE: get_attempt_tag(workspace, attempt.token)}


def write_job_file(workspace: Workspace, run: Run, attempt: Attempt, on_gpu: bool) -> None:
    """Write the `JobSpec` of `attempt`. The worker stops when this file is deleted."""
    task = attempt.task
    runtime = Runtime(
        "cuda" if on_gpu else "cpu", task.threads or 1, run.config_directory, run.config, run.external_inputs
    )
    valid_keys = {language: text["key"] for language, text in VALID.select_members(run.texts).items()}
    spec = JobSpec(task.key, task.kind, attempt.id, task.settings, task.input_keys, valid_keys, runtime)
    task_directory = workspace.get_task_directory(task.key)
    # A restored or recreated database repeats attempt ids.
    task_directory.get_events_path(attempt.id).unlink(missing_ok=True)
    write_json(task_directory.get_job_path(attempt.id), asdict(spec))
