"""Deciding whether a `command` agent's stored translations are still valid, for a new run or a resumed one."""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from engine.agents.command.environment import list_changed_variables, select_referenced_variables
from engine.agents.command.fingerprint import CommandInputs, is_legacy_description
from engine.agents.command.input_checker import InputChecker
from engine.agents.command.input_record import InputRecord, load_record
from engine.files import hash_file, hash_value
from engine.store.artifacts import Artifact
from engine.store.digests import compute_digest
from engine.store.models import Run
from engine.store.workspace import Workspace

_MAX_DELETED_GENERATIONS = 16
_LARGE_FILE_BYTES = 2**24


def select_generation(checker: InputChecker, compute_key: Callable[[CommandInputs], str]) -> CommandInputs:
    """Return the description with the `generation` of an agent shown to be unchanged, or else with an unused one.

    A key cannot cover files that are only discovered by running the agent, so `generation` separates their versions.
    """
    unused_descriptions: list[CommandInputs] = []
    for generation in count():
        description: CommandInputs = {**checker.description, "generation": generation}
        artifact = checker.workspace.get_artifact(compute_key(description))
        if not artifact.path.exists():
            unused_descriptions.append(description)
        elif (record := load_record(artifact)) and checker.is_reusable(record):
            return description
        if len(unused_descriptions) > _MAX_DELETED_GENERATIONS:
            break
    return unused_descriptions[0]


def list_changed_files(checker: InputChecker, agent: Artifact) -> list[str]:
    if is_legacy_description(checker.description):
        return _list_legacy_changes(checker, agent)
    if not (record := load_record(agent)):
        return ["the record of its input files"]
    return sorted({*checker.list_changed_inputs(record), *checker.list_changed_named_files(record)})


def list_relevant_variables(checker: InputChecker, agent: Artifact, command: list[str], stored_run: Run) -> list[str]:
    """Return the variables that changed since `stored_run` was last queued, and that the agent may read."""
    if is_legacy_description(checker.description):
        return []
    directory = checker.config_directory
    changed = list_changed_variables(checker.description["variables"], [directory, Path(stored_run.config_directory)])
    record = load_record(agent) or InputRecord()
    if record.has_untraced_call or not record.has_traced_call:
        return sorted(changed)
    agent_files = {name for name in record.inputs if name in checker.named_files or not _is_library_file(name)}
    library_files = {*record.inputs, *record.programs} - agent_files
    relevant = select_referenced_variables(
        changed - {"PATH"}, command, map(directory.joinpath, agent_files), map(directory.joinpath, library_files)
    )
    previous_path = stored_run.environment.get("PATH", "").replace(stored_run.config_directory, str(directory))
    if "PATH" in changed and _resolves_to_other_programs(checker.workspace, record, previous_path):
        relevant.add("PATH")
    return sorted(relevant)


def _is_library_file(name: str) -> bool:
    return not {"lib", "lib64", "node_modules"}.isdisjoint(Path(name).parts) or Path(name).name.startswith("python")


def _resolves_to_other_programs(workspace: Workspace, record: InputRecord, previous_path: str) -> bool:
    """Whether any program of `record` differs between the search path `previous_path` and the current PATH."""

    def hash_program(name: str, search_path: str) -> tuple[str | None, str | None]:
        program = Path(shutil.which(name, path=search_path) or os.devnull)
        # The interpreters of two virtual environments are the same file, with different packages.
        return compute_digest(workspace, program), compute_digest(workspace, program.parents[1] / "pyvenv.cfg")

    return any(
        hash_program(name, previous_path) != hash_program(name, os.environ.get("PATH", ""))
        for name in {Path(program).name for program in record.programs}
    )


def _list_legacy_changes(checker: InputChecker, agent: Artifact) -> list[str]:
    """Check a run of version 0.1.0, which stored one hash for each named path, and logged the paths calls wrote."""
    write_log = set()
    with suppress(FileNotFoundError):
        for line in (agent.path / ".writes").read_bytes().split(b"\n"):
            with suppress(ValueError):
                write_log.add(tuple(json.loads(line)))
    changed = []
    for name, expected in {**checker.description["files"], **checker.description["folders"]}.items():
        path = checker.config_directory / name
        is_output = (name, True) in write_log and (path.is_dir() or (name, False) not in write_log)
        if is_output or not path.exists():
            continue
        actual = _hash_directory(path) if path.is_dir() else hash_file(path)
        if actual != expected:
            changed.append(name)
    return changed


def _hash_directory(directory: Path) -> str:
    entries: dict[str, object] = {}
    for path in directory.rglob("*"):
        if path.is_file() and "__pycache__" not in path.parts:
            status = path.stat()
            is_large = status.st_size > _LARGE_FILE_BYTES
            entries[str(path.relative_to(directory))] = (
                (status.st_size, status.st_mtime_ns) if is_large else hash_file(path)
            )
    return hash_value(entries)
