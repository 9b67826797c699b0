"""The generated reference of the settings."""

import json
import re

from engine.config.experiment import Config
from engine.config.kinds import AGENT_KINDS, STUDENT_KINDS
from engine.config.loading import resolve_config
from engine.config.reference import generate_reference
from engine.config.transformer import SHAPE_SETTINGS
from tests.support.paths import PROJECT_DIRECTORY

REFERENCE = (PROJECT_DIRECTORY / "docs" / "settings.md").read_text(encoding="utf-8")
DOCUMENT = {"data": {"languages": ["en", "fr"], "mono": ["mono.en", "mono.fr"]}}


def read_section(title):
    """Return the default and the meaning of each setting in the section."""
    section = REFERENCE.partition(f"## {title}\n")[2].partition("\n## ")[0]
    return {
        name: (default, meaning) for name, default, meaning in re.findall(r"\| `(\w+)` \| (.*?) \| (.*) \|", section)
    }


def test_the_committed_reference_is_up_to_date():
    assert generate_reference() == REFERENCE, "run: python -m engine.config.reference > docs/settings.md"


def test_every_setting_is_documented_with_a_meaning():
    config = resolve_config(DOCUMENT)
    sections = {f"Agent {name}": kind for name, kind in AGENT_KINDS.list_builtins()}
    sections |= {f"Student {name}": kind for name, kind in STUDENT_KINDS.list_builtins()}
    tables = [name for name, field in Config.model_fields.items() if not field.description]
    sections |= {name.capitalize(): type(getattr(config, name)) for name in tables if name not in ("agents", "student")}
    for title, settings_class in sections.items():
        rows = read_section(title) | (read_section("Slurm jobs") if title == "Slurm" else {})
        assert rows.keys() == settings_class.model_fields.keys() - {"kind"}, title
        assert all(field.description for field in settings_class.model_fields.values()), title
    assert read_section("Experiment").keys() == Config.model_fields.keys() - set(tables)


def test_writing_the_documented_defaults_gives_the_default_configuration():
    def read_defaults(title):
        rows = read_section(title).items()
        return {name: json.loads(default.strip("`")) for name, (default, _) in rows if default.startswith("`")}

    default_config = resolve_config(DOCUMENT)
    document = read_defaults("Experiment")
    for name in ("data", "lexicon", "translation", "score", "compute", "slurm"):
        document[name] = read_defaults(name.capitalize()) | DOCUMENT.get(name, {})
    document["agents"] = {"A": read_defaults("Agent nmt"), "B": read_defaults("Agent pbsmt")}
    document["student"] = {
        name: value for name, value in read_defaults("Student native").items() if name not in SHAPE_SETTINGS
    }
    assert resolve_config(document) == default_config
