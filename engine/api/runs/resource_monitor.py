"""CPU, memory and GPU usage of this machine and of a run's local workers."""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import psutil

from engine.api.runs.status import TaskStatus
from engine.plan.labels import TaskLabel
from engine.runner.devices import Gpu, list_visible_gpus


@dataclass(frozen=True)
class WorkerUsage:
    """The usage of a worker and its descendant processes."""

    cores: float | None
    """The mean number of busy cores since the previous sample, or None in the first sample."""
    memory_bytes: int


@dataclass(frozen=True)
class ResourceUsage:
    cpu_fraction: float
    used_memory_bytes: int
    total_memory_bytes: int
    gpus: list[Gpu]
    workers: dict[TaskLabel, WorkerUsage]
    """Workers on other hosts are omitted."""


def _read_cpu_seconds() -> tuple[float, float]:
    """Return the busy and the total CPU seconds of this machine since boot."""
    times = psutil.cpu_times()
    return sum(times) - times.idle - getattr(times, "iowait", 0), sum(times)


class ResourceMonitor:
    """Samples resource usage. The CPU figures of a sample cover the interval since the previous one."""

    def __init__(self) -> None:
        self._machine_cpu_seconds = _read_cpu_seconds()
        self._worker_samples: dict[int, tuple[float, float]] = {}  # PID -> (CPU seconds, monotonic time)
        self._has_gpus = True

    def sample_usage(self, tasks: Iterable[TaskStatus]) -> ResourceUsage:
        cpu_fraction = self._sample_cpu_fraction()
        workers = {}
        for task in tasks:
            if not task.pid:
                continue
            with suppress(psutil.Error):
                process = psutil.Process(task.pid)
                # The PID of a worker on another host may belong to an unrelated local process.
                if task.key in process.cmdline():
                    workers[task.id] = self._sample_worker(process)
        memory = psutil.virtual_memory()
        gpus = list_visible_gpus() if self._has_gpus else []
        self._has_gpus = bool(gpus)
        return ResourceUsage(
            cpu_fraction=cpu_fraction,
            used_memory_bytes=memory.total - memory.available,
            total_memory_bytes=memory.total,
            gpus=gpus,
            workers=workers,
        )

    def _sample_cpu_fraction(self) -> float:
        previous_busy, previous_total = self._machine_cpu_seconds
        busy, total = self._machine_cpu_seconds = _read_cpu_seconds()
        return (busy - previous_busy) / (total - previous_total) if total > previous_total else 0.0

    def _sample_worker(self, worker: psutil.Process) -> WorkerUsage:
        now = time.monotonic()
        cpu_seconds = 0.0
        memory_bytes = 0
        for process in (worker, *worker.children(recursive=True)):
            with suppress(psutil.Error):
                times = process.cpu_times()
                cpu_seconds += times.user + times.system + times.children_user + times.children_system
                memory_bytes += process.memory_info().rss
        previous_sample = self._worker_samples.get(worker.pid)
        self._worker_samples[worker.pid] = (cpu_seconds, now)
        if previous_sample is None:
            return WorkerUsage(None, memory_bytes)
        previous_cpu_seconds, previous_time = previous_sample
        return WorkerUsage(max(0.0, (cpu_seconds - previous_cpu_seconds) / (now - previous_time)), memory_bytes)
