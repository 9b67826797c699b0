"""Trained models and checkpoints that a release stored. tests/formats/make_trained.py describes the workspace."""

import json
import shutil
import sys
import tarfile

import pytest

from engine.api import UserError
from engine.api.results.curves import load_curves
from engine.api.results.report import build_report
from engine.api.runs import launch
from tests.formats.outputs import RUN, collect_exports, collect_reports, collect_translations
from tests.support.engine_runner import wait_until
from tests.support.fairseq_commands import run_standalone
from tests.support.paths import FORMATS_DIRECTORY

ARCHIVES = sorted(FORMATS_DIRECTORY.glob("trained-*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def expected(engine, request):
    """Extract the workspace, and return the outputs that the release recorded."""
    with tarfile.open(request.param) as archive:
        archive.extractall(engine.directory, filter="data")
    return json.loads((engine.directory / "outputs.json").read_text())


def drop_new_keys(actual, expected):
    """Later versions may add keys to a JSON object."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: drop_new_keys(value, expected[key]) for key, value in actual.items() if key in expected}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(drop_new_keys, actual, expected))
    return actual


def test_stored_runs_list_and_report_as_in_the_release(engine, expected):
    for command, actual in collect_reports(engine).items():
        assert drop_new_keys(actual, expected[command]) == expected[command]


def test_a_stored_run_exports_the_same_files_as_in_the_release(engine, expected):
    assert drop_new_keys(collect_exports(engine), expected["exports"]) == expected["exports"]


def test_stored_models_translate_as_in_the_release(engine, expected):
    assert collect_translations(engine) == expected["translations"]


def test_a_stored_student_exports_as_a_model_that_translates_as_in_the_release(engine, expected):
    engine("export", RUN, "model", "--model", "student", "--out", "models")
    text = (engine.directory / "test.en").read_text()
    output = run_standalone(engine.directory / "models/student-en-fr/translate.py", 1, text=text)
    assert output.splitlines() == expected["translations"]["student en-fr"]


def get_modification_times(engine):
    return {path: path.stat().st_mtime_ns for path in engine.workspace.path.glob("artifacts/*/manifest.json")}


def get_curve_points(engine, name):
    return {
        (curve.task, curve.name, step, value)
        for curve in load_curves(engine.workspace, name)
        for step, value in zip(curve.steps, curve.values, strict=True)
    }


@pytest.mark.parametrize(("name", "task_id"), [("stopped-agent", "agent:A"), ("stopped-student", "student:en-fr")])
def test_a_stored_run_resumes_from_its_checkpoint_and_keeps_finished_tasks(engine, expected, name, task_id):
    stopped_task = engine.get_tasks(name)[task_id]
    assert 0 < stopped_task.done < stopped_task.total
    modification_times = get_modification_times(engine)
    curve_points = get_curve_points(engine, name)

    engine("resume", name)
    log = engine("logs", name, "--task", task_id, "--lines", 10_000).stdout
    assert f"resumed from step {stopped_task.done}" in log
    assert modification_times.items() <= get_modification_times(engine).items()
    assert curve_points < get_curve_points(engine, name)
    for score in build_report(engine.workspace, name)["scores"]:
        assert score["bleu"] > 80, score


def test_a_stored_agent_without_a_checkpoint_trains_from_its_stored_inputs(engine, expected):
    def get_agent_task():
        return engine.get_tasks("stopped-agent")["agent:A"]

    shutil.rmtree(engine.workspace.get_task_directory(get_agent_task().key).scratch_directory)
    engine("resume", "stopped-agent", "--detach")
    wait_until(lambda: get_agent_task().state not in ("queued", "running"), poll_interval=0.5)
    assert get_agent_task().state == "done"


def test_a_resume_that_needs_gensim_stops_before_any_work(engine, expected, monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", None)
    with pytest.raises(UserError, match="Run `engine setup`"):
        launch.resume_run(engine.workspace, "stopped-agent")
    assert engine.get_status("stopped-agent").state == "stopped"
