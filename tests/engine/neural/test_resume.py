"""A neural run that is killed in every stage produces the same artifacts as an uninterrupted run."""

import os
import shutil
import signal
from contextlib import suppress

from engine.api.results.curves import load_curves
from engine.api.runs import launch, lifecycle
from engine.api.runs.experiments import Experiment, plan_experiment
from tests.support.engine_runner import wait_until


def read_artifact_hashes(runner, run_name):
    tasks = runner.get_status(run_name).tasks
    return {task.id: runner.workspace.get_artifact(task.key).read_hash() for task in tasks}


def test_killed_run_matches_an_uninterrupted_run(engine, trained):
    def wait_for_progress(task_id, min_progress):
        """Return False if the task finished between two polls, which can happen on a loaded machine."""

        def get_task_state():
            status = engine.get_status("run")
            assert status.state in ("queued", "running", "done"), status.error
            task = next(task for task in status.tasks if task.id == task_id)
            has_reached_progress = task.pid and task.done >= min_progress
            return task.state if task.state == "done" or has_reached_progress else None

        return wait_until(get_task_state, poll_interval=0.1) == "running"

    def kill_and_resume():
        finished_keys = {task.key for task in engine.get_status("run").tasks if task.state == "done"}
        engine.kill_processes()
        logs.update({key: engine.workspace.get_task_directory(key).log_path.read_bytes() for key in finished_keys})
        launch.resume_run(engine.workspace, "run")

    logs = {}
    engine.start_run(engine.write_neural_config(), "run", until=None)
    wait_for_progress("lexicon:2500", 0)
    kill_and_resume()

    assert wait_for_progress("agent:A", 20)
    lifecycle.stop_run(engine.workspace, "run")
    engine.wait_for_processes_to_exit()
    stopped_task = engine.get_tasks("run")["agent:A"]
    checkpoints = sorted(engine.workspace.get_task_directory(stopped_task.key).scratch_directory.rglob("step-*.pt"))
    assert 1 <= len(checkpoints) <= 2
    assert checkpoints[-1].name.startswith(f"step-{stopped_task.done:09d}")
    os.truncate(checkpoints[-1], 1000)
    launch.resume_run(engine.workspace, "run")

    if wait_for_progress("agent:B", 100):
        with suppress(ProcessLookupError, TypeError):
            os.kill(engine.get_tasks("run")["agent:B"].pid, signal.SIGKILL)
    for task_id, min_progress in (("en/A/B", 1), ("student:en-fr", 40), ("score:student", 0)):
        if wait_for_progress(task_id, min_progress):
            kill_and_resume()
    engine.wait_for_state("run", "done")

    assert (
        "failed hash verification; falling back"
        in engine.workspace.get_task_directory(stopped_task.key).log_path.read_text()
    )
    assert "resumed from step" in engine("status", "run").stdout
    assert {key: engine.workspace.get_task_directory(key).log_path.read_bytes() for key in logs} == logs
    assert list(engine.workspace.path.glob("tasks/*/scratch")) == []
    assert load_curves(engine.workspace, "run") == load_curves(trained.workspace, "trained")
    # Each hash covers every byte of the weights, shards and test translations.
    assert read_artifact_hashes(engine, "run") == read_artifact_hashes(trained, "trained")


def test_only_changed_tasks_are_replanned_and_an_imported_model_survives_deletion_of_its_run(engine, trained):
    shutil.copytree(trained.directory, engine.directory, dirs_exist_ok=True)
    config = engine.directory / "config.toml"
    student_plan = plan_experiment(engine.workspace, Experiment.from_file(config, ["student.steps=121"]))
    assert {task["id"] for task in student_plan["tasks"] if not task["reused"]} == {
        *("student:en-fr", "student:fr-en", "score:student", "significance")
    }
    three_agent_plan = plan_experiment(engine.workspace, Experiment.from_file(config, ["n=3"]))
    assert [task["id"] for task in three_agent_plan["tasks"] if task["kind"] == "agent" and not task["reused"]] == [
        "agent:C"
    ]
    assert all(node["reused"] == ("C" not in node["id"]) for node in three_agent_plan["nodes"])
    vocabulary_plan = plan_experiment(engine.workspace, Experiment.from_file(config, ["agent.vocabulary=500"]))
    assert [task["kind"] for task in vocabulary_plan["tasks"] if task["reused"]] == ["lexicon"]

    agent_key = engine.get_tasks("trained")["agent:A"].key
    agent = {"kind": "trained", "run": "trained", "model": "A"}
    data = {"languages": ["en", "fr"], "mono": ["mono.en", "mono.fr"]}
    importing_config = engine.write_config({"n": 1, "k": 1, "data": data, "agent": agent}, "importing.toml")
    engine.start_run(importing_config, "importing", until="agents")
    lifecycle.delete_run(engine.workspace, "trained")
    engine.wait_for_state("importing", "done")
    assert not launch.resume_run(engine.workspace, "importing")
    assert engine.workspace.get_artifact(agent_key).path.exists()
    assert not list(engine.workspace.path.glob("artifacts/student-*"))
    lifecycle.delete_run(engine.workspace, "importing")
    assert engine.workspace.list_keyed_directories() == []
