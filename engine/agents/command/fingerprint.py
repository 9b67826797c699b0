"""Fingerprinting a `command` agent for its task key: the files that its settings name, and the environment."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NotRequired

from engine.agents.command.environment import compute_environment_digest, compute_variable_checksums
from engine.errors import UserError
from engine.plan.task_settings import ExternalInputs
from engine.store.digests import compute_digest
from engine.store.workspace import Workspace


class CommandInputs(ExternalInputs):
    """Its "files" maps each named path to the digests of the files at or under it.

    Version 0.1.0 stored only "files" and "folders", each with a single digest for each path.
    """

    depends_on: list[str]
    environment: str
    """One digest of all environment variables."""
    variables: dict[str, str]
    """A short checksum of each environment variable."""
    generation: NotRequired[int]
    """Distinguishes versions of the agent that differ only in files discovered by tracing."""
    folders: NotRequired[dict[str, str]]


def is_legacy_description(description: CommandInputs) -> bool:
    """Whether version 0.1.0 stored `description`."""
    return "environment" not in description


def expand_placeholders(arguments: Iterable[str], agent: str, source: str, target: str) -> list[str]:
    """Replace {agent}, {source} and {target}. Other braces are preserved, as awk and JSON arguments require."""
    return [
        argument.replace("{source}", source).replace("{target}", target).replace("{agent}", agent)
        for argument in arguments
    ]


def _is_existing_path(name: str, config_directory: Path) -> bool:
    if not name or name.startswith(("/dev/std", "/dev/fd/")):  # this process's streams are not the agent's
        return False
    with suppress(OSError, ValueError):  # most arguments are not paths, and some cannot be
        return (config_directory / name).is_file() or (config_directory / name).is_dir()
    return False


def _find_named_paths(arguments: Iterable[str], config_directory: Path) -> Iterator[str]:
    """Yield each argument, and each value of an `--option=value`, that names an existing file or directory."""
    for argument in arguments:
        for name in (argument, argument.partition("=")[2]):
            if _is_existing_path(name, config_directory):
                yield name


def _find_agent_program(program: str, config_directory: Path) -> str | None:
    """Return the path of `program` if it is part of the agent: a script or a local build, but not an interpreter."""
    is_path = os.sep in program
    path = config_directory / program if is_path else Path(shutil.which(program) or program).absolute()
    with path.open("rb") as file:
        is_script = file.read(2) == b"#!"
    if not is_script and not path.resolve().is_relative_to(config_directory):
        return None
    return program if is_path else relativize_path(path, config_directory)


def relativize_path(path: Path, config_directory: Path) -> str:
    """Paths inside `config_directory` are stored relative to it, so that they follow a move or a copy."""
    return str(path.relative_to(config_directory) if path.is_relative_to(config_directory) else path)


def _walk_files(workspace: Workspace, path: Path) -> Iterator[Path]:
    """Yield `path` or, for a directory, every file under it, following symbolic links."""
    if not path.is_dir():
        yield path
    visited = {workspace.path}
    for directory, subdirectories, names in os.walk(path, followlinks=True):
        resolved = Path(directory).resolve()
        if resolved in visited or resolved.name == "__pycache__" or workspace.path.is_relative_to(resolved):
            subdirectories.clear()
            continue
        visited.add(resolved)
        subdirectories.sort()
        yield from (Path(directory, name) for name in names)


def hash_named_path(workspace: Workspace, config_directory: Path, name: str) -> dict[str, str]:
    """Return the digest of each non-empty file at or under `name`."""
    try:
        return {
            relativize_path(path, config_directory): digest
            for path in _walk_files(workspace, config_directory / name)
            if (digest := compute_digest(workspace, path))
        }
    except OSError as error:
        raise UserError(f"cannot read {error.filename}, which a command agent names: {error.strerror}") from error


def _check_program(name: str, command: Sequence[str], languages: Sequence[str], config_directory: Path) -> None:
    if any("\0" in argument for argument in command):
        raise UserError(f"agent {name}: an argument cannot hold a NUL character")
    for source, target in (languages, languages[::-1]):
        program = expand_placeholders(command, name, source, target)[0]
        if shutil.which(config_directory / program if os.sep in program else program):
            continue
        hint = ""
        if os.sep not in program and any(_find_named_paths([program], config_directory)):
            hint = f'; for the file here, write "./{program}"'
        elif " " in program:
            hint = "; no shell is used, so give each argument as a string of its own"
        raise UserError(f"agent {name}: the program {program!r} was not found, or is not executable{hint}")


def describe_command(
    name: str,
    command: Sequence[str],
    depends_on: Sequence[str],
    languages: Sequence[str],
    config_directory: Path,
    workspace: Workspace,
) -> CommandInputs:
    """Describe what is known of the agent before it runs: the files that it names, and this process's environment."""
    _check_program(name, command, languages, config_directory)
    # A directory that contains the run, such as ".", changes all the time and does not identify the model.
    enclosing_directories = {config_directory, *config_directory.parents, workspace.path, *workspace.path.parents}
    named_paths: set[str] = set()
    dependencies: set[str] = set()
    for source, target in (languages, languages[::-1]):
        program, *arguments = expand_placeholders(command, name, source, target)
        named_paths.update(_find_named_paths(arguments, config_directory))
        if program_path := _find_agent_program(program, config_directory):
            named_paths.add(program_path)
        for path in expand_placeholders(depends_on, name, source, target):
            if not _is_existing_path(path, config_directory):
                raise UserError(f"agent {name}: depends_on names {path!r}, which is not in {config_directory}")
            if (config_directory / path).resolve() in enclosing_directories:
                raise UserError(f"agent {name}: depends_on names {path!r}, which holds the run; name the model's files")
            dependencies.add(path)
    paths = [
        path for path in named_paths | dependencies if (config_directory / path).resolve() not in enclosing_directories
    ]
    return {
        "files": {path: hash_named_path(workspace, config_directory, path) for path in paths},
        "depends_on": sorted(dependencies),
        "environment": compute_environment_digest(config_directory),
        "variables": compute_variable_checksums(config_directory),
    }
