"""Form fields derived from the configuration models, and conversion between a field's text and its value."""

import json
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from engine.config.resolved import TomlTable

KeyPath = tuple[str, ...]
"""The keys that lead to a value in a TOML document, such as `("agents", "A", "steps")`."""


@dataclass(frozen=True)
class FormField:
    key_path: KeyPath
    label: str
    help: str
    type: Any
    """The type annotation of the setting, or `object` for a key that the model does not define."""
    value: Any
    """The effective value: the user's, or else the preset's, or else the default."""
    is_set: bool
    is_required: bool = False
    language_index: int | None = None
    """The element that this field edits, if the setting is a pair with one value for each language."""

    @property
    def key(self) -> str:
        return ".".join(self.key_path)

    @property
    def choices(self) -> tuple[Any, ...]:
        if self.type is bool:
            return (True, False)
        return get_args(self.type) if get_origin(self.type) is Literal else ()

    @property
    def is_path(self) -> bool:
        """Whether the value names one file, or several files that are concatenated."""
        return Path in _list_union_members(self.type)

    @property
    def text(self) -> str:
        if self.value is None:
            return ""
        return self.value if isinstance(self.value, str) else format_toml_value(self.value)

    def parse_value(self, text: str) -> Any:
        """Convert `text` to a value of this field, or to None (the default) if it is empty.

        Text that cannot be parsed is returned unchanged, so that validation reports it under the setting's name.
        """
        text = text.strip()
        if not text:
            return None
        has_brackets = text.startswith("[")
        if self.type is str or (self.is_path and not has_brackets):
            return text
        is_bare_list = get_origin(self.type) in (list, tuple) and not has_brackets
        if is_bare_list and self.type == list[str]:
            with suppress(ValueError):
                return shlex.split(text)
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(f"value = [{text}]" if is_bare_list else f"value = {text}")["value"]
        return text


def format_toml_value(value: Any) -> str:
    """Serialize `value` as single-line TOML."""
    if isinstance(value, dict):
        entries = ", ".join(f"{format_toml_value(key)} = {format_toml_value(item)}" for key, item in value.items())
        return "{" + entries + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(format_toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str)


def contains_path_type(annotation: Any) -> bool:
    return annotation is Path or any(map(contains_path_type, get_args(annotation)))


def build_fields(
    model: type[BaseModel],
    key_path: KeyPath,
    user_values: TomlTable,
    effective_values: TomlTable,
    type_overrides: Mapping[str, Any],
    languages: list[str],
) -> Iterator[FormField]:
    """Yield the fields of `model`, whose table is at `key_path`, with `kind` first.

    `effective_values` is `user_values` merged over the preset. `type_overrides` replaces annotations by field name.
    """
    for name in sorted(model.model_fields, key=lambda name: name != "kind"):
        model_field = model.model_fields[name]
        is_required = model_field.is_required()
        default = None if is_required else model_field.get_default(call_default_factory=True)
        field = FormField(
            key_path=(*key_path, name),
            label=name,
            help=model_field.description or "",
            type=type_overrides.get(name) or _unwrap_annotation(model_field.annotation),
            value=user_values.get(name, effective_values.get(name, default)),
            is_set=name in user_values,
            is_required=is_required,
        )
        if _is_language_pair(field):
            yield from _split_language_pair(field, languages)
        else:
            yield field


def _is_language_pair(field: FormField) -> bool:
    is_pair = get_origin(field.type) is tuple and len(get_args(field.type)) == 2
    return is_pair and (contains_path_type(field.type) or field.label == "languages")


def _split_language_pair(field: FormField, languages: list[str]) -> Iterator[FormField]:
    """Yield one field for each language. Once either value is set, both are required."""
    values = field.value if isinstance(field.value, list | tuple) and len(field.value) == 2 else [None, None]
    for index, value in enumerate(values):
        yield replace(
            field,
            label=f"language {index + 1}" if field.label == "languages" else f"{field.label} {languages[index]}",
            type=_unwrap_annotation(get_args(field.type)[index]),
            value=value or None,
            is_set=bool(value),
            is_required=field.is_required or any(values),
            language_index=index,
        )


def _list_union_members(annotation: Any) -> list[Any]:
    """Return the types that `annotation` allows, without `Annotated` metadata and without None."""
    if get_origin(annotation) is Annotated:
        return _list_union_members(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [member for option in get_args(annotation) for member in _list_union_members(option)]
    return [] if annotation is NoneType else [annotation]


def _unwrap_annotation(annotation: Any) -> Any:
    """Reduce `Annotated[T, ...]` and `T | None` to `T`. Other unions are returned unchanged."""
    members = _list_union_members(annotation)
    return members[0] if len(members) == 1 else annotation
