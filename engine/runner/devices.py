"""Detecting the cores and GPUs that this process may use, without importing torch."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from engine.errors import UserError
from engine.store.run_devices import LocalDevices

_OCCUPIED_MEMORY_FRACTION = 0.5


@dataclass(frozen=True)
class Gpu:
    id: str
    """The UUID, in the format of CUDA_VISIBLE_DEVICES."""
    name: str
    memory: int
    """In bytes."""
    used_memory: int
    utilisation: float
    """In percent."""
    error: str | None = None
    """Why NVML cannot read it. Such a GPU has no `id`, and is listed so that the others keep their indices."""

    @property
    def is_occupied(self) -> bool:
        return self.used_memory > _OCCUPIED_MEMORY_FRACTION * self.memory


def count_usable_cores() -> int:
    cores = len(_get_cpu_affinity()) or os.cpu_count() or 1
    # A container's quota can be far below the cores that it sees.
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def _get_cpu_affinity() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def _initialize_nvml() -> str | None:
    """Return None on success, an empty string if no driver is installed, or else the driver's error message."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        no_driver_codes = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
        return "" if error.value in no_driver_codes else str(error)
    return None


def _create_unreadable_gpu(error: Exception) -> Gpu:
    return Gpu(id="", name=f"unreadable: {error}", memory=0, used_memory=0, utilisation=0, error=str(error))


def _read_gpu(index: int) -> Gpu:
    import pynvml

    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        uuid = pynvml.nvmlDeviceGetUUID(handle)
        name = pynvml.nvmlDeviceGetName(handle)
    except (pynvml.NVMLError, UnicodeDecodeError) as error:
        return _create_unreadable_gpu(error)
    total_memory = used_memory = utilisation = 0
    with suppress(pynvml.NVMLError):  # partitioned and integrated GPUs do not report these
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
        total_memory = memory.total
        used_memory = memory.used
        utilisation = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
    return Gpu(uuid, name, total_memory, used_memory, utilisation)


def list_all_gpus() -> list[Gpu]:
    import pynvml

    if _initialize_nvml() is not None:
        return []
    try:
        return [_read_gpu(index) for index in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError as error:
        return [_create_unreadable_gpu(error)]
    finally:
        with suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()


def list_visible_gpus() -> list[Gpu]:
    """List the GPUs that CUDA_VISIBLE_DEVICES selects, in its order."""
    gpus = list_all_gpus()
    variable_value = os.environ.get("CUDA_VISIBLE_DEVICES")
    if variable_value is None or not gpus:
        return gpus
    visible_gpus = []
    for entry in variable_value.split(","):
        gpu = _find_gpu(gpus, entry.strip())
        if gpu is None:
            break  # CUDA also ignores the entries after an invalid one
        visible_gpus.append(gpu)
    return visible_gpus


def _find_gpu(gpus: list[Gpu], entry: str) -> Gpu | None:
    """Resolve `entry` of CUDA_VISIBLE_DEVICES: an index, a UUID prefix, or the UUID of a MIG instance."""
    if entry.startswith("MIG-"):
        return Gpu(id=entry, name=entry, memory=0, used_memory=0, utilisation=0)
    prefix_length = max(len("GPU-") + 1, len(entry))
    for index, gpu in enumerate(gpus):
        if entry in (str(index), gpu.id[:prefix_length]):
            return gpu
    if entry.startswith("GPU-"):
        return next((gpu for gpu in gpus if gpu.error), None)  # its UUID is unknown, so `entry` may name it
    return None


def _select_gpu_ids(device: str, gpu_indices: list[int] | None) -> list[str]:
    if device == "cpu":
        return []
    gpus = list_visible_gpus()
    are_gpus_disabled = gpu_indices == [] or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not gpus and not are_gpus_disabled and (driver_error := _initialize_nvml()):
        raise UserError(f'the GPU driver does not work ({driver_error}). Fix it, or set compute.device = "cpu"')
    if gpu_indices is not None:
        if invalid_indices := [index for index in gpu_indices if index >= len(gpus)]:
            raise UserError(f"compute.gpus names card {invalid_indices[0]}, but {len(gpus)} GPU(s) are visible")
        gpus = [gpus[index] for index in gpu_indices]
    errors = [gpu.error for gpu in gpus if gpu.error]
    if errors and (gpu_indices is not None or len(errors) == len(gpus)):
        raise UserError(
            f"NVML cannot read a GPU that this run needs ({errors[0]}). Select others with compute.gpus or "
            'CUDA_VISIBLE_DEVICES, or set compute.device = "cpu"'
        )
    if device == "cuda" and not gpus:
        raise UserError('compute.device is "cuda", but no GPU is visible; run `engine doctor` for details')
    return [gpu.id for gpu in gpus if not gpu.error]


def select_local_devices(
    device: str, gpu_indices: list[int] | None = None, core_limit: int | None = None
) -> LocalDevices:
    """The parameters are the settings compute.device, compute.gpus and compute.cores."""
    available_cores = count_usable_cores()
    return LocalDevices(
        available_cores=available_cores,
        cores=min(available_cores, core_limit or available_cores),
        affinity=_get_cpu_affinity(),
        gpus=_select_gpu_ids(device, gpu_indices),
    )
