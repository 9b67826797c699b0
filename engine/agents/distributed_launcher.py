"""Starting the secondary workers of a distributed training. Each runs the same job, and reports nothing."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pkgutil import resolve_name

import torch
from torch import distributed

from engine.errors import StopRequested
from engine.job import Job, JobSpec
from engine.neural.training.distributed import ProcessGroup
from engine.plan.task_settings import TrainingSettings, get_model_kind
from engine.store.events import WorkerEvent
from engine.store.workspace import Workspace

_PROCESS_GROUP_TIMEOUT = timedelta(hours=2)
"""Secondary workers wait while the primary one validates, or hashes a checkpoint on a slow disk."""
_EXIT_GRACE_SECONDS = 600


class _SecondaryJob(Job[TrainingSettings]):
    process_group: ProcessGroup

    def emit_event(self, event: WorkerEvent) -> None:
        pass


def _run_secondary_worker(workspace: Workspace, spec: JobSpec, process_group: ProcessGroup) -> None:
    # The primary worker broadcasts a stop request at the next step.
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, signal.SIG_IGN)
    job = _SecondaryJob(workspace, spec)
    job.process_group = process_group
    with suppress(StopRequested):
        resolve_name(get_model_kind(spec.settings).trainer)(job)


def _exit_on_secondary_failure(secondary_workers: list[BaseProcess], finished: threading.Event) -> None:
    """On GPUs a collective would wait for the dead worker. The controller restarts the task from its checkpoint."""
    wait([worker.sentinel for worker in secondary_workers])
    # An error that occurs on every rank, such as a NaN loss, also ends the primary worker, with its message.
    if not finished.wait(_EXIT_GRACE_SECONDS):
        os._exit(1)


@contextmanager
def join_process_group(job: Job[TrainingSettings], device: torch.device) -> Iterator[ProcessGroup]:
    world_size = job.runtime.config["compute"]["processes_per_model"]
    if device.type == "cuda":
        world_size = min(world_size, torch.cuda.device_count())
    if world_size == 1:
        yield ProcessGroup()
        return
    process_group = job.process_group if isinstance(job, _SecondaryJob) else ProcessGroup(0, world_size)
    secondary_workers: list[BaseProcess] = []
    finished = threading.Event()
    try:
        if process_group.is_primary:
            for rank in range(1, world_size):
                arguments = (job.workspace, job.spec, ProcessGroup(rank, world_size))
                worker = multiprocessing.get_context("spawn").Process(target=_run_secondary_worker, args=arguments)
                worker.start()
                secondary_workers.append(worker)
            threading.Thread(target=_exit_on_secondary_failure, args=(secondary_workers, finished), daemon=True).start()
        if device.type == "cuda":
            torch.cuda.set_device(process_group.rank)
        rendezvous_path = job.scratch / f".peers-{job.spec.attempt}"
        distributed.init_process_group(
            backend="cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo",
            store=distributed.FileStore(str(rendezvous_path), world_size),  # type: ignore[attr-defined]
            rank=process_group.rank,
            world_size=world_size,
            timeout=_PROCESS_GROUP_TIMEOUT,
        )
        yield process_group
        distributed.destroy_process_group()
    finally:
        finished.set()
        for secondary_worker in secondary_workers:
            secondary_worker.kill()
