"""Killing a run's processes at random times, and checking that its results are unaffected."""

import random
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from engine.api.runs import launch, lifecycle

TARGETS = ("worker", "worker", "controller", "agent", "resume command", "everything")
TARGET_ARGUMENTS = {"worker": "_worker", "controller": "_controller", "agent": "tagger.py", "resume command": "resume"}
"""The command-line argument that identifies each target's processes."""


@dataclass
class InjectionReport:
    kill_counts: Counter = field(default_factory=Counter)
    run_count: int = 0
    shard_count: int = 0
    repeated_call_count: int = 0
    errors: list = field(default_factory=list)


def _select_processes(engine, target, generator):
    if target == "everything":
        return engine.list_processes()
    candidates = []
    for process in engine.list_processes():
        with suppress(psutil.Error):
            if TARGET_ARGUMENTS[target] in process.cmdline():
                candidates.append(process)
    return generator.sample(candidates, min(1, len(candidates)))


def _kill_target(engine, target, generator):
    """Return whether any process was killed."""
    was_killed = False
    for process in _select_processes(engine, target, generator):
        with suppress(psutil.NoSuchProcess):
            process.kill()
            was_killed = True
    return was_killed


def _check_shards(engine, known_shards, report):
    """Report each of `known_shards` whose inode or modification time has changed, and add the new shards."""
    current_shards = {
        path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in engine.workspace.path.glob("*/*/*.shard")
    }
    for path, file_identity in known_shards.items():
        if current_shards.get(path) != file_identity:
            report.errors.append(f"{path} was lost or rewritten")
    known_shards.update(current_shards)


def _inject_run_failures(engine, name, kill_count, generator, report):
    known_shards = {}
    resume_process = None
    while report.kill_counts.total() < kill_count and (state := engine.get_status(name).state) != "done":
        is_resuming = resume_process is not None and resume_process.poll() is None
        if state not in ("queued", "running") and not is_resuming:
            resume_process = engine.spawn_command("resume", name, "--detach")
        time.sleep(generator.expovariate(2))
        target = generator.choice(TARGETS)
        # Kills are less frequent while the run is restarting, or it would make almost no progress.
        if state == "running" or generator.random() < 0.2:
            report.kill_counts[target] += int(_kill_target(engine, target, generator))
        _check_shards(engine, known_shards, report)
    if resume_process:
        resume_process.wait()
    for _ in range(3):  # the last kill may not have taken effect yet
        launch.resume_run(engine.workspace, name)
        while engine.get_status(name).state in ("queued", "running"):
            time.sleep(0.2)
    _check_shards(engine, known_shards, report)
    report.shard_count += len(known_shards)


def inject_failures(engine, kill_count, seed):
    """Send SIGKILL `kill_count` times, over as many runs of tagging agents as that takes."""
    generator = random.Random(seed)
    report = InjectionReport()
    config = engine.write_tagging_config(delay=0.1)
    while report.kill_counts.total() < kill_count:
        report.run_count += 1
        name = f"run-{report.run_count}"
        engine.start_run(config, name)
        _inject_run_failures(engine, name, kill_count, generator, report)
        status = engine.get_status(name)
        if status.state != "done":
            report.errors.append(f"{name} is {status.state}: {status.error}")
        elif engine.read_corpus(name) != engine.build_expected_corpus():
            report.errors.append(f"the corpus of {name} differs from that of Algorithm 1")
        engine.wait_for_processes_to_exit()
        report.errors += [f"{path} was not removed" for path in engine.workspace.path.glob("artifacts/*/.*.partial")]
        report.repeated_call_count += engine.count_repeated_calls()
        (engine.directory / "calls.log").unlink()
        lifecycle.delete_run(engine.workspace, name)
    return report
