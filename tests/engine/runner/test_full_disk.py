"""Logs cannot fill the disk, and a full disk does not prevent stopping or deleting a run."""

import subprocess
from contextlib import suppress

import pytest

from engine.log_files import MAX_LOG_BYTES
from tests.support.engine_runner import wait_until


@pytest.fixture
def small_disk(engine):
    """The workspace, on a dedicated 8 MB filesystem."""
    engine.workspace.path.mkdir()
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", engine.workspace.path]
    if subprocess.run(mount_command, capture_output=True).returncode:
        pytest.skip("needs permission to mount a tmpfs")
    yield engine.workspace.path
    engine.kill_processes()
    subprocess.run(["umount", "--lazy", engine.workspace.path], check=True)


def fill_disk(directory):
    with suppress(OSError), (directory / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(b"x" * 4096)


def test_excessive_stderr_is_truncated_and_its_last_line_is_shown(engine):
    engine.english, engine.french = engine.english[:3], engine.french[:3]
    config = engine.write_tagging_config(n=1, k=1)
    engine.set_fault("A noise english")
    assert "| the last line" in engine("run", config, "--name", "run", "--until", "corpus", status=1).stderr
    assert max(log_path.stat().st_size for log_path in engine.workspace.path.glob("tasks/*/log.txt")) < MAX_LOG_BYTES


def test_a_running_worker_truncates_its_log(engine):
    engine.set_fault("* wait")
    engine.start_run(engine.write_tagging_config(n=1, k=1), "run", "compute.cores=1")
    engine.wait_for_taggers()
    log_path = engine.workspace.get_task_directory(engine.get_tasks("run")["en/A"].key).log_path
    with log_path.open("a") as file:
        file.write("a library's warning\n" * 200_000 + "the last line\n")
    wait_until(lambda: log_path.stat().st_size < MAX_LOG_BYTES)
    assert engine("logs", "run", "--task", "en/A").stdout.endswith("the last line\n")


@pytest.mark.parametrize("has_reserve", [True, False])
def test_status_stop_and_delete_work_on_a_full_disk(engine, small_disk, has_reserve):
    engine.english = [f"{line} {'word ' * 2000}" for line in engine.english]
    engine.set_fault("* wait 12")
    engine.start_run(engine.write_tagging_config(n=1, k=1), "run", "compute.cores=1")
    engine.wait_for_taggers()
    if not has_reserve:
        engine.workspace.reserve_path.unlink()
    wait_until(lambda: fill_disk(small_disk) or engine.get_status("run").state == "interrupted")
    fill_disk(small_disk)
    assert "is full" in engine("status", "run").stdout
    assert ("stopped" if has_reserve else "interrupted") in engine("stop", "run").stdout
    engine.wait_for_processes_to_exit()
    fill_disk(small_disk)
    engine("delete", "run")
    assert (engine.run_json("list"), engine.workspace.list_keyed_directories()) == ([], [])
