"""From a TOML document and `--set` overrides to a validated configuration."""

import copy
import tomllib
from collections.abc import Collection, Mapping, Sequence
from itertools import cycle
from pathlib import Path

from pydantic import ValidationError

from engine.config.error_messages import describe_unknown_setting, explain_error, suggest_name
from engine.config.errors import ConfigError
from engine.config.experiment import AGENT_NAMES, Config
from engine.config.kinds import AGENT_KINDS, DEFAULT_AGENT_KIND, DEFAULT_STUDENT_KIND, STUDENT_KINDS
from engine.config.presets import DEFAULT_PRESET, PRESETS
from engine.config.resolved import TomlTable
from engine.errors import UserError

_DEFAULT_AGENT_COUNT = Config.model_fields["n"].default


def read_document(path: Path, overrides: Sequence[str] = ()) -> TomlTable:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error
    return apply_overrides(document, overrides)


def _parse_value(text: str) -> object:
    """Parse `text` as a TOML value, or else take it as a string."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def apply_overrides(document: Mapping[str, object], overrides: Sequence[str]) -> TomlTable:
    """Return a copy of `document` with each "dotted.key=value" of `overrides` set."""
    updated: TomlTable = copy.deepcopy(dict(document))
    for override in overrides:
        key, separator, text = override.partition("=")
        if not separator or not key.strip():
            raise UserError(f"--set takes key=value, not {override!r}")
        *parents, name = key.strip().split(".")
        table = updated
        for parent in parents:
            table = table.setdefault(parent, {})
            if not isinstance(table, dict):
                raise UserError(f"--set {key}: {parent} is not a table")
        table[name] = _parse_value(text)

    # Lowering n removes the last agents' tables.
    old_count = document.get("n", _DEFAULT_AGENT_COUNT)
    new_count = updated.get("n", _DEFAULT_AGENT_COUNT)
    if isinstance(old_count, int) and isinstance(new_count, int) and isinstance(updated.get("agents"), dict):
        for name in AGENT_NAMES[new_count:old_count]:
            updated["agents"].pop(name, None)
    return updated


def resolve_config(document: TomlTable) -> Config:
    """Apply the preset and validate. Paths stay as written."""
    return validate_config(apply_preset(document), document)


def apply_preset(document: TomlTable) -> TomlTable:
    """Return `document` merged over its preset, with one table for each agent. The values are not validated."""
    preset_name = _check_choice(document.get("preset", DEFAULT_PRESET), PRESETS, "preset")
    merged = {key: value for key, value in document.items() if key != "agent"}
    for name, defaults in PRESETS[preset_name].sections.items():
        merged[name] = defaults | _get_table(document, name)
    merged["agents"] = _build_agent_tables(document, preset_name)
    merged["student"] = _build_student_table(_get_table(document, "student"), merged["agents"], preset_name)
    return merged


def validate_config(merged: Mapping[str, object], document: TomlTable | None = None) -> Config:
    """Validate a table that has its preset applied. Errors name the keys of `document`, if it is given."""
    table: TomlTable = dict(merged)
    try:
        return Config.model_validate(table)
    except ValidationError as error:
        problems: dict[str, str] = {}
        for details in error.errors():
            key, message = explain_error(details, table, document or table)
            problems.setdefault(key, message)
        raise ConfigError(problems) from None


def _get_table(parent: TomlTable, name: str, prefix: str = "") -> TomlTable:
    table = parent.get(name, {})
    if not isinstance(table, dict):
        raise ConfigError({prefix + name: f"must be a table, as in [{prefix}{name}]"})
    return table


def _check_choice(value: object, choices: Collection[str], key: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ConfigError({key: f"{value!r} is unknown; {suggest_name(str(value), choices)}"})
    return value


def _list_agent_names(document: TomlTable) -> list[str]:
    n = document.get("n", _DEFAULT_AGENT_COUNT)
    if not isinstance(n, int) or not 1 <= n <= len(AGENT_NAMES):
        raise ConfigError({"n": f"must be a whole number from 1 to {len(AGENT_NAMES)}"})
    names = list(AGENT_NAMES[:n])
    for name in _get_table(document, "agents").keys() - names:
        raise ConfigError({f"agents.{name}": f"with n = {n} the agents are {', '.join(names)}"})
    return names


def _build_agent_tables(document: TomlTable, preset_name: str) -> dict[str, TomlTable]:
    """Merge, for each agent, its preset values, the settings of `[agent]` that its kind has, and its own table."""
    names = _list_agent_names(document)
    shared = _get_table(document, "agent")
    shared_kind = _check_choice(shared.get("kind", DEFAULT_AGENT_KIND), AGENT_KINDS, "agent.kind")
    # An ensemble needs agents of one kind.
    has_one_kind = "kind" in shared or document.get("method") == "ensemble-distillation"
    default_kinds = [shared_kind] if has_one_kind else PRESETS[preset_name].agent_kinds

    tables = {}
    known_settings = set(AGENT_KINDS[shared_kind].model_fields)
    for name, default_kind in zip(names, cycle(default_kinds), strict=False):
        overrides = _get_table(_get_table(document, "agents"), name, "agents.")
        kind = _check_choice(overrides.get("kind", default_kind), AGENT_KINDS, f"agents.{name}.kind")
        settings_class = AGENT_KINDS[kind]
        known_settings |= settings_class.model_fields.keys()
        inherited = {key: value for key, value in shared.items() if key in settings_class.model_fields}
        settings_class.check_overrides(overrides, inherited, f"agents.{name}")
        settings_class.check_overrides(inherited, {}, "agent")
        user_values = inherited | overrides
        tables[name] = settings_class.get_defaults(preset_name, user_values) | user_values | {"kind": kind}
    for key in shared.keys() - known_settings:
        raise ConfigError({f"agent.{key}": describe_unknown_setting(key, shared_kind, AGENT_KINDS)})
    return tables


def _build_student_table(overrides: TomlTable, agents: dict[str, TomlTable], preset_name: str) -> TomlTable:
    kind = _check_choice(overrides.get("kind", DEFAULT_STUDENT_KIND), STUDENT_KINDS, "student.kind")
    defaults = STUDENT_KINDS[kind].get_defaults(preset_name, overrides, agents)
    STUDENT_KINDS[kind].check_overrides(overrides, defaults, "student")
    return defaults | overrides | {"kind": kind}
