"""The New run form, and the `ConfigEditor` that it edits."""

import asyncio
import tomllib

import pytest

from engine.api.form.config_editor import ConfigEditor
from engine.api.runs.experiments import Experiment
from engine.config.kinds import AGENT_KINDS, STUDENT_KINDS
from engine.config.presets import PRESETS
from engine.config.transformer import SHAPE_SETTINGS
from macd_tui.screens.new_run import screen as new_run_screen
from tests.support.dashboard_pilot import open_dashboard

DATA_TABLE = {"languages": ["en", "fr"], "mono": ["a", "b"]}


def list_fields(editor):
    return [field for section in editor.build_sections() for field in section.fields]


def enter_value(editor, key, text):
    field = next(field for field in list_fields(editor) if field.key == key)
    editor.set_value(field, field.parse_value(text))


async def test_errors_show_below_their_fields_and_the_preview_follows_n_and_k(engine, monkeypatch):
    engine.write_tagging_config()
    (engine.directory / "latin.txt").write_bytes(b"caf\xe9\n")
    monkeypatch.chdir(engine.directory)
    async with open_dashboard(engine) as dashboard:
        await dashboard.wait_for_text("No runs")
        await dashboard.press_keys("n")
        await dashboard.wait_for_text("nodes 8")
        await dashboard.move_to_field("Experiment", "k")
        await dashboard.press_keys("right")
        await dashboard.wait_for_text("The deepest level", "✗ k (3) must be at most n (2)")
        await dashboard.move_to_field("Experiment", "n")
        await dashboard.press_keys("right")
        await dashboard.wait_for_text("nodes 30")

        await dashboard.move_to_field("Data", "mono en")
        await dashboard.press_keys("enter", "m", "tab")
        await dashboard.wait_for_text("mono.en", "mono.fr")
        await dashboard.press_keys("down")
        await dashboard.wait_for_text("23 lines", "english sentence 0")
        await dashboard.press_keys("enter")
        await dashboard.set_field("Data", "mono fr", "latin.txt")
        await dashboard.wait_for_text("not utf-8")
        await dashboard.set_field("Data", "mono fr", "*.fr")
        await dashboard.wait_for_text("pairs 600", "disk")
        await dashboard.set_field("Agent A", "steps", "[/b]")
        await dashboard.wait_for_text("✗ Input should be a valid integer")
        await dashboard.press_keys("s")
        await dashboard.wait_for_text("Error")
        assert not engine.workspace.database_path.exists()

        await dashboard.press_keys("delete", "w")
        await dashboard.submit_input("saved.toml")
        await dashboard.wait_until((engine.directory / "saved.toml").exists)
        await dashboard.press_keys("l")
        await dashboard.submit_input("config.toml")
        await dashboard.wait_for_text("pairs 160")
    assert engine.run_json("plan", "saved.toml")["pairs"] == 600


async def test_a_file_scan_that_fails_synchronously_shows_its_error(engine, monkeypatch):
    async def run_inline(function):
        return function()

    monkeypatch.setattr(new_run_screen, "run_in_thread", run_inline)
    editor = ConfigEditor({"data": DATA_TABLE}, engine.directory)
    async with open_dashboard(engine) as dashboard:
        # `App.run` sets this factory, and `App.run_test` does not.
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        dashboard.app.push_screen(new_run_screen.NewRunScreen(engine.workspace, editor))
        await dashboard.wait_for_text("a  ✗", "b  ✗")


def test_each_section_appears_once():
    key_paths = [section.key_path for section in ConfigEditor().build_sections()]
    assert len(key_paths) == len(set(key_paths))


def reenter_default(editor, field):
    """Return a copy of `editor` in which `field` is set explicitly to the value that the form shows for it."""
    edited = ConfigEditor(editor.build_experiment().document)
    edited.set_value(field, field.parse_value(field.text))
    return edited


@pytest.mark.parametrize("preset", PRESETS)
def test_reentering_a_default_outside_the_student_table_changes_nothing(preset):
    editor = ConfigEditor({"preset": preset, "data": DATA_TABLE})
    expected = editor.build_experiment().config
    for field in list_fields(editor):
        assert field.help, field.key
        if field.key_path[0] == "student":
            continue
        edited = reenter_default(editor, field)
        errors = edited.collect_errors()
        if not errors:
            assert edited.build_experiment().config == expected, field.key
        assert field.key not in errors or "decides this" in errors[field.key]


@pytest.mark.parametrize("kind", STUDENT_KINDS)
@pytest.mark.parametrize("preset", PRESETS)
def test_reentering_a_student_default_changes_only_the_settings_that_it_implies(preset, kind):
    def create_editor(**settings):
        return ConfigEditor({"preset": preset, "data": DATA_TABLE, "student": {"kind": kind, **settings}})

    editor = create_editor()
    defaults = editor.build_experiment().config.student.model_dump()
    fields = [field for field in list_fields(editor) if field.key_path[0] == "student"]
    assert {field.label for field in fields} == defaults.keys()
    for field in fields:
        assert field.help, field.key
        implied_settings = {}
        if field.label in SHAPE_SETTINGS and defaults.get("init") == "best-agent":
            implied_settings = {"init": "scratch"}
        elif field.label == "steps" and "passes" in defaults:
            implied_settings = {"passes": 0}
        edited = reenter_default(editor, field)
        assert not edited.collect_errors(), field.key
        assert edited.build_experiment().config == create_editor(**implied_settings).build_experiment().config, (
            field.key
        )


@pytest.mark.parametrize(("table", "kinds"), [("agents.B", AGENT_KINDS), ("student", STUDENT_KINDS)])
def test_each_kind_shows_its_own_settings(table, kinds):
    editor = ConfigEditor()
    enter_value(editor, f"{table}.kind", next(iter(kinds)))
    enter_value(editor, f"{table}.steps", "777")
    for kind, model in kinds.items():
        enter_value(editor, f"{table}.kind", kind)
        section = next(section for section in editor.build_sections() if ".".join(section.key_path) == table)
        assert {field.label for field in section.fields} == model.model_fields.keys()


def test_lowering_n_preserves_the_dropped_agent_and_a_misspelt_setting_can_be_cleared():
    editor = ConfigEditor({"n": 3, "agents": {"C": {"steps": 500}}, "data": DATA_TABLE})
    enter_value(editor, "n", "2")
    assert not editor.collect_errors()
    enter_value(editor, "n", "3")
    assert editor.build_experiment().config.agents["C"].steps == 500
    editor.document["score"] = {"beem": 2}
    assert "did you mean beam" in editor.collect_errors()["score.beem"]
    enter_value(editor, "score.beem", "")
    assert not editor.collect_errors()


def test_a_config_saved_to_another_directory_still_resolves_its_corpus_paths(tmp_path):
    demo = Experiment.load_demo()
    ConfigEditor(demo.document, demo.config_directory).save_config(tmp_path / "moved.toml")
    assert tomllib.loads((tmp_path / "moved.toml").read_text())["preset"] == "demo"
    assert Experiment.from_file(tmp_path / "moved.toml").read_texts() == demo.read_texts()
