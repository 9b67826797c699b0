"""Recovery from killed processes, corrupt files, full disks and moved workspaces."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
from sqlalchemy import update

from engine.api import UserError, Workspace
from engine.api.run_queries import load_run
from engine.api.runs import launch, lifecycle
from engine.api.runs.status import list_runs
from engine.store.database import Database
from engine.store.models import Attempt
from engine.text.shards import get_shard_path
from tests.support.engine_runner import EngineRunner, wait_until
from tests.support.failure_injection import inject_failures


@pytest.fixture
def blocked_run(engine):
    """A run whose one worker, that of en/A, has finished two shards and is blocked in the third."""
    engine.set_fault("* wait 12")
    engine.start_run(engine.write_tagging_config(n=1, k=1), "run", "compute.cores=1")
    engine.wait_for_taggers()
    return engine


def assert_run_completes(engine, repeated_call_count):
    engine.set_fault(None)
    engine.resume_until_done("run")
    assert engine.read_corpus("run") == engine.build_expected_corpus(1, 1)
    assert engine.count_repeated_calls() == repeated_call_count
    engine.wait_for_processes_to_exit()


def kill_controller(engine):
    os.kill(engine.get_status("run").controller_pid, signal.SIGKILL)
    engine.wait_for_state("run", "interrupted")


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_worker_loses_only_its_shard_and_leaves_no_child(blocked_run, signal_number):
    agent_pid = blocked_run.read_calls()[-1]["pid"]
    os.kill(blocked_run.get_tasks("run")["en/A"].pid, signal_number)
    blocked_run.wait_for_taggers(2)
    assert has_exited(agent_pid)
    assert_run_completes(blocked_run, repeated_call_count=1)


def test_a_new_controller_adopts_the_running_worker(blocked_run):
    worker_pid = blocked_run.get_tasks("run")["en/A"].pid
    kill_controller(blocked_run)
    assert [run.state for run in list_runs(blocked_run.workspace)] == ["interrupted"]
    launch.resume_run(blocked_run.workspace, "run")
    wait_until(lambda: blocked_run.get_status("run").state == "running")
    assert blocked_run.get_tasks("run")["en/A"].pid == worker_pid
    assert_run_completes(blocked_run, repeated_call_count=0)


def test_stopping_an_interrupted_run_ends_its_workers(blocked_run):
    kill_controller(blocked_run)
    lifecycle.stop_run(blocked_run.workspace, "run")
    assert blocked_run.get_status("run").state == "stopped"
    blocked_run.wait_for_processes_to_exit()


def test_sigterm_to_the_controller_stops_its_runs(blocked_run):
    os.kill(blocked_run.get_status("run").controller_pid, signal.SIGTERM)
    blocked_run.wait_for_state("run", "stopped")
    blocked_run.wait_for_processes_to_exit()


def test_an_unresponsive_worker_is_killed_when_its_run_is_stopped(blocked_run):
    os.kill(blocked_run.get_tasks("run")["en/A"].pid, signal.SIGSTOP)
    lifecycle.stop_run(blocked_run.workspace, "run")
    blocked_run.wait_for_processes_to_exit()
    assert blocked_run.get_tasks("run")["en/A"].state == "stopped"


def test_after_a_reboot_a_reused_pid_is_neither_reported_nor_signalled(blocked_run):
    wait_until(lambda: blocked_run.get_tasks("run")["en/A"].done == 2)
    blocked_run.kill_processes()
    with subprocess.Popen(["sleep", "600"]) as unrelated_process:
        try:
            with Database(blocked_run.workspace).begin_write() as session:
                session.execute(update(Attempt).values(pid=unrelated_process.pid))
            for lock in blocked_run.workspace.path.rglob("*lock"):
                lock.write_text(str(unrelated_process.pid))
            status = blocked_run.get_status("run")
            assert (status.state, status.controller_pid) == ("interrupted", None)
            assert not any(task.pid or task.state == "running" for task in status.tasks)
            lifecycle.stop_run(blocked_run.workspace, "run")
            assert_run_completes(blocked_run, repeated_call_count=1)
            assert unrelated_process.poll() is None
        finally:
            unrelated_process.kill()


def test_concurrent_resumes_do_the_work_once(blocked_run):
    lifecycle.stop_run(blocked_run.workspace, "run")
    blocked_run.set_fault(None)
    commands = [blocked_run.spawn_command("resume", "run") for _ in range(3)]
    assert [command.wait() for command in commands] == [0, 0, 0]
    assert_run_completes(blocked_run, repeated_call_count=1)


def test_only_corrupt_files_are_recomputed(engine):
    engine.start_run(engine.write_tagging_config(), "run")
    engine.wait_for_state("run", "done")
    directories = {task.id: engine.workspace.get_artifact(task.key).path for task in engine.get_status("run").tasks}
    root_directory = engine.workspace.get_artifact(load_run(engine.workspace, "run").texts["mono/fr"]["key"]).path
    os.truncate(get_shard_path(directories["en/A"], 1), 250)
    get_shard_path(directories["fr/B/A"], 0).unlink()
    (directories["en/B"] / "manifest.json").write_text("{")
    os.truncate(root_directory / "text.txt", 10)
    result = engine("export", "run", "corpus", "--format", "text", "--out", "out", status=1)
    assert "`engine resume` redoes only that part" in result.stderr
    engine.resume_until_done("run")
    assert engine.read_corpus("run") == engine.build_expected_corpus()
    assert engine.count_repeated_calls() == 2

    # If a recomputed shard differs, the one shard that was translated from it is also recomputed.
    get_shard_path(directories["en/A"], 1).unlink()
    engine.set_fault("A vary")
    call_count = len(engine.read_calls())
    engine.resume_until_done("run")
    assert [call["agent"] for call in engine.read_calls()[call_count:]] == ["A", "B"]
    assert ("B>en A>fr english sentence 7 again", "A>fr english sentence 7 again") in engine.read_corpus("run")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_reported_and_leaves_no_partial_shard(blocked_run):
    task = blocked_run.get_tasks("run")["en/A"]
    shard = get_shard_path(blocked_run.workspace.get_artifact(task.key).path, 2)
    shard.with_name(f".{shard.name}.{task.pid}.partial").symlink_to("/dev/full")
    assert_run_completes(blocked_run, repeated_call_count=1)
    assert "No space left on device" in blocked_run.workspace.get_task_directory(task.key).log_path.read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_controller_that_cannot_write_logs_the_error_and_loses_nothing(blocked_run):
    resource.prlimit(blocked_run.get_status("run").controller_pid, resource.RLIMIT_FSIZE, (4000, 4000))
    blocked_run.wait_for_state("run", "interrupted")
    wait_until(
        lambda: "the controller cannot continue: cannot use" in blocked_run.workspace.controller_log_path.read_text()
    )
    assert_run_completes(blocked_run, repeated_call_count=0)


def test_a_worker_that_keeps_crashing_fails_its_run(blocked_run):
    for crash_count in range(1, 4):
        blocked_run.wait_for_taggers(crash_count)
        os.kill(blocked_run.get_tasks("run")["en/A"].pid, signal.SIGSEGV)
        wait_until(lambda: len(blocked_run.read_calls()) > 2 + crash_count)  # noqa: B023
    blocked_run.set_fault(None)
    blocked_run.wait_for_state("run", "failed")
    assert blocked_run.get_status("run").error == "en/A: the worker crashed: Segmentation fault"
    assert blocked_run.get_tasks("run")["fr/A"].state == "done"


def test_a_run_whose_interpreter_was_deleted_fails_with_the_cause(engine, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("engine.runner.placement.sys", SimpleNamespace(executable=str(engine.directory / "deleted")))
        engine.start_run(engine.write_tagging_config(n=1, k=1), "run")
    engine.wait_for_state("run", "failed")
    assert "the worker cannot start" in engine.get_status("run").error
    assert_run_completes(engine, repeated_call_count=0)


@pytest.mark.parametrize("moved_directory", ["workspace", "both together", "both separately"])
def test_a_moved_workspace_resumes(blocked_run, tmp_path_factory, moved_directory):
    lifecycle.stop_run(blocked_run.workspace, "run")
    blocked_run.wait_for_processes_to_exit()
    destination = tmp_path_factory.mktemp("moved")
    if moved_directory != "both together":
        blocked_run.workspace = Workspace(blocked_run.workspace.path.rename(destination / "runs"))
    if moved_directory != "workspace":
        blocked_run.directory = blocked_run.directory.rename(destination / "project")
    if moved_directory == "both together":
        blocked_run.workspace = replace(blocked_run.workspace, path=blocked_run.directory / "workspace")
    if moved_directory == "both separately":
        with pytest.raises(UserError, match="--folder"):
            launch.resume_run(blocked_run.workspace, "run")
        blocked_run.set_fault(None)
        blocked_run("resume", "run", "--folder", blocked_run.directory)
    assert_run_completes(blocked_run, repeated_call_count=1)


def test_a_copy_of_a_running_workspace_does_not_affect_the_original(blocked_run, tmp_path_factory):
    worker_pid = blocked_run.get_tasks("run")["en/A"].pid
    with EngineRunner(tmp_path_factory.mktemp("copy")) as copy:
        with Database(blocked_run.workspace).begin_write():
            shutil.copytree(blocked_run.directory, copy.directory, dirs_exist_ok=True)
        assert_run_completes(copy, repeated_call_count=1)
    assert blocked_run.get_tasks("run")["en/A"].pid == worker_pid
    assert_run_completes(blocked_run, repeated_call_count=0)


def test_removing_the_workspace_ends_every_process(blocked_run):
    blocked_run.workspace.path.rename(blocked_run.directory / "trash")
    blocked_run.wait_for_processes_to_exit()
    assert not blocked_run.workspace.path.exists()


def test_random_kills_lose_duplicate_and_misalign_nothing(engine):
    report = inject_failures(engine, kill_count=12, seed=1)
    assert report.errors == []
    assert report.kill_counts.total() == 12
