"""Allocation and accounting, on a real Slurm node with six cores and four placeholder GPUs."""

import time
import tomllib

import pytest
from sqlalchemy import select

from engine.api.runs.experiments import Experiment
from engine.plan.tasks import plan_tasks
from engine.runner.placement import select_devices
from engine.store.database import Database
from engine.store.models import Attempt
from tests.support.engine_runner import wait_until
from tests.support.paths import PROJECT_DIRECTORY


@pytest.fixture(scope="module")
def node_resources():
    return {"cpu_count": 6, "gpu_count": 4}


def get_allocations(engine, config_path, overrides=()):
    """Return the GPU count and core count of each task kind's jobs."""
    experiment = Experiment.from_file(config_path, ["executor=slurm", *overrides])
    tasks = plan_tasks(experiment.config, experiment.read_texts(), {}, None)
    devices = select_devices(engine.workspace, experiment.config.to_resolved(), tasks)
    groups = {task.kind: devices["tasks"][task.key]["slurm_group"] for task in tasks}
    flags = {kind: devices["slurm"][group]["flags"] for kind, group in groups.items()}
    return {kind: (flag.get("gres"), int(flag["cpus-per-task"])) for kind, flag in flags.items()}


@pytest.mark.parametrize(
    ("overrides", "agent", "student"),
    [
        ([], ("gpu:1", 2), ("gpu:1", 2)),
        (["compute.processes_per_model=2"], ("gpu:2", 4), ("gpu:2", 4)),
        (["compute.processes_per_model=4"], ("gpu:4", 6), ("gpu:4", 6)),
        (["compute.processes_per_model=4", "slurm.agent.cpus=5", "slurm.student.gpus=2"], ("gpu:4", 5), ("gpu:2", 4)),
        (["compute.processes_per_model=4", 'student={kind="fairseq"}'], ("gpu:4", 6), ("gpu:1", 2)),
        (["slurm.gpus=4"], ("gpu:1", 2), ("gpu:1", 2)),
        (["compute.processes_per_model=4", "compute.device=cpu"], (None, 4), (None, 4)),
    ],
)
def test_jobs_request_the_gpus_and_cores_that_their_tasks_use(engine, cluster, overrides, agent, student):
    allocations = get_allocations(engine, engine.write_neural_config(compute={}, student={}), overrides)
    assert (allocations["agent"], allocations["student"]) == (agent, student)
    assert allocations["translate"] == ("gpu:1" if agent[0] else None, 1)
    assert allocations["subwords"] == (None, 1)


def test_the_documented_example_trains_on_both_of_its_gpus(engine, cluster):
    manual = (PROJECT_DIRECTORY / "docs" / "slurm.md").read_text(encoding="utf-8")
    example = tomllib.loads(manual.split("```toml")[1].split("```")[0])
    overrides = ["slurm.partition=main", "slurm.cpu.partition=other", "slurm.memory_gb=1"]
    assert get_allocations(engine, engine.write_neural_config(**example), overrides)["student"] == ("gpu:2", 4)
    assert example["compute"]["processes_per_model"] == 2


def test_the_report_counts_every_gpu_and_no_time_in_the_queue(engine, cluster):
    slurm = {"poll_seconds": 0.5, "translate": {"partition": "closed", "gpus": 2, "cpus": 3}}
    engine.start_run(engine.write_tagging_config(n=1, k=1, executor="slurm", slurm=slurm), "run")
    wait_until(lambda: "is pending" in (engine.get_status("run").error or ""), poll_interval=0.2)
    release_time = time.time()
    cluster.run_command("scontrol", "update", "PartitionName=closed", "State=UP")
    engine.wait_for_state("run", "done")
    with Database(engine.workspace).begin_read() as session:
        attempts = [attempt for attempt in session.scalars(select(Attempt)) if attempt.task.kind == "translate"]
    assert all(attempt.started_at > release_time for attempt in attempts)
    seconds = sum(attempt.ended_at - attempt.started_at for attempt in attempts)
    assert seconds >= sum(attempt.work_seconds for attempt in attempts) > 0
    compute = engine.run_json("report", "run")["compute"]
    assert compute["translate"] == pytest.approx({"core_seconds": 3 * seconds, "gpu_seconds": 2 * seconds})
    assert compute["analyse"]["gpu_seconds"] == 0
