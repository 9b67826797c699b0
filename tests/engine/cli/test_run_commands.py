"""The public commands that start, follow and remove runs."""

import os
import signal
import subprocess

import psutil
import pytest

from engine.api import UserError, Workspace
from engine.api.runs import launch, lifecycle
from engine.api.runs.experiments import Experiment
from tests.support.engine_runner import wait_until, write_lines


@pytest.mark.parametrize(("n", "k"), [(2, 1), (2, 2), (3, 2), (3, 3)])
def test_exported_corpus_matches_algorithm_1(engine, n, k):
    engine.english, engine.french = engine.english[:8], engine.french[:5]
    engine("run", engine.write_tagging_config(n=n, k=k), "--name", "run", "--until", "corpus")
    assert engine.export_corpus("run") == engine.build_expected_corpus(n, k)
    assert engine.count_repeated_calls() == 0


def test_run_lifecycle_on_the_command_line(engine):
    config = engine.write_tagging_config(k=1)
    name = "50% [/b] run"
    assert engine.run_json("list") == []
    engine.set_fault("* wait 12")
    engine("run", config, "--name", name, "--until", "corpus", "--detach")
    engine.wait_for_taggers()

    status = engine.run_json("status", name)
    assert status["state"] == "running"
    assert "_controller" in psutil.Process(status["controller_pid"]).cmdline()
    assert all(task.keys() >= {"id", "kind", "state", "done", "total", "pid", "reused"} for task in status["tasks"])
    node = next(task for task in status["tasks"] if task["id"] == "en/A")
    assert (node["kind"], node["state"], node["total"], node["reused"]) == ("translate", "running", 4, False)
    assert "_worker" in psutil.Process(node["pid"]).cmdline()
    assert "already in use" in engine("run", config, "--name", name, status=2).stderr
    assert "stop it first" in engine("delete", name, status=2).stderr
    with pytest.raises(UserError, match="stop it before"):
        launch.resume_run(engine.workspace, name, ["compute.cores=1"])

    assert "stopped" in engine("stop", name).stdout
    status = engine.get_status(name)
    assert (status.state, status.controller_pid) == ("stopped", None)
    assert {task.pid for task in status.tasks} == {None}
    engine.wait_for_processes_to_exit()

    engine.set_fault(None)
    assert "resumed from shard 2" in engine("resume", name).stdout
    assert [(run["name"], run["state"]) for run in engine.run_json("list")] == [(name, "done")]
    assert "shard 4 of 4" in engine("logs", name).stdout
    calls = engine.read_calls()
    assert "already done" in engine("resume", name).stdout
    assert engine.read_calls() == calls
    assert engine.read_corpus(name) == engine.build_expected_corpus(k=1)

    engine("delete", name)
    assert engine.workspace.list_keyed_directories() == []
    for command in ("status", "resume", "stop", "delete", "logs"):
        result = engine(command, name, status=2)
        assert result.stdout == ""
        assert "no run is named" in result.stderr


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_command_stops_its_run(engine, signal_number):
    engine.set_fault("* wait")
    command = engine.spawn_command("run", engine.write_tagging_config(), "--name", "run")
    engine.wait_for_taggers()
    command.send_signal(signal_number)
    assert command.wait() == 130
    assert engine.get_status("run").state == "stopped"
    engine.wait_for_processes_to_exit()


def test_a_signal_during_validation_creates_no_run(engine, monkeypatch):
    engine.add_program(monkeypatch, "sbatch", "touch checking; exec sleep 600")
    command = engine.spawn_command("run", engine.write_tagging_config(executor="slurm", compute={"device": "cpu"}))
    wait_until((engine.directory / "checking").exists)
    command.terminate()
    assert command.wait() == 130
    assert engine.run_json("list") == []
    assert list(engine.workspace.path.glob("*/*")) == []


def test_a_run_continues_after_the_foreground_command_is_killed(engine):
    engine.set_fault("* wait")
    command = engine.spawn_command("run", engine.write_tagging_config(k=1), "--name", "run", "--until", "corpus")
    engine.wait_for_taggers()
    command.kill()
    command.wait()
    engine.set_fault(None)
    engine.wait_for_state("run", "done")


def test_larger_n_reuses_tasks_and_deletion_frees_only_exclusive_artifacts(engine):
    engine.english, engine.french = engine.english[:5], engine.french[:5]
    config = engine.write_tagging_config()
    engine.start_run(config, "two")
    engine.wait_for_state("two", "done")
    directories_of_two = set(engine.workspace.list_keyed_directories())
    plan = engine.run_json("plan", config, "--set", "n=3")
    engine.start_run(config, "three", "n=3")
    engine.wait_for_state("three", "done")

    reusable_task_ids = {task_id for task_id in engine.get_tasks("two") if task_id != "analyse"}
    assert {task.id for task in engine.get_status("three").tasks if task.reused} == reusable_task_ids
    assert {task["id"] for task in plan["tasks"] if task["reused"]} == reusable_task_ids
    assert engine.count_repeated_calls() == 0

    assert lifecycle.delete_run(engine.workspace, "three") > 0
    assert set(engine.workspace.list_keyed_directories()) == directories_of_two
    assert not launch.resume_run(engine.workspace, "two")
    engine.start_run(config, "again")
    engine.wait_for_state("again", "done")
    lifecycle.delete_run(engine.workspace, "two")
    assert engine.read_corpus("again") == engine.build_expected_corpus()
    assert all(task.reused for task in engine.get_status("again").tasks)


def test_stopping_a_run_keeps_shared_tasks_running(engine):
    config = engine.write_tagging_config(k=1)
    engine.set_fault("* wait")
    engine.start_run(config, "first")
    engine.wait_for_taggers()
    engine.start_run(config, "second")
    lifecycle.stop_run(engine.workspace, "first")
    lifecycle.delete_run(engine.workspace, "first")
    engine.set_fault(None)
    engine.wait_for_state("second", "done")
    assert engine.read_corpus("second") == engine.build_expected_corpus(k=1)
    assert engine.count_repeated_calls() == 0


def test_an_edited_corpus_is_not_reused(engine):
    config = engine.write_tagging_config(n=1, k=1)
    engine.start_run(config, "before")
    engine.wait_for_state("before", "done")
    expected_before = engine.build_expected_corpus(1, 1)
    engine.english[3] = "english sentence X"
    write_lines(engine.directory / "mono.en", engine.english)
    engine.start_run(config, "after")
    engine.wait_for_state("after", "done")
    assert engine.read_corpus("before") == expected_before
    assert engine.read_corpus("after") == engine.build_expected_corpus(1, 1)


@pytest.mark.parametrize(
    ("overrides", "options", "message"),
    [
        (['agent.command=["no-such-program"]'], {}, "'no-such-program' was not found"),
        (['agent.command=["tagger.py"]'], {}, 'write "./tagger.py"'),
        (['agent.command=["cat -u"]'], {}, "no shell is used"),
        (['agent.depends_on=["model.bin"]'], {}, "depends_on names 'model.bin'"),
        (['agent.depends_on=["."]'], {}, "holds the run"),
        (['data.mono=["mono.en", "missing.fr"]'], {}, "missing.fr"),
        (["compute.device=cuda"], {}, "no GPU is visible"),
        (["compute.gpus=[3]"], {}, "names card 3"),
        (["student.width=1000000", "student.encoder_layers=1000"], {}, "MB of disk"),
        ([], {"until": "student"}, "--until takes"),
        ([], {"name": " "}, "name needs"),
        ([], {"name": "caf\udce9"}, "not valid UTF-8"),
    ],
)
def test_invalid_input_is_rejected_before_any_task_starts(engine, monkeypatch, overrides, options, message):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(UserError, match=message):
        launch.start_run(engine.workspace, Experiment.from_file(engine.write_tagging_config(), overrides), **options)
    assert engine.workspace.list_keyed_directories() == []
    assert not engine.workspace.controller_log_path.exists()


def test_user_files_in_the_workspace_are_preserved(engine):
    config = engine.write_tagging_config()
    engine.workspace = Workspace(engine.directory)
    user_files = [engine.directory / name / "mine" / "notes.txt" for name in ("staging", "artifacts", "tasks")]
    for path in user_files:
        path.parent.mkdir(parents=True)
        path.touch()
        subprocess.run(["touch", "-t", "200001010000", path.parent], check=True)
    engine.start_run(config, "run", until="agents")
    engine.wait_for_state("run", "done")
    lifecycle.delete_run(engine.workspace, "run")
    assert all(path.exists() for path in user_files)
    with pytest.raises(UserError, match="cannot make the workspace"):
        launch.start_run(Workspace(config), Experiment.from_file(config))


def test_each_run_uses_its_config_directory_and_search_path(engine, monkeypatch, tmp_path_factory):
    """The second run uses the controller of the first, whose working directory has been deleted."""
    config = engine.write_tagging_config(k=1)
    deleted_directory = tmp_path_factory.mktemp("deleted")
    monkeypatch.chdir(deleted_directory)
    engine.set_fault("* wait")
    engine.start_run(config, "first", "compute.cores=1")
    engine.wait_for_taggers()
    monkeypatch.chdir(engine.directory)
    deleted_directory.rmdir()
    search_path = os.environ["PATH"]
    engine.add_program(monkeypatch, "uppercase", "exec tr a-z A-Z")
    monkeypatch.setenv("PATH", f"bin:{search_path}")
    engine.start_run(config, "second", 'agent.command=["uppercase"]', "n=1")
    engine.set_fault(None)
    engine.wait_for_state("second", "done")
    assert ("english sentence 1", "ENGLISH SENTENCE 1") in engine.read_corpus("second")
    wait_until(lambda: engine.get_status("first").state == "done")
