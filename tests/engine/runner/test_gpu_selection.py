"""GPU selection, with a fake NVML module. Everything else is real."""

import json
import os
import subprocess
import sys

import pytest
from sqlalchemy import select

from engine.plan.labels import TaskKind, TaskLabel
from engine.plan.task import TaskSpec
from engine.runner import scheduling
from engine.runner.devices import Gpu
from engine.runner.resource_requirements import can_use_gpu, collect_model_traits
from engine.store.database import Database
from engine.store.models import Attempt, Run, RunTask, Task
from engine.store.run_devices import TaskRequirements
from tests.support.engine_runner import wait_until

FAKE_NVML = """
import json
from pathlib import Path
from types import SimpleNamespace

NVML_ERROR_DRIVER_NOT_LOADED, NVML_ERROR_LIBRARY_NOT_FOUND = 9, 12

class NVMLError(Exception):
    value = 18

def _read_usage():
    return json.loads(Path(__file__).with_name("gpus.json").read_text())

def nvmlInit():
    if _read_usage() is None:
        raise NVMLError("Driver/library version mismatch")

def nvmlDeviceGetHandleByIndex(index):
    if _read_usage()[index] is None:
        raise NVMLError("GPU is lost")
    return index

nvmlShutdown = lambda: None
nvmlDeviceGetCount = lambda: len(_read_usage())
nvmlDeviceGetUUID = nvmlDeviceGetName = lambda index: f"GPU-fake{index}"
nvmlDeviceGetMemoryInfo = lambda index: SimpleNamespace(total=100, used=_read_usage()[index])
nvmlDeviceGetUtilizationRates = lambda index: SimpleNamespace(gpu=0)
"""
FAKE_TORCH = """
import os
from pathlib import Path
from types import SimpleNamespace

cuda = SimpleNamespace(init=lambda: None)

def ones(size, device):
    gpu_id = os.environ["CUDA_VISIBLE_DEVICES"].split(",")[int(device.removeprefix("cuda:"))]
    if (error_file := Path(__file__).with_name(gpu_id)).exists():
        raise RuntimeError(error_file.read_text())
    return SimpleNamespace(sum=lambda: SimpleNamespace(item=lambda: size))
"""
PRINT_GPU_ID_OVERRIDE = 'agent.command=["sh", "-c", "sed s/.*/$CUDA_VISIBLE_DEVICES/"]'


@pytest.fixture
def set_gpu_usage(engine, monkeypatch):
    """Takes each GPU's used memory in percent (None if it is unreadable), or None for a broken driver."""
    module_directory = engine.directory / "nvml"
    module_directory.mkdir()
    (module_directory / "pynvml.py").write_text(FAKE_NVML)
    monkeypatch.setenv("PYTHONPATH", str(module_directory), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def write_usage(usage):
        (module_directory / "new.json").write_text(json.dumps(usage))
        (module_directory / "new.json").replace(module_directory / "gpus.json")

    return write_usage


def read_printed_gpu_ids(engine):
    return {line for pair in engine.read_corpus("run") for line in pair if line.startswith("GPU")}


def test_only_free_gpus_that_the_user_allows_are_used(engine, set_gpu_usage, monkeypatch):
    set_gpu_usage([0, 90, 90, 0])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,2,1")
    options = ("--set", PRINT_GPU_ID_OVERRIDE, "--set", "compute.gpus=[1, 2]", "--until", "corpus", "--detach")
    engine("run", engine.write_tagging_config(n=1, k=1), "--name", "run", *options)
    wait_until(lambda: "other programs occupy every GPU" in (engine.get_status("run").error or ""))
    set_gpu_usage([0, 0, 90, 0])
    engine.wait_for_state("run", "done")
    assert read_printed_gpu_ids(engine) == {"GPU-fake1"}


def test_an_unreadable_gpu_is_skipped_and_the_others_keep_their_indices(engine, set_gpu_usage, monkeypatch):
    set_gpu_usage([0, None, 0])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2")
    config = engine.write_tagging_config(n=1, k=1)
    arguments = ("run", config, "--name", "run", "--set", PRINT_GPU_ID_OVERRIDE, "--until", "corpus")
    assert "GPU is lost" in engine(*arguments, "--set", "compute.gpus=[0, 1]", status=2).stderr
    engine(*arguments)
    assert read_printed_gpu_ids(engine) == {"GPU-fake2"}


def test_a_kernel_runs_on_every_gpu_and_an_occupied_gpu_is_accepted(engine, set_gpu_usage):
    set_gpu_usage([0, 99, 0])
    module_directory = engine.directory / "nvml"
    (module_directory / "torch.py").write_text(FAKE_TORCH)
    (module_directory / "GPU-fake1").write_text("CUDA error: out of memory")
    (module_directory / "GPU-fake2").write_text("CUDA error: no kernel image is available\nCompile with DSA")
    arguments = ("run", engine.write_tagging_config(n=1, k=1), "--detach")
    (message,) = engine(*arguments, status=2).stderr.splitlines()
    assert all(part in message for part in ("index 2", "no kernel image", "compute.gpus = [0, 1]"))
    assert engine.run_json("list") == []
    engine(*arguments, "--set", "compute.gpus=[0, 1]")


@pytest.mark.parametrize(
    ("usage", "message"), [([0], "torch cannot use it"), ([None], "GPU is lost"), (None, "version mismatch")]
)
def test_a_gpu_that_cannot_be_used_stops_the_run_unless_the_cpu_is_requested(engine, set_gpu_usage, usage, message):
    set_gpu_usage(usage)
    config = engine.write_tagging_config()
    assert message in engine("run", config, status=2).stderr
    engine("run", config, "--set", "compute.device=cpu", "--until", "agents")


def test_a_phrase_based_agent_never_waits_for_a_gpu():
    agents = [
        TaskSpec(TaskLabel.create(TaskKind.AGENT, kind), {"agent": {"kind": kind}})
        for kind in ("pbsmt", "nmt", "command")
    ]
    model_traits = collect_model_traits(agents)
    assert [can_use_gpu(agent, model_traits) for agent in agents] == [False, True, False]
    for label, role in (("en/A", "agent"), ("check:A", "agent"), ("score:A", "model/fr")):
        tasks = (TaskSpec(TaskLabel(label), {}, {role: agent.key}) for agent in agents)
        assert [can_use_gpu(task, model_traits) for task in tasks] == [False, True, True]


def test_the_controller_imports_no_kind_and_no_validation_library():
    script = "import sys, engine.runner.controller; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in modules if name.startswith(("engine.agents", "engine.students", "pydantic"))] == []


@pytest.mark.parametrize(("usage", "expected"), [([0] * 5, ["0,1", "2,3"]), ([0, 90, 0, 0], ["0,2"]), ([90, 0], ["1"])])
def test_a_model_on_several_gpus_waits_for_workspace_tasks_but_not_for_other_programs(monkeypatch, usage, expected):
    gpus = [Gpu(str(index), "", 100, used_memory, 0) for index, used_memory in enumerate(usage)]
    monkeypatch.setattr(scheduling, "list_all_gpus", lambda: gpus)
    requirements = TaskRequirements(thread_count=1, uses_gpu=True, is_distributed=True, slurm_group=None)
    tasks = [Task(id=index, key=str(index), input_keys={}, state="queued") for index in range(3)]
    run = Run(
        id=1,
        config={"compute": {"processes_per_model": 2, "tasks_per_gpu": 1}},
        devices={
            "gpus": [gpu.id for gpu in gpus],
            "slurm": {},
            "cores": 8,
            "available_cores": 8,
            "tasks": {task.key: requirements for task in tasks},
        },
        run_tasks=[RunTask(task=task, task_id=task.id, after=[]) for task in tasks],
    )
    assignments = scheduling.ResourcePool([]).assign_tasks([run], set())
    assert [assignment.gpu_ids for assignment in assignments] == expected


def test_the_report_counts_each_gpu_of_a_task_and_a_shared_gpu_once(engine):
    engine("run", engine.write_tagging_config(n=1, k=1), "--name", "run", "--until", "corpus")
    allocations = {"translate": [("a,b", 100, 110), ("c", 100, 120)], "analyse": [("c", 110, 130)]}
    with Database(engine.workspace).begin_write() as session:
        for attempt in session.scalars(select(Attempt)):
            if allocations.get(attempt.task.kind):
                attempt.gpu, attempt.started_at, attempt.ended_at = allocations[attempt.task.kind].pop()
    compute = engine.run_json("report", "run")["compute"]
    assert (compute["translate"]["gpu_seconds"], compute["analyse"]["gpu_seconds"]) == (35, 15)
