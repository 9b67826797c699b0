"""Scheduling decisions: which tasks start and on which resources, which are cancelled, and when a run ends."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from sqlalchemy.orm import Session

from engine.plan.labels import TaskKind
from engine.roles import Input
from engine.runner.devices import list_all_gpus
from engine.store.models import Attempt, Run, Task
from engine.store.run_devices import TaskRequirements


class LocalAssignment(NamedTuple):
    run: Run
    task: Task
    thread_count: int
    gpu_ids: str | None
    """In the format of CUDA_VISIBLE_DEVICES."""


class SlurmBundle(NamedTuple):
    """The tasks that one Slurm job runs in sequence."""

    run: Run
    name: str
    group: str
    tasks: list[Task]


def list_ready_tasks(run: Run, busy_task_ids: set[int]) -> list[Task]:
    """List the queued tasks whose dependencies are done. Texts and other runs' models are always available."""
    unfinished_keys = {run_task.task.key for run_task in run.run_tasks if run_task.task.state != "done"}
    return [
        run_task.task
        for run_task in run.run_tasks
        if run_task.task.state == "queued"
        and run_task.task_id not in busy_task_ids
        and unfinished_keys.isdisjoint([*run_task.task.input_keys.values(), *run_task.after])
    ]


def update_run_state(run: Run, busy_task_ids: set[int], required_task_ids: set[int]) -> None:
    """End `run` if it has nothing left to wait for. Tasks that do not depend on a failed task finish first."""
    running_task_ids = {run_task.task_id for run_task in run.run_tasks} & busy_task_ids
    if all(run_task.task.state == "done" for run_task in run.run_tasks):
        run.state = "done"
        run.error = None
    elif run.state == "stopping":
        if running_task_ids <= required_task_ids:  # these continue for other runs
            run.state = "stopped"
            run.error = None
    elif running_task_ids:
        run.state = "running"
    elif not list_ready_tasks(run, busy_task_ids):
        failed_task = next(run_task for run_task in run.run_tasks if run_task.task.state == "failed")
        run.state = "failed"
        run.error = f"{failed_task.label}: {failed_task.task.error}"


def find_obsolete_attempts(
    session: Session,
    runs: Sequence[Run],
    attempts: Sequence[Attempt],
    required_task_ids: set[int],
    is_terminating: bool,
) -> Iterator[Attempt]:
    """Yield the attempts to cancel. Those of an interrupted run may finish, unless a stop was requested."""
    stopping_task_ids = {run_task.task_id for run in runs if run.state == "stopping" for run_task in run.run_tasks}
    for attempt in attempts:
        if attempt.task_id in required_task_ids:
            continue
        owner = session.get(Run, attempt.run_id)
        is_owner_interrupted = owner is not None and owner.state == "interrupted"
        if is_terminating or attempt.task_id in stopping_task_ids or not is_owner_interrupted:
            yield attempt


def _get_requirements(run: Run, task: Task) -> TaskRequirements:
    return run.devices["tasks"][task.key]


def _list_ready_local_tasks(run: Run, busy_task_ids: set[int]) -> list[Task]:
    return [task for task in list_ready_tasks(run, busy_task_ids) if not _get_requirements(run, task)["slurm_group"]]


class ResourcePool:
    """This machine's cores and GPU slots during one scheduling pass."""

    def __init__(self, live_attempts: Sequence[Attempt]) -> None:
        self._thread_counts: Counter[int] = Counter()
        """By run id."""
        self._gpu_task_counts: Counter[str] = Counter()
        """By GPU id."""
        for attempt in live_attempts:
            if attempt.gpu:
                self._gpu_task_counts.update(attempt.gpu.split(","))
            if not attempt.slurm_job:
                self._thread_counts[attempt.run_id] += attempt.task.threads or 1

    @cached_property
    def _occupied_gpu_ids(self) -> set[str]:
        return {gpu.id for gpu in list_all_gpus() if gpu.is_occupied}

    def _select_gpus(self, run: Run, task: Task) -> list[str]:
        """Return the least loaded GPUs for `task`, or an empty list if it must wait.

        It waits for GPUs that this workspace's tasks occupy, but runs without those that other programs occupy.
        """
        compute = run.config["compute"]
        task_counts = self._gpu_task_counts
        eligible_ids = [
            gpu_id for gpu_id in run.devices["gpus"] if task_counts[gpu_id] or gpu_id not in self._occupied_gpu_ids
        ]
        process_count = compute["processes_per_model"] if _get_requirements(run, task)["is_distributed"] else 1
        requested_count = min(len(eligible_ids), process_count)
        free_ids = [
            gpu_id
            for gpu_id in eligible_ids
            if task_counts[gpu_id] < compute["tasks_per_gpu"] and gpu_id not in self._occupied_gpu_ids
        ]
        if len(free_ids) < requested_count:
            return []
        return sorted(free_ids, key=lambda gpu_id: task_counts[gpu_id])[:requested_count]

    def _has_free_cores(self, run: Run, thread_count: int) -> bool:
        total_thread_count = self._thread_counts.total()
        if not total_thread_count:
            return True  # an idle machine accepts any task
        return (
            total_thread_count + thread_count <= run.devices["available_cores"]
            and self._thread_counts[run.id] + thread_count <= run.devices["cores"]
        )

    def assign_tasks(self, runs: Sequence[Run], busy_task_ids: set[int]) -> Iterator[LocalAssignment]:
        """Yield the tasks to start, adding them to `busy_task_ids`. The run with the fewest threads has priority."""
        queues = {run: _list_ready_local_tasks(run, busy_task_ids) for run in runs}
        while waiting_runs := [run for run in runs if queues[run]]:
            run = min(waiting_runs, key=lambda run: (self._thread_counts[run.id], run.id))
            task = queues[run].pop(0)
            requirements = _get_requirements(run, task)
            thread_count = task.threads or requirements["thread_count"]
            if task.id in busy_task_ids or not self._has_free_cores(run, thread_count):
                continue
            gpu_ids = []
            if requirements["uses_gpu"]:
                gpu_ids = self._select_gpus(run, task)
                if not gpu_ids:
                    continue
            self._thread_counts[run.id] += thread_count
            self._gpu_task_counts.update(gpu_ids)
            busy_task_ids.add(task.id)
            yield LocalAssignment(run, task, thread_count, ",".join(gpu_ids) or None)


def bundle_slurm_tasks(
    runs: Sequence[Run], live_attempts: Sequence[Attempt], busy_task_ids: set[int]
) -> Iterator[SlurmBundle]:
    """Yield the jobs to submit, adding their tasks to `busy_task_ids`.

    The ready nodes of one agent are divided among at most `slurm.jobs_per_agent` jobs. Any other task gets one job.
    """
    job_ids_by_agent = defaultdict(set)
    for attempt in live_attempts:
        if attempt.slurm_job and attempt.task.kind == TaskKind.TRANSLATE:
            job_ids_by_agent[attempt.task.input_keys[Input.AGENT]].add(attempt.slurm_job)
    for run in runs:
        if not run.devices["slurm"]:
            continue
        job_names = {run_task.task.key: re.sub("[^A-Za-z0-9]+", "-", run_task.label) for run_task in run.run_tasks}
        tasks_by_agent = defaultdict(list)
        for task in list_ready_tasks(run, busy_task_ids):
            group = _get_requirements(run, task)["slurm_group"]
            if group is None:
                continue
            if task.kind == TaskKind.TRANSLATE:
                tasks_by_agent[task.input_keys[Input.AGENT], group].append(task)
            else:
                busy_task_ids.add(task.id)
                yield SlurmBundle(run, job_names[task.key], group, [task])
        for (agent_key, group), agent_tasks in tasks_by_agent.items():
            free_job_count = run.config["slurm"]["jobs_per_agent"] - len(job_ids_by_agent[agent_key])
            job_count = min(len(agent_tasks), free_job_count)
            job_name = f"translate-{job_names.get(agent_key, 'agent')}"
            for job_index in range(job_count):
                tasks = agent_tasks[job_index::job_count]
                busy_task_ids.update(task.id for task in tasks)
                yield SlurmBundle(run, job_name, group, tasks)
