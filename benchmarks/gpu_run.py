"""An end-to-end run of the `gpu` preset on one GPU, which is killed during training and then resumed.

    python benchmarks/gpu_run.py DIRECTORY FIRST SECOND [--set KEY=VALUE ...]

DIRECTORY holds mono, valid and test files of the languages FIRST and SECOND, as in mono.de.gz. The controller and every
worker get SIGKILL once the first student has a checkpoint past step 0. The time includes the work that this loses.
"""

import argparse
import json
import os
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

import tomli_w

from engine.api import Workspace
from engine.api.results.report import build_report
from engine.api.runs import launch
from engine.api.runs.experiments import Experiment
from engine.api.runs.status import RunStatus, get_run_status
from engine.plan.labels import TaskKind
from engine.runner.devices import list_visible_gpus

RUN_NAME = "gpu-benchmark"
POLL_SECONDS = 0.3
BASE_OVERRIDES = ("compute.gpus=[0]", "compute.checkpoint_seconds=30")
"""On a fast GPU, a student can finish before the preset's first checkpoint."""


def write_config(directory: Path, languages: Sequence[str], path: Path) -> Path:
    data = {"languages": languages}
    for split in ("mono", "valid", "test"):
        data[split] = [str(next(directory.resolve().glob(f"{split}.{language}*"))) for language in languages]
    path.write_text(tomli_w.dumps({"preset": "gpu", "data": data}), encoding="utf-8")
    return path


def has_student_checkpoint(workspace: Workspace, status: RunStatus) -> bool:
    for task in status.tasks:
        if task.kind == TaskKind.STUDENT and task.state == "running":
            checkpoint_paths = workspace.get_task_directory(task.key).scratch_directory.glob("*/step-*.pt")
            steps = [int(path.name.split("-")[1]) for path in checkpoint_paths]
            if 0 < max(steps, default=0) < task.total:
                return True
    return False


def kill_and_resume(workspace: Workspace, status: RunStatus) -> None:
    for pid in filter(None, [status.controller_pid, *(task.pid for task in status.tasks)]):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    while workspace.controller_lock.is_held():
        time.sleep(POLL_SECONDS)
    launch.resume_run(workspace, RUN_NAME)


def summarize_bleu(scores: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    return {f"{score['model']} {score['direction']}": round(score["bleu"], 2) for score in scores}


def measure_run(workspace: Workspace, config_path: Path, overrides: Sequence[str]) -> dict[str, Any]:
    start_time = time.monotonic()
    is_killed = False
    task_intervals: dict[str, list[int]] = {}
    utilizations = []
    launch.start_run(workspace, Experiment.from_file(config_path, [*BASE_OVERRIDES, *overrides]), RUN_NAME)
    while (status := get_run_status(workspace, RUN_NAME)).state in ("queued", "running"):
        elapsed_seconds = round(time.monotonic() - start_time)
        for task in status.tasks:
            if task.state == "running":
                interval = task_intervals.setdefault(task.id, [elapsed_seconds, elapsed_seconds])
                interval[1] = elapsed_seconds
                if task.id == "agent:A" and 0 < task.done < task.total:
                    utilizations.append(list_visible_gpus()[0].utilisation)
        if not is_killed and has_student_checkpoint(workspace, status):
            kill_and_resume(workspace, status)
            is_killed = True
        time.sleep(POLL_SECONDS)
    report = build_report(workspace, RUN_NAME)
    return {
        "state": status.state,
        "error": status.error,
        "seconds": round(time.monotonic() - start_time),
        "resumed_from": {task.id: task.resumed_from for task in status.tasks if task.resumed_from},
        "busy_percent_in_agent_training": round(mean(utilizations or [0]), 1),
        "valid_bleu": summarize_bleu(report["valid_scores"]),
        "test_bleu": summarize_bleu(report["scores"]),
        "task_start_and_end": task_intervals,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("languages", nargs=2)
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    parser.add_argument("--workspace", type=Path, help="keep the run in this workspace directory")
    parser.add_argument("--out", type=Path, help="write the results to this JSON file")
    options = parser.parse_args()
    with TemporaryDirectory() as temporary_directory:
        config_path = write_config(options.directory, options.languages, Path(temporary_directory) / "experiment.toml")
        workspace = Workspace(options.workspace or Path(temporary_directory) / "workspace")
        results = measure_run(workspace, config_path, options.overrides)
    print(json.dumps(results))
    if options.out:
        options.out.write_text(json.dumps(results))
    raise SystemExit(results["state"] != "done")


if __name__ == "__main__":
    main()
