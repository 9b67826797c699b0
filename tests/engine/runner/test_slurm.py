"""The Slurm executor, on a real one-node cluster."""

import os
import shutil
import signal

import pytest

from engine.api import UserError
from engine.api.results.curves import load_curves
from engine.api.runs import launch, lifecycle
from engine.config.compute import Slurm
from engine.runner.slurm_options import build_group_options
from tests.support.engine_runner import wait_until


def write_slurm_config(engine, table=None, **settings):
    return engine.write_tagging_config(executor="slurm", slurm={"poll_seconds": 0.5} | (table or {}), **settings)


@pytest.fixture
def blocked_run(engine, cluster):
    """A run whose one job has both nodes of agent A, and is blocked in the third shard of the first."""
    engine.set_fault("* wait 12")
    engine.start_run(write_slurm_config(engine, n=1, k=1), "run")
    engine.wait_for_taggers()
    return engine


def assert_run_completes(engine, repeated_call_count):
    engine.set_fault(None)
    engine.wait_for_state("run", "done")
    assert engine.read_corpus("run") == engine.build_expected_corpus(1, 1)
    assert engine.count_repeated_calls() == repeated_call_count


def test_nodes_are_bundled_by_agent_and_each_group_gets_its_settings(engine, cluster, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "999")  # as when started from inside a job
    monkeypatch.setenv("SBATCH_ACCOUNT", "lab")
    table = {
        "minutes": 30,
        "setup": ["echo set up for $SLURM_JOB_PARTITION"],
        "translate": {"partition": "other", "cpus": 2, "memory_gb": 0.5, "minutes": 7, "options": {"comment": "a b"}},
    }
    engine("run", write_slurm_config(engine, table), "--name", "run", "--until", "corpus")
    assert engine.export_corpus("run") == engine.build_expected_corpus()
    assert engine.count_repeated_calls() == 0
    *bundles, last_job = (row.split("|") for row in cluster.list_submitted_jobs("%j|%P|%a|%l|%C|%m|%k"))
    assert {tuple(row[1:]) for row in bundles} == {("other", "lab", "7:00", "2", "512M", "a b")}
    assert last_job[0].startswith("macd-analyse") and last_job[1:5] == ["main", "lab", "30:00", "1"]
    assert len(bundles) < 8
    assert "set up for other" in engine("logs", "run", "--task", "en/A").stdout
    engine.wait_for_processes_to_exit()
    assert list(engine.workspace.slurm_jobs_directory.iterdir()) == []


def test_scancel_during_training_saves_a_checkpoint_and_training_resumes(engine, cluster):
    config = engine.write_neural_config(n=1, k=1, executor="slurm", slurm={"poll_seconds": 0.5})
    engine.start_run(config, "run", "compute.checkpoint_seconds=1000", until="agents")
    wait_until(lambda: engine.get_tasks("run")["agent:A"].done, poll_interval=0.1)
    (job,) = (row.split()[0] for row in cluster.list_active_jobs("%i %j") if "macd-agent-A" in row)
    cluster.run_command("scancel", job)
    engine.wait_for_state("run", "done")
    assert engine.get_tasks("run")["agent:A"].resumed_from > 0
    assert [row.split()[0] for row in cluster.list_submitted_jobs("%T %j") if "macd-agent-A" in row] == [
        "CANCELLED",
        "COMPLETED",
    ]
    assert max(curve.steps[-1] for curve in load_curves(engine.workspace, "run")) == 160


def test_the_warning_before_the_time_limit_moves_the_work_to_another_job(blocked_run, cluster):
    (job,) = cluster.list_active_jobs()
    assert "--signal=B:USR2@120" in cluster.run_command("scontrol", "write", "batch_script", job, "-")
    cluster.run_command("scancel", "--batch", "--signal=USR2", job)
    blocked_run.wait_for_taggers(2)
    assert cluster.list_submitted_jobs("%T")[0] in ("COMPLETING", "COMPLETED")
    assert_run_completes(blocked_run, repeated_call_count=1)


def test_a_job_killed_without_reporting_is_resubmitted(blocked_run, cluster):
    cluster.run_command("scancel", "--full", "--signal=KILL", *cluster.list_active_jobs())
    blocked_run.wait_for_taggers(2)
    assert_run_completes(blocked_run, repeated_call_count=1)


def test_a_new_controller_adopts_the_job_and_does_not_resubmit_it_while_its_state_is_unknown(blocked_run, cluster):
    os.kill(blocked_run.get_status("run").controller_pid, signal.SIGKILL)
    blocked_run.wait_for_state("run", "interrupted")
    launch.resume_run(blocked_run.workspace, "run")
    cluster.stop_daemon("slurmctld")
    try:
        wait_until(
            lambda: "the states of the Slurm jobs are unknown" in (blocked_run.get_status("run").error or ""),
            poll_interval=0.2,
        )
    finally:
        cluster.start_daemon("slurmctld", "-D")
    wait_until(lambda: blocked_run.get_status("run").error is None, poll_interval=0.2)
    assert len(cluster.list_submitted_jobs()) == 1
    assert_run_completes(blocked_run, repeated_call_count=0)


def test_a_job_whose_submission_seemed_to_fail_is_not_submitted_twice(engine, cluster, monkeypatch):
    script = f'{shutil.which("sbatch")} "$@" || exit; [ "$1" = --test-only ] || exit 1'
    engine.add_program(monkeypatch, "sbatch", script)
    engine.start_run(write_slurm_config(engine, {"partition": "closed"}, n=1, k=1), "run")
    wait_until(lambda: "is pending (PartitionDown)" in (engine.get_status("run").error or ""), poll_interval=0.2)
    assert {task.state for task in engine.get_status("run").tasks if task.kind == "translate"} == {"queued"}
    lifecycle.stop_run(engine.workspace, "run")
    assert cluster.list_submitted_jobs("%T") == ["CANCELLED"]


def test_a_stop_ends_the_job_and_the_run_resumes_with_the_local_executor(blocked_run, cluster):
    lifecycle.stop_run(blocked_run.workspace, "run")
    wait_until(lambda: not cluster.list_active_jobs(), poll_interval=0.2)
    blocked_run.wait_for_processes_to_exit()
    launch.resume_run(blocked_run.workspace, "run", ["executor=local"])
    blocked_run.wait_for_taggers(2)
    assert_run_completes(blocked_run, repeated_call_count=1)
    assert len(cluster.list_submitted_jobs()) == 1


NEGATIVE_LOOKUP_CACHE = """
from pathlib import Path

missing_paths, open_path = set(), Path.open

def open_with_cache(path, mode="r", *arguments, **options):
    if mode == "rb" and path.name.startswith("events-") and (path in missing_paths or not path.exists()):
        missing_paths.add(path)
        raise FileNotFoundError(path)
    return open_path(path, mode, *arguments, **options)

Path.open = open_with_cache
"""


def test_a_short_job_succeeds_where_failed_lookups_are_cached_as_on_nfs(engine, cluster, monkeypatch):
    (engine.directory / "nfs").mkdir()
    (engine.directory / "nfs" / "sitecustomize.py").write_text(NEGATIVE_LOOKUP_CACHE)
    monkeypatch.setenv("PYTHONPATH", str(engine.directory / "nfs"), prepend=os.pathsep)
    engine("run", write_slurm_config(engine, n=1, k=1), "--name", "run", "--until", "corpus")
    assert engine.read_corpus("run") == engine.build_expected_corpus(1, 1)
    assert len([name for name in cluster.list_submitted_jobs() if "translate" in name]) == 1


def test_failing_setup_lines_fail_the_run_with_their_output(engine, cluster):
    config = write_slurm_config(engine, {"setup": ["echo no module named cuda; exit 3"]}, n=1, k=1)
    result = engine("run", config, "--until", "corpus", status=1)
    assert "did not start the worker" in result.stderr
    assert "no module named cuda" in result.stderr
    assert cluster.list_submitted_jobs("%T") == ["FAILED"] * 3


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("slurm.student.partition=nowhere", "student jobs.*invalid partition"),
        ("slurm.translate.cpus=500", "translate jobs"),
        ("compute.device=cuda", "gres"),
        ("slurm.options.job-name=mine", "job-name cannot be set"),
        ("slurm.agent.minuts=5", "did you mean minutes"),
    ],
)
def test_unsatisfiable_settings_are_rejected_before_submission(engine, cluster, override, message):
    with pytest.raises(UserError, match=message):
        engine.start_run(write_slurm_config(engine), "run", override, until=None)
    assert cluster.list_submitted_jobs() == []


def test_a_missing_sbatch_is_reported(engine, monkeypatch):
    monkeypatch.setenv("PATH", str(engine.directory))
    with pytest.raises(UserError, match="cannot run sbatch"):
        engine.start_run(write_slurm_config(engine), "run")


def test_gpus_are_requested_where_the_partition_has_them(engine, monkeypatch):
    engine.add_program(monkeypatch, "sinfo", "echo 'fast*|gpu:a100:4(S:0-1)'; echo 'slow|(null)'")
    table = Slurm(translate={"partition": "slow"}, student={"gpus": 2, "gpu_type": "a100"}).model_dump()
    compute = {"device": "auto", "processes_per_model": 4}
    gres_flags = [
        build_group_options(table, group, compute)["flags"].get("gres")
        for group in ("agent", "translate", "student", "cpu")
    ]
    assert gres_flags == ["gpu:4", None, "gpu:a100:2", None]
