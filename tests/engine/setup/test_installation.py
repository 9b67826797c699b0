"""`engine setup`, and runs that need a package that it has not installed."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from engine.api import TaskError, UserError, diagnostics
from engine.api.runs.experiments import Experiment
from engine.api.runs.requirements import check_resume_requirements
from engine.api.runs.status import list_runs
from engine.plan.labels import TaskKind, TaskLabel
from engine.plan.task import TaskSpec
from engine.setup import gensim, installer


@pytest.fixture
def without_gensim(monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", None)


@pytest.fixture
def site_directory(tmp_path, monkeypatch):
    """The site-packages of an empty environment, into which the installer is redirected."""
    venv.create(tmp_path / "env")
    path = Path(sysconfig.get_path("platlib", "venv", {"platbase": tmp_path / "env"}))
    monkeypatch.setattr(installer, "get_install_directory", lambda package: path / f"macd-tui-{package}")
    return path


@pytest.mark.parametrize("kind", ["nmt", "xlm"])
def test_a_run_that_needs_gensim_stops_before_any_work(engine, without_gensim, kind):
    with pytest.raises(UserError, match=r"agent B needs gensim .* Run `engine setup`$"):
        engine.start_run(
            engine.write_neural_config(agent={}, agents={"A": {"kind": "pbsmt"}, "B": {"kind": kind}}), "run"
        )
    assert (list_runs(engine.workspace), engine.workspace.list_keyed_directories()) == ([], [])


@pytest.mark.parametrize("agent", [{"embedding_epochs": 0}, {"init": "run:first/A"}, {"kind": "pbsmt"}])
def test_agents_that_train_no_embeddings_do_not_need_gensim(engine, without_gensim, agent):
    assert Experiment.from_file(engine.write_neural_config(agent=agent)).check_requirements() is None


def create_task(kind, subject):
    return TaskSpec(TaskLabel.create(kind, subject), {"languages": ["en", "fr"]})


def test_a_resume_needs_only_the_packages_of_its_unfinished_tasks(engine, without_gensim, monkeypatch):
    monkeypatch.setitem(sys.modules, "fairseq", None)
    config = Experiment.from_file(engine.write_neural_config(student={"kind": "fairseq"})).config
    check_resume_requirements(config, [create_task(TaskKind.SCORE, "student")])
    with pytest.raises(UserError, match="Run `engine setup fairseq`"):
        check_resume_requirements(config, [create_task(TaskKind.STUDENT, "en-fr")])
    with pytest.raises(UserError, match="agent B needs gensim"):
        check_resume_requirements(config, [create_task(TaskKind.EMBEDDINGS, "B")])


def test_doctor_reports_missing_gensim_with_the_command_that_installs_it(engine, without_gensim):
    (problem,) = (finding for finding in diagnostics.run_diagnostics(engine.workspace) if not finding.ok)
    assert problem.subject == "gensim"
    assert "`engine setup`" in problem.detail


def test_setup_does_nothing_if_gensim_is_installed(engine):
    assert engine("setup").stdout == "gensim is already installed\n"


def test_setup_names_the_system_package_of_a_missing_compiler(without_gensim, monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", str(tmp_path / "g++"))
    with pytest.raises(UserError, match=r"^building gensim .* Install the system package g\+\+$"):
        diagnostics.install_package("gensim")


def test_setup_refuses_an_archive_with_another_hash_and_installs_nothing(site_directory, monkeypatch, tmp_path):
    (tmp_path / f"gensim-{gensim.VERSION}.tar.gz").write_bytes(b"another archive")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(TaskError, match=f"Expected sha256 {gensim.ARCHIVE_SHA256}"):
        gensim.install()
    assert list(site_directory.iterdir()) == []


def test_a_staged_package_is_importable_by_new_and_running_processes(site_directory, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert not installer.is_importable("staged_example")
    with installer.stage_installation("staged_example") as target_directory:
        target_directory.mkdir()
        (target_directory / "staged_example.py").touch()
    assert installer.is_importable("staged_example")
    subprocess.run([tmp_path / "env/bin/python", "-c", "import staged_example"], check=True)
