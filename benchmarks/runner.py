"""The runner's overhead, the speed-up from a second core, and the latency of the quick commands.

    python benchmarks/runner.py [CONFIG] [--set KEY=VALUE]...

It runs the demo, or CONFIG, on two cores and then on one. The overhead is a fraction of both cores' time. A task's
imports, such as torch, count as task time, and are printed separately.
"""

import argparse
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from sqlalchemy import select

from engine.api import Workspace
from engine.store.database import Database
from engine.store.models import Attempt

ENGINE_COMMAND = [sys.executable, "-P", "-m", "engine"]


def sample_cpu_seconds(workspace: Workspace, run_process: psutil.Popen) -> dict[str, float]:
    """Wait for `run_process`, and return its CPU time and the controller's since the first worker started."""
    initial_seconds: dict[str, float] = {}
    latest_seconds: dict[str, float] = {}
    while run_process.poll() is None:
        with suppress(psutil.Error):
            controller_pid = workspace.controller_lock.read_holder_pid()
            if controller_pid and (initial_seconds or psutil.Process(controller_pid).children()):
                for name, process in (("controller", psutil.Process(controller_pid)), ("run command", run_process)):
                    cpu_times = process.cpu_times()
                    latest_seconds[name] = cpu_times.user + cpu_times.system
                    initial_seconds.setdefault(name, latest_seconds[name])
        with suppress(psutil.TimeoutExpired):
            run_process.wait(0.5)
    return {name: latest_seconds[name] - initial_seconds[name] for name in latest_seconds}


def measure_run(workspace: Workspace, arguments: list[str], core_count: int) -> tuple[float, dict[str, float]]:
    """Return the run's wall-clock time, and the core-seconds of each source of overhead."""
    options = ["--name", "run", "--workspace", str(workspace.path), "--set", f"compute.cores={core_count}"]
    start_time = time.time()
    run_process = psutil.Popen(
        [*ENGINE_COMMAND, "run", *arguments, *options, "--set", "compute.device=cpu"], stdout=subprocess.DEVNULL
    )
    run_process.cpu_affinity(run_process.cpu_affinity()[:core_count])
    cpu_seconds = sample_cpu_seconds(workspace, run_process)
    end_time = time.time()
    if run_process.returncode:
        sys.exit(f"the run failed with exit status {run_process.returncode}")
    with Database(workspace).begin_read() as session:
        attempts = session.execute(select(Attempt.started_at, Attempt.ended_at, Attempt.work_seconds)).all()
    startup_seconds = min(attempt.started_at for attempt in attempts) - start_time
    worker_seconds = sum(attempt.ended_at - attempt.started_at - (attempt.work_seconds or 0) for attempt in attempts)
    shutdown_seconds = end_time - max(attempt.ended_at for attempt in attempts)
    return end_time - start_time, {
        "checks and start-up, with both cores idle": core_count * startup_seconds,
        f"starting {len(attempts)} workers, writing their manifests, and the gaps between them": worker_seconds,
        "the final report, with both cores idle": core_count * shutdown_seconds,
        **{f"the {name}'s CPU time": seconds for name, seconds in cpu_seconds.items()},
    }


def measure_median_seconds(command: list[str], repeat_count: int) -> float:
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", nargs="?", default="--demo")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    arguments = [options.config, *(f"--set={override}" for override in options.set)]
    with TemporaryDirectory() as directory:
        workspace = Workspace.locate(Path(directory, "two-cores"))
        two_core_seconds, overheads = measure_run(workspace, arguments, core_count=2)
        print(f"two cores: {two_core_seconds:.1f} s")
        overheads["total overhead (target: under 3%)"] = sum(overheads.values())
        for name, core_seconds in overheads.items():
            print(f"  {core_seconds:5.1f} core-s  {core_seconds / (2 * two_core_seconds):5.1%}  {name}")
        import_seconds = measure_median_seconds([sys.executable, "-c", "import os, torch; os._exit(0)"], 3)
        print(f"  importing torch, in each training task: {import_seconds:.1f} s", flush=True)
        workspace_option = ["-w", str(workspace.path)]
        for command in (["--help"], ["status", "run", *workspace_option], ["list", *workspace_option]):
            latency_seconds = measure_median_seconds([*ENGINE_COMMAND, *command], 7)
            print(f"engine {command[0]}: {latency_seconds:.2f} s (target: 0.7)", flush=True)
        one_core_seconds, _ = measure_run(Workspace.locate(Path(directory, "one-core")), arguments, core_count=1)
        speedup = one_core_seconds / two_core_seconds
        print(f"one core: {one_core_seconds:.1f} s, so two give {speedup:.2f}x (target: 1.8x)")


if __name__ == "__main__":
    main()
