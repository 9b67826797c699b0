"""Writes a very large workspace directly into the store, with generated text and curves."""

import math
import random
import sqlite3
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import asdict

from engine.config.loading import resolve_config
from engine.plan.corpus_metadata import TextMetadata
from engine.plan.labels import TaskKind
from engine.plan.task import compute_content_key
from engine.plan.tasks import plan_tasks
from engine.roles import MONO
from engine.store.database import Database
from engine.store.models import Run, RunTask, Task
from engine.text.indexed import write_indexed_text
from engine.text.shards import Shard, get_shard_path, write_shard

LARGE_RUN_NAME = "big"
_CURVE_NAMES = ("loss/denoising", "loss/back-translation", "bleu/en-fr", "bleu/fr-en")
_SHARD_LINES = 20_000
_AGENT_COUNT = 4
_INSERT_METRIC = "INSERT INTO metrics VALUES (?, ?, ?, ?)"


def _generate_shards(prefix, line_count):
    """Yield the lines of each shard. Line N starts with the unique word f"{prefix}{N}x"."""
    phrases = [f"the {prefix} élan of a rather ordinary sentence, told in manner {manner}." for manner in range(97)]
    for start in range(0, line_count, _SHARD_LINES):
        indices = range(start, min(line_count, start + _SHARD_LINES))
        yield [f"{prefix}{index + 1}x {phrases[index % len(phrases)]}" for index in indices]


def _generate_metric_rows(task_id, step, step_count):
    progress = 1 - math.exp(-4 * step / step_count)
    for name in _CURVE_NAMES:
        value = 6 - 5 * progress if name.startswith("loss") else 30 * progress
        yield task_id, step, name, value + random.random() * 0.3


def _build_text_metadata(corpus_id, line_count):
    return {
        MONO.get_role(language): TextMetadata(
            compute_content_key("text", corpus_id, language), line_count, 80 * line_count
        )
        for language in ("en", "fr")
    }


def _add_run(session, name, settings, texts, state):
    settings["agent"] = {"kind": "nmt"} | settings.get("agent", {})
    document = settings | {"data": {"languages": ["en", "fr"], "mono": ["en", "fr"], "synthetic": True}}
    config = resolve_config(document)
    run = Run(
        name=name,
        state=state,
        document=document,
        config=config.to_resolved(),
        config_directory="/",
        texts={role: asdict(text) for role, text in texts.items()},
        relative_config_directory=".",
        external_inputs={},
        versions={},
        devices={},
        environment={},
        created_at=time.time(),
        seconds=3600.0,
    )
    for position, spec in enumerate(plan_tasks(config, texts, {})):
        task = Task(key=spec.key, kind=spec.kind, settings=spec.settings, input_keys=spec.input_keys, total=spec.total)
        task.done = spec.total // 2
        task.state = "queued"
        run.run_tasks.append(RunTask(position=position, label=spec.id, after=spec.after, task=task))
    session.add(run)
    session.flush()
    return run


def _write_corpus(root_directory, node_directories, line_count):
    """Write the root text and the first node. The other nodes are symbolic links to the first."""
    root_lines = (f"{line}\n".encode() for shard in _generate_shards("root", line_count) for line in shard)
    write_indexed_text(root_directory, root_lines)
    first_directory, *other_directories = node_directories
    first_directory.mkdir()
    for index, lines in enumerate(_generate_shards("node", line_count)):
        write_shard(get_shard_path(first_directory, index), Shard.from_lines(lines, "", ""))
    for directory in other_directories:
        directory.symlink_to(first_directory)


def build_workspace(workspace, run_count, point_count, line_count):
    """Write `run_count` runs, and return the agent task ids and the step count of the newest.

    That run has n=4, k=3, `point_count` metric points, and `line_count` lines in each node of its English tree.
    """
    texts = _build_text_metadata(LARGE_RUN_NAME, line_count)
    step_count = point_count // (_AGENT_COUNT * len(_CURVE_NAMES))
    with Database(workspace).begin_write() as session:
        for number in range(1, run_count):
            _add_run(session, f"run-{number}", {"n": 2 + number % 2}, _build_text_metadata(number, 10_000), "stopped")
        settings = {
            "n": _AGENT_COUNT,
            "k": 3,
            "agent": {"steps": 2 * step_count},
            "translation": {"shard_lines": _SHARD_LINES},
        }
        run = _add_run(session, LARGE_RUN_NAME, settings, texts, "running")
        tasks = {run_task.label: run_task.task for run_task in run.run_tasks}
        agent_tasks = [task for task in tasks.values() if task.kind == TaskKind.AGENT]
        for task in agent_tasks:
            task.state = "running"
            steps = range(1, step_count + 1)
            rows = [row for step in steps for row in _generate_metric_rows(task.id, step, step_count)]
            session.connection().exec_driver_sql(_INSERT_METRIC, rows)
    node_paths = [workspace.get_artifact(task.key).path for label, task in tasks.items() if label.startswith("en/")]
    _write_corpus(workspace.get_artifact(texts[MONO.get_role("en")].key).path, node_paths, line_count)
    return [task.id for task in agent_tasks], step_count


@contextmanager
def simulate_training(workspace, agent_ids, step_count):
    """Act as the controller: hold its lock, and record progress and new metric points twice a second."""
    workspace.controller_lock.acquire()
    stop_requested = threading.Event()

    def record_steps():
        for step in range(step_count + 1, 2 * step_count):
            if stop_requested.wait(0.5):
                return
            with closing(sqlite3.connect(workspace.database_path, timeout=60)) as database, database:
                database.execute("UPDATE runs SET seconds = seconds + 0.5 WHERE state = 'running'")
                for task_id in agent_ids:
                    progress = (step, random.uniform(900, 1100), step_count * 2 - step, task_id)
                    database.execute(
                        "UPDATE tasks SET done = ?, sentences_per_second = ?, seconds_left = ? WHERE id = ?", progress
                    )
                    database.executemany(_INSERT_METRIC, _generate_metric_rows(task_id, step, step_count))

    thread = threading.Thread(target=record_steps)
    thread.start()
    try:
        yield
    finally:
        stop_requested.set()
        thread.join()
