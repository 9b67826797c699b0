"""Editing a configuration document, which may be invalid between edits."""

import copy
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import tomli_w
from pydantic import BaseModel

from engine.api.form.fields import FormField, KeyPath, build_fields, contains_path_type
from engine.api.run_queries import load_run
from engine.api.runs.experiments import Experiment
from engine.config.data import Data
from engine.config.errors import ConfigError
from engine.config.experiment import AGENT_NAMES, Config
from engine.config.kinds import AGENT_KINDS, STUDENT_KINDS
from engine.config.loading import apply_preset, resolve_config
from engine.config.model_settings import ModelSettings
from engine.config.presets import PRESETS
from engine.config.resolved import TomlTable
from engine.errors import UserError
from engine.files import write_atomic
from engine.plan.tasks import STOPPING_POINTS
from engine.store.workspace import Workspace

type _KindRegistry = Mapping[str, type[ModelSettings]]

_LAUNCH_TABLE = "launch"
"""The key path prefix of the fields that are options of `engine run`, and not settings in the file."""
_UNTIL_END = "end"
"""The choice for `until` that runs every task."""


@dataclass(frozen=True)
class FormSection:
    key_path: KeyPath
    title: str
    fields: list[FormField]


@dataclass
class ConfigEditor:
    document: TomlTable = field(default_factory=lambda: {"preset": "small", "data": {"languages": ["en", "fr"]}})
    config_directory: Path = field(default_factory=Path.cwd)
    default_name: str = "run"
    """The name of the run, unless `launch_options` has one."""
    launch_options: dict[str, str] = field(default_factory=dict)
    """The `name` and `until` arguments of `start_run`, where the user has set them."""
    _effective_document: TomlTable = field(default_factory=dict)
    """The last valid `document`, merged over its preset."""
    _inactive_agent_tables: TomlTable = field(default_factory=dict)
    """The tables of agents beyond `n`."""

    @classmethod
    def from_file(cls, path: Path) -> "ConfigEditor":
        experiment = Experiment.from_file(path)
        return cls(experiment.document, experiment.config_directory, experiment.name)

    @classmethod
    def from_run(cls, workspace: Workspace, name: str) -> "ConfigEditor":
        run = load_run(workspace, name)
        return cls(run.document, Path(run.config_directory), name, {"until": run.until} if run.until else {})

    @property
    def languages(self) -> list[str]:
        """The value of `data.languages`, or placeholders if it is not a pair."""
        languages = _get_table(self.document, ("data",)).get("languages")
        return list(map(str, languages)) if isinstance(languages, list) and len(languages) == 2 else ["1", "2"]

    @property
    def encoding(self) -> str:
        return str(_get_table(self.document, ("data",)).get("encoding", Data.model_fields["encoding"].default))

    def build_experiment(self) -> Experiment:
        return Experiment(copy.deepcopy(self.document), self.config_directory, self.default_name)

    def build_preview_config(self) -> Config:
        """Resolve the document with placeholder input files, so that the tree is known before any file is selected."""
        return resolve_config(self.document | {"data": {"languages": self.languages, "mono": ["first", "second"]}})

    def collect_errors(self) -> dict[str, str]:
        """Return the validation errors by dotted key. The key "" holds an error that involves several settings."""
        errors: dict[str, str] = {}
        for validate in (self.build_preview_config, lambda: resolve_config(self.document)):
            try:
                validate()
            except ConfigError as error:
                errors |= error.problems
            except UserError as error:  # The document names a plugin that cannot be imported.
                errors[""] = str(error)
        for form_field in self._build_section(("data",), "", Data).fields:
            if form_field.is_required and form_field.value is None:
                errors[form_field.key] = "needs two codes" if form_field.key == "data.languages" else "is required"
        return errors

    def build_sections(self) -> list[FormSection]:
        self._update_effective_document()
        sections = [
            self._build_experiment_section(),
            self._build_section(("data",), "Data", Data),
            self._build_shared_agent_section(),
        ]
        for name in self._get_agent_names():
            sections.append(self._build_kind_section(("agents", name), f"Agent {name}"))
        sections.append(self._build_kind_section(("student",), "Student"))
        for name, model in _get_nested_models(Config).items():
            if name not in ("data", "student"):
                sections += self._build_nested_sections((name,), model)
        return sections

    def set_value(self, form_field: FormField, value: Any) -> None:
        """Write `value` to the document. None resets the field to its default."""
        table_path, name = form_field.key_path[:-1], form_field.key_path[-1]
        if table_path == (_LAUNCH_TABLE,):
            self._set_launch_option(name, value)
            return
        table = self.document
        for key in table_path:
            table[key] = _get_table(table, (key,))
            table = table[key]
        if form_field.language_index is not None:
            pair = table[name] if isinstance(table.get(name), list) and len(table[name]) == 2 else ["", ""]
            pair[form_field.language_index] = value or ""
            value = pair if any(pair) else None
        if value is None:
            table.pop(name, None)
        else:
            table[name] = value
        if name == "kind":
            self._remove_settings_of_other_kinds(table_path, table)
        self._update_agent_tables()

    def save_config(self, path: Path) -> str:
        """Write the document to `path`, with the data paths rewritten for the directory of `path`.

        Return a warning if other relative paths may have become invalid, or else "".
        """
        document = copy.deepcopy(self.document)
        output_directory = path.parent.resolve()
        is_relocated = output_directory != self.config_directory
        data = _get_table(document, ("data",))
        for name, model_field in Data.model_fields.items():
            if is_relocated and name in data and contains_path_type(model_field.annotation):
                data[name] = _rebase_paths(data[name], self.config_directory, output_directory)
        try:
            write_atomic(path, tomli_w.dumps(document).encode())
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}") from error
        if is_relocated and _has_model_paths(document):
            return f"Relative paths of commands and models now resolve against {output_directory}."
        return ""

    # Listing the kinds scans the installed packages, which is too slow to repeat for every section.
    @cached_property
    def _agent_kind_names(self) -> list[str]:
        return list(AGENT_KINDS)

    @cached_property
    def _student_kind_names(self) -> list[str]:
        return list(STUDENT_KINDS)

    def _get_kinds(self, key_path: KeyPath) -> tuple[_KindRegistry, list[str]]:
        """Return the registry for the model table at `key_path`, and the names in it."""
        if key_path == ("student",):
            return STUDENT_KINDS, self._student_kind_names
        return AGENT_KINDS, self._agent_kind_names

    def _get_agent_names(self) -> str:
        n = self.document.get("n", Config.model_fields["n"].default)
        return AGENT_NAMES[: max(1, n)] if isinstance(n, int) else ""

    def _update_effective_document(self) -> None:
        with suppress(UserError):  # While the document is invalid, the fields keep their last defaults.
            self._effective_document = apply_preset(self.document)
            shared_agents = apply_preset(self.document | {"agents": {}})["agents"]
            self._effective_document["agent"] = shared_agents[AGENT_NAMES[0]]

    def _build_section(
        self, key_path: KeyPath, title: str, model: type[BaseModel], **type_overrides: Any
    ) -> FormSection:
        user_values = _get_table(self.document, key_path)
        effective_values = _get_table(self._effective_document, key_path)
        nested_models = _get_nested_models(model)
        all_fields = build_fields(model, key_path, user_values, effective_values, type_overrides, self.languages)
        fields = [form_field for form_field in all_fields if form_field.label not in nested_models]
        # Unknown keys get a field too, so that the user can clear them.
        for name, value in user_values.items():
            if name not in model.model_fields and (*key_path, name) != ("agent",):
                fields.append(FormField((*key_path, name), name, "Not a setting here.", object, value, is_set=True))
        return FormSection(key_path, title, fields)

    def _build_experiment_section(self) -> FormSection:
        section = self._build_section((), "Experiment", Config, preset=_create_literal_type(PRESETS))
        name_field = self._build_launch_field(
            "name", "The run's name. By default, this one, with a number if it is in use.", str, self.default_name
        )
        until_field = self._build_launch_field(
            "until",
            "End the run after this stage. A later run reuses its work.",
            _create_literal_type((_UNTIL_END, *STOPPING_POINTS)),
            _UNTIL_END,
        )
        fields = [form_field for form_field in section.fields if form_field.label not in ("agents", "student")]
        return replace(section, fields=[name_field, *fields, until_field])

    def _build_launch_field(self, name: str, help_text: str, annotation: Any, default: str) -> FormField:
        value = self.launch_options.get(name, default)
        return FormField((_LAUNCH_TABLE, name), name, help_text, annotation, value, is_set=name in self.launch_options)

    def _build_kind_section(self, key_path: KeyPath, title: str) -> FormSection:
        """Build the section of a model from the settings of its kind, or of the first kind if that cannot be loaded."""
        kinds, kind_names = self._get_kinds(key_path)
        shared_values = _get_table(self.document, ("agent",)) if key_path[0] == "agents" else {}
        values = _get_table(self._effective_document, key_path) | shared_values | _get_table(self.document, key_path)
        model = _try_load_kind(kinds, str(values.get("kind"))) or kinds[kind_names[0]]
        return self._build_section(key_path, title, model, kind=_create_literal_type(kind_names))

    def _build_shared_agent_section(self) -> FormSection:
        section = self._build_kind_section(("agent",), "All agents")
        kind_field, *other_fields = section.fields
        agents = self._effective_document.get("agents", {}).values()
        if not kind_field.is_set and len({agent["kind"] for agent in agents}) > 1:
            kind_field = replace(kind_field, value=None, help="The agents differ in kind. Choose one for all of them.")
        return replace(section, fields=[kind_field, *other_fields])

    def _build_nested_sections(self, key_path: KeyPath, model: type[BaseModel]) -> Iterator[FormSection]:
        yield self._build_section(key_path, ": ".join(key_path).capitalize(), model)
        for name, nested_model in _get_nested_models(model).items():
            yield from self._build_nested_sections((*key_path, name), nested_model)

    def _set_launch_option(self, name: str, value: str | None) -> None:
        if value is None or (name == "until" and value == _UNTIL_END):
            self.launch_options.pop(name, None)
        else:
            self.launch_options[name] = value

    def _remove_settings_of_other_kinds(self, key_path: KeyPath, table: TomlTable) -> None:
        models = _load_kinds(*self._get_kinds(key_path))
        for form_field in self._build_kind_section(key_path, "").fields:
            is_unknown = form_field.type is object
            if is_unknown and any(form_field.label in model.model_fields for model in models):
                del table[form_field.label]

    def _update_agent_tables(self) -> None:
        """Deactivate the tables of agents beyond `n`, restore those within it, and remove empty tables."""
        tables = self._inactive_agent_tables | _get_table(self.document, ("agents",))
        names = set(self._get_agent_names())
        self._inactive_agent_tables = {name: table for name, table in tables.items() if name not in names}
        self.document["agents"] = {name: table for name, table in sorted(tables.items()) if name in names and table}
        self.document = {key: value for key, value in self.document.items() if value != {}}


def _try_load_kind(kinds: _KindRegistry, name: str) -> type[ModelSettings] | None:
    """Return None if `name` is unknown, or is a plugin that cannot be imported."""
    with suppress(UserError):
        return kinds.get(name)
    return None


def _load_kinds(kinds: _KindRegistry, names: Iterable[str]) -> list[type[ModelSettings]]:
    return [model for name in names if (model := _try_load_kind(kinds, name))]


def _has_model_paths(document: TomlTable) -> bool:
    """Return whether a model's table has a setting that can contain a relative path, which cannot be rewritten."""
    models = [*_load_kinds(AGENT_KINDS, AGENT_KINDS), *_load_kinds(STUDENT_KINDS, STUDENT_KINDS)]
    path_settings = {name for model in models for name in model.path_settings}
    tables = [document.get("agent"), document.get("student"), *_get_table(document, ("agents",)).values()]
    return any(isinstance(table, dict) and table.keys() & path_settings for table in tables)


def _create_literal_type(choices: Iterable[str]) -> Any:
    return Literal[tuple(choices)]


def _get_nested_models(model: type[BaseModel]) -> dict[str, type[BaseModel]]:
    return {
        name: model_field.annotation
        for name, model_field in model.model_fields.items()
        if isinstance(model_field.annotation, type) and issubclass(model_field.annotation, BaseModel)
    }


def _get_table(document: TomlTable, key_path: KeyPath) -> TomlTable:
    """Return the table at `key_path`, or a new empty one if that value is missing or is not a table."""
    table = document
    for key in key_path:
        value = table.get(key)
        table = value if isinstance(value, dict) else {}
    return table


def _rebase_paths(value: Any, old_directory: Path, new_directory: Path) -> Any:
    """Rewrite the paths in `value` as relative to `new_directory` if they are inside it, or else as absolute."""
    if isinstance(value, dict):
        return {key: _rebase_paths(item, old_directory, new_directory) for key, item in value.items()}
    if isinstance(value, list):
        return [_rebase_paths(item, old_directory, new_directory) for item in value]
    if not isinstance(value, str) or not value or value.startswith("~"):
        return value
    path = old_directory / value
    return os.path.relpath(path, new_directory) if path.is_relative_to(new_directory) else str(path)
