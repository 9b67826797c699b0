"""The configuration editor with a plugin that cannot be imported."""

from engine.api.form.config_editor import ConfigEditor


def find_field(editor, key):
    return next(field for section in editor.build_sections() for field in section.fields if field.key == key)


def test_a_broken_plugin_is_an_error_only_while_it_is_selected(tmp_path, monkeypatch):
    metadata_directory = tmp_path / "broken_plugin-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Metadata-Version: 2.1\nName: broken-plugin\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text("[macd_tui.agents]\nbroken = missing_module:Agent\n")
    monkeypatch.syspath_prepend(tmp_path)
    editor = ConfigEditor({"data": {"languages": ["en", "fr"], "mono": ["mono.en", "mono.fr"]}})
    assert "broken" in find_field(editor, "agents.A.kind").choices

    editor.set_value(find_field(editor, "agents.A.kind"), "broken")
    assert "missing_module" in " ".join(editor.collect_errors().values())

    editor.set_value(find_field(editor, "agents.A.kind"), "pbsmt")
    assert editor.collect_errors() == {}
    assert editor.save_config(tmp_path / "config.toml") == ""
