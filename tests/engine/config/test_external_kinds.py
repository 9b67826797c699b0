"""Kinds that another package adds through entry points. The package is the example in docs/architecture.md."""

import os
import re
import sys
import tomllib
from pkgutil import resolve_name

import pytest

from engine.api.form.config_editor import ConfigEditor
from engine.config.kinds import AGENT_KINDS, STUDENT_KINDS
from engine.config.loading import resolve_config
from engine.errors import UserError
from tests.support.dashboard_pilot import open_dashboard
from tests.support.engine_runner import TINY_MODEL, TINY_TRAINING
from tests.support.paths import PROJECT_DIRECTORY

DATA = {"languages": ["en", "fr"], "mono": ["mono.en", "mono.fr"]}


def read_code_block(language):
    manual = (PROJECT_DIRECTORY / "docs" / "architecture.md").read_text(encoding="utf-8")
    return re.search(rf"```{language}\n(.*?)```", manual, re.DOTALL)[1]


@pytest.fixture
def site_directory(tmp_path_factory, monkeypatch):
    """Install the example with the files that pip would write."""
    directory = tmp_path_factory.mktemp("site-packages")
    (directory / "rank_agent.py").write_text(read_code_block("python"))
    metadata_directory = directory / "rank_agent-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Metadata-Version: 2.1\nName: rank-agent\nVersion: 1.0\n")
    lines = []
    for group, entry_points in tomllib.loads(read_code_block("toml"))["project"]["entry-points"].items():
        lines += [f"[{group}]", *(f"{name} = {path}" for name, path in entry_points.items())]
    (metadata_directory / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(directory)
    monkeypatch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)
    for registry in (AGENT_KINDS, STUDENT_KINDS):  # Each test installs its own version of the package.
        monkeypatch.setattr(registry, "_loaded", {})
    yield directory
    sys.modules.pop("rank_agent", None)


def test_an_external_kind_completes_a_run_that_still_opens_without_the_package(engine, site_directory):
    student = TINY_MODEL | TINY_TRAINING | {"steps": 20}
    config = engine.write_neural_config(agent={"kind": "rank"}, agents={"B": {"word_count": 100}}, student=student)
    engine("run", config, "--name", "ranks")
    report = engine.run_json("report", "ranks")
    assert report["state"] == "done"
    assert {score["model"] for score in report["scores"]} == {"A", "B", "student"}
    assert report["training"]["agent:B"]["word_counts"] == [100, 100]
    assert [(entry["kind"], entry["format"]) for entry in report["training"].values()] == [
        *[("rank", "word-ranks")] * 2,
        *[("native", "transformer")] * 2,
    ]
    translate_arguments = ("translate", "ranks", "--from", "en", "--to", "fr", "--model")
    assert engine(*translate_arguments, "A", stdin=b"the xyzzy\n").stdout.split()[1] == "xyzzy"

    (site_directory / "rank_agent-1.0.dist-info" / "entry_points.txt").unlink()
    assert engine.run_json("report", "ranks")["scores"] == report["scores"]
    assert engine(*translate_arguments, "student", stdin=b"the\n").stdout.count("\n") == 1
    assert "'word-ranks' is not installed" in engine(*translate_arguments, "A", stdin=b"the\n", status=2).stderr


async def test_an_external_kind_appears_in_the_form(engine, site_directory):
    async with open_dashboard(engine) as dashboard:
        await dashboard.wait_for_text("No runs")
        await dashboard.press_keys("n")
        await dashboard.wait_for_text("nodes 8")
        await dashboard.set_field("Agent A", "kind", "rank")
        await dashboard.move_to_field("Agent A", "word_count")
        await dashboard.wait_for_text("rank", "1000", "The number of words to map")


def test_an_external_kind_is_validated_like_a_builtin_one(site_directory):
    with pytest.raises(UserError, match=r"agent\.word_cuont: no such setting; did you mean word_count"):
        resolve_config({"data": DATA, "agent": {"kind": "rank", "word_cuont": 5}})


def test_a_package_that_fails_to_import_breaks_only_its_own_kind(site_directory):
    (site_directory / "rank_agent.py").write_text("import a_missing_dependency")
    assert "rank" in AGENT_KINDS
    assert resolve_config({"data": DATA}).agents["A"].kind == "nmt"
    assert ConfigEditor().build_sections()
    with pytest.raises(UserError, match=r"cannot load 'rank' .*a_missing_dependency"):
        resolve_config({"data": DATA, "agent": {"kind": "rank"}})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("FORMAT = ", "RankAgent = train_agent\nFORMAT = ", "not a subclass of AgentSettings"),
        ("AgentSettings", "StudentSettings", "not a subclass of AgentSettings"),
        ('Literal["rank"] = "rank"', 'Literal["rank"]', "must declare `kind"),
        ('Literal["rank"] = "rank"', 'Literal["other"] = "other"', "must declare `kind"),
        ("trainer: ", "trainr: ", "must declare `trainer"),
        ("model_format: ", "format: ", "must declare `model_format"),
        ("word_count: int = 1000", "nested: AgentSettings | None = None", "must be flat"),
    ],
)
def test_an_incomplete_kind_is_refused_with_the_name_of_its_entry_point(site_directory, old, new, message):
    (site_directory / "rank_agent.py").write_text(read_code_block("python").replace(old, new))
    with pytest.raises(UserError, match=f"cannot load 'rank' from rank_agent:RankAgent .*{message}"):
        resolve_config({"data": DATA, "agent": {"kind": "rank"}})


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ('= "word-ranks"', '= "word-rnaks"', 2, "the model format 'word-rnaks' is not installed"),
        ('return {"word_counts"', 'return {"path": job.scratch, "word_counts"', 1, "train_agent must return a JSON"),
        ("for line in lines]", "for line in lines[1:]]", 1, "returned 39 lines for 40 input lines"),
    ],
)
def test_a_faulty_implementation_fails_with_its_cause(engine, site_directory, old, new, status, message):
    (site_directory / "rank_agent.py").write_text(read_code_block("python").replace(old, new))
    result = engine("run", engine.write_neural_config(n=1, k=1, agent={"kind": "rank"}, student={}), status=status)
    assert message in result.stdout + result.stderr


SUFFIX_STUDENT = """
from pathlib import Path
from typing import ClassVar, Literal

from engine.config.model_settings import Prerequisites, StudentSettings


class SuffixStudent(StudentSettings):
    kind: Literal["suffix"] = "suffix"
    trainer: ClassVar[str] = "suffix_student:train_student"
    model_format: ClassVar[str] = "word-ranks"

    def get_prerequisites(self):
        return Prerequisites(files=("suffix.txt",))


def train_student(job):
    pair_count = sum(len(edge[job.settings["target"]].lines) for _, edge in job.open_corpus().iterate_edges())
    return {"suffix": Path(job.runtime.config_directory, "suffix.txt").read_text(), "pair_count": pair_count}
"""


def test_an_external_student_trains_again_when_its_file_changes(engine, site_directory):
    (site_directory / "suffix_student.py").write_text(SUFFIX_STUDENT)
    with (site_directory / "rank_agent-1.0.dist-info" / "entry_points.txt").open("a") as file:
        file.write("\n[macd_tui.students]\nsuffix = suffix_student:SuffixStudent")
    config = engine.write_tagging_config(n=1, k=1, student={"kind": "suffix"})
    assert "cannot read" in engine("plan", config, status=2).stderr
    for suffix in ("first", "second"):
        (engine.directory / "suffix.txt").write_text(suffix)
        engine("run", config, "--name", suffix)
        result = engine.get_tasks(suffix)["student:en-fr"].result
        assert (result["suffix"], result["pair_count"]) == (suffix, len(engine.english) + len(engine.french))
    engine("export", "second", "corpus", "--format", "fairseq", "--out", "exported")
    assert (engine.directory / "exported" / "subwords.model").exists()


def test_the_builtin_kinds_are_complete_definitions():
    for name, settings_class in [*AGENT_KINDS.list_builtins(), *STUDENT_KINDS.list_builtins()]:
        settings_class.check_definition(name)
        assert callable(resolve_name(settings_class.trainer))
