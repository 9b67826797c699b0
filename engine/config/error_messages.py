"""Rewriting validation errors so that they name the key as the user wrote it, and suggest a correction."""

import difflib
from collections.abc import Collection, Mapping
from typing import get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from engine.config.experiment import Config
from engine.config.kinds import AGENT_KINDS, STUDENT_KINDS
from engine.config.model_settings import ModelSettings
from engine.config.resolved import TomlTable
from engine.registry import Registry

_NUMBER_WORDS = {2: "two", 3: "three"}


def suggest_name(name: str, names: Collection[str]) -> str:
    closest = difflib.get_close_matches(name.lower(), list(names), n=1)
    return f"did you mean {closest[0]}?" if closest else f"choose from {', '.join(names)}"


def describe_unknown_setting[T: ModelSettings](setting: str, kind: str, kinds: Registry[type[T]]) -> str:
    kind_by_setting = dict.fromkeys(kinds[kind].model_fields, kind)
    for other_kind, settings_class in kinds.list_builtins():
        kind_by_setting = dict.fromkeys(settings_class.model_fields, other_kind) | kind_by_setting
    closest = difflib.get_close_matches(setting.lower(), kind_by_setting, n=1)
    if not closest or kind_by_setting[closest[0]] == kind:
        return f"no such setting; {suggest_name(setting, kinds[kind].model_fields)}"
    mismatch = f'a setting of kind = "{kind_by_setting[closest[0]]}", but the kind is "{kind}"'
    return (
        f"this is {mismatch}"
        if closest == [setting]
        else f"no such setting; did you mean {closest[0]}? It is {mismatch}"
    )


def _list_sibling_names(key_path: list[str]) -> list[str]:
    section: type[BaseModel] = Config
    for name in key_path[:-1]:
        annotation = section.model_fields[name].annotation
        assert isinstance(annotation, type) and issubclass(annotation, BaseModel)
        section = annotation
    return [*section.model_fields, "agent"] if section is Config else list(section.model_fields)


def _locate_agent_setting(name: str, setting_path: list[str], document: Mapping[str, TomlTable]) -> list[str]:
    """Return the key path under `agents.<name>`, or under `agent` if the value comes from there."""
    overrides = document.get("agents", {}).get(name, {})
    is_inherited = (
        bool(setting_path) and setting_path[0] not in overrides and setting_path[0] in document.get("agent", {})
    )
    return ["agent", *setting_path] if is_inherited or not overrides else ["agents", name, *setting_path]


def explain_error(details: ErrorDetails, merged: TomlTable, document: TomlTable) -> tuple[str, str]:
    """Return the dotted key in `document` and the message of an error in `merged`, which has the preset applied."""
    key_path = [part for part in details["loc"] if isinstance(part, str)]
    message = details["msg"].removeprefix("Value error, ")
    is_unknown = details["type"] == "extra_forbidden"
    field = None
    match key_path:
        case ["agents", name, *setting_path]:
            kind = merged["agents"][name]["kind"]
            key_path = _locate_agent_setting(name, setting_path, document)
            if is_unknown:
                message = describe_unknown_setting(setting_path[0], kind, AGENT_KINDS)
            elif setting_path:
                field = AGENT_KINDS[kind].model_fields.get(setting_path[0])
        case ["student", setting, *_] if is_unknown:
            message = describe_unknown_setting(setting, merged["student"]["kind"], STUDENT_KINDS)
        case _ if is_unknown:
            message = f"no such setting; {suggest_name(key_path[-1], _list_sibling_names(key_path))}"

    is_missing_item = details["type"] == "missing" and isinstance(details["loc"][-1], int)
    if details["type"] in ("tuple_type", "too_long") or is_missing_item:
        item_count = len(get_args(field.annotation)) if field else 2
        message = f"must be a list of {_NUMBER_WORDS.get(item_count, 'two')}"
    elif details["type"] == "missing":
        message = "is required"
    # pydantic adds the union member that it tried, such as "list[str]", which means nothing to a user.
    return ".".join(part for part in key_path if "[" not in part), message
