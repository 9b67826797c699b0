"""Running Slurm's client commands."""

import subprocess
from collections.abc import Mapping

_ENCLOSING_JOB_PREFIXES = (
    "SLURM_",
    "SLURMD_",
    "SRUN_",
    "SBATCH_",
    "SQUEUE_",
    "SCANCEL_",
    "SUBMITIT_",
    "CUDA_VISIBLE_DEVICES",
)


class SlurmError(Exception):
    """A Slurm command failed or timed out."""


def remove_enclosing_job_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Return `environment` without the variables that pass on an enclosing job's resources or filter a listing."""
    return {
        name: value
        for name, value in environment.items()
        if name == "SLURM_CONF" or not name.startswith(_ENCLOSING_JOB_PREFIXES)
    }


def run_slurm_command(arguments: list[str], environment: Mapping[str, str], timeout_seconds: float) -> str:
    """Return the command's standard output, or raise `SlurmError`."""
    program = arguments[0]
    try:
        result = subprocess.run(
            arguments,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=timeout_seconds,
        )
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{program} timed out after {timeout_seconds} s") from None
    except OSError as error:
        raise SlurmError(f"cannot run {program}: {error.strerror}") from None
    if result.returncode:
        raise SlurmError(f"{program} failed: {' '.join(result.stderr.split())}")
    return result.stdout
