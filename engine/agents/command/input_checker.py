"""Comparing a `command` agent's files with the record of what its stored translations were made from."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

from engine.agents.command.fingerprint import CommandInputs, hash_named_path, relativize_path
from engine.agents.command.input_record import InputRecord
from engine.agents.command.tracing import Trace
from engine.store.digests import compute_digest, was_modified_since
from engine.store.workspace import Workspace

_SYSTEM_FILE = re.compile(r"/(etc|s?bin|lib\w*|usr/(s?bin|lib\w*|share/(locale|zoneinfo)))/")
"""These differ between the nodes of a cluster, and change with system updates."""
_CODE_SUFFIXES = (".py", ".so")
_MAX_SETTINGS_FILE_BYTES = 256
_MIN_OUTPUT_WRITE_COUNT = 3
"""More than an edit and its restoration."""


@dataclass(frozen=True)
class InputChecker:
    workspace: Workspace
    config_directory: Path
    description: CommandInputs
    """From `describe_command`, when the run was started or last resumed."""

    @property
    def _digests_by_named_path(self) -> dict[str, dict[str, str]]:
        return cast(dict[str, dict[str, str]], self.description["files"])

    @cached_property
    def named_files(self) -> set[str]:
        return {file for files in self._digests_by_named_path.values() for file in files}

    def get_digest(self, name: str) -> str | None:
        try:
            return compute_digest(self.workspace, self.config_directory / name)
        except PermissionError:  # an executable need not be readable
            return None

    def _read_link(self, name: str) -> str:
        with suppress(OSError):
            return str((self.config_directory / name).readlink())
        return ""

    def _list_directory(self, name: str) -> list[str]:
        with suppress(OSError):
            return sorted(path.name for path in (self.config_directory / name).iterdir())
        return []

    def _relativize(self, path: Path) -> str:
        return relativize_path(path, self.config_directory)

    def _is_small(self, name: str) -> bool:
        path = self.config_directory / name
        return not path.exists() or path.stat().st_size <= _MAX_SETTINGS_FILE_BYTES

    def are_settings_files(self, record: InputRecord, names: Collection[str]) -> bool:
        """Whether each of `names` is a small input that is neither code nor named by the agent's configuration."""
        excluded = {*record.programs, *self.named_files}
        candidates = record.inputs.keys() & (set(record.small_inputs) - excluded)
        return all(name in candidates and not name.endswith(_CODE_SUFFIXES) and self._is_small(name) for name in names)

    def was_any_modified(self, names: Collection[str], start_time: float) -> bool:
        return any(was_modified_since(self.config_directory / name, start_time) for name in names)

    def list_changed_inputs(self, record: InputRecord) -> list[str]:
        """Return the traced files and links that differ from `record`, and new versions of them."""
        changed = [name for name, digest in record.inputs.items() if self.get_digest(name) != digest]
        changed += [name for name, target in record.links.items() if self._read_link(name) != target]
        # A program that lists a directory may pick the latest of checkpoint-1, checkpoint-2, ...
        for added, used_entries in self._list_added_entries(record):
            if re.sub(r"\d+", "0", added.name) in {re.sub(r"\d+", "0", entry) for entry in used_entries}:
                changed.append(str(added))
        return changed

    def list_changed_named_files(self, record: InputRecord) -> list[str]:
        """Return changes under `depends_on` and, unless every call was fully traced, under the command's paths."""
        outputs = set(record.outputs)
        changed = []
        for name, expected in self._select_named_paths(record).items():
            actual = hash_named_path(self.workspace, self.config_directory, name)
            # In a directory that the program writes to, a new file may be the log of a call that was killed.
            has_outputs = any(
                (self.config_directory / output).is_relative_to(self.config_directory / name) for output in outputs
            )
            files = expected.keys() if has_outputs else expected.keys() | actual.keys()
            changed += [file for file in files - outputs if actual.get(file) != expected.get(file)]
        return changed

    def is_reusable(self, record: InputRecord) -> bool:
        """Whether `record` shows that the agent would give another run the same translations."""
        if record.has_hidden_inputs or record.has_changed_settings or self.list_changed_inputs(record):
            return False
        if any(self.get_digest(name) != digest for name, digest in record.context.items()):
            return False
        return not any(
            self._may_be_model_file(added, used_entries) for added, used_entries in self._list_added_entries(record)
        )

    def _may_be_model_file(self, added: Path, used_entries: Collection[str]) -> bool:
        """Whether the new entry `added` is in a directory of the model, from which the agent read `used_entries`."""
        directory = (self.config_directory / added).parent
        if self.config_directory.is_relative_to(directory) or directory.name.endswith("-packages"):
            return False
        # Interpreters list their module directories, where a new entry is rarely part of the model.
        return bool(used_entries) and not any(entry.endswith(_CODE_SUFFIXES) for entry in used_entries)

    def _select_named_paths(self, record: InputRecord) -> dict[str, dict[str, str]]:
        is_fully_traced = record.has_traced_call and not record.has_hidden_inputs
        names = self.description["depends_on"] if is_fully_traced else self._digests_by_named_path
        return {name: self._digests_by_named_path[name] for name in names}

    def _list_added_entries(self, record: InputRecord) -> Iterator[tuple[Path, set[str]]]:
        """Yield each new entry of a listed directory, with the entries of that directory that hold inputs."""
        for directory, entries in record.listings.items():
            new_entries = set(self._list_directory(directory)).difference(entries, ["__pycache__"])
            new_paths = (Path(directory, entry) for entry in new_entries)
            added = [
                path
                for path in new_paths
                if str(path) not in record.outputs
                and ((self.config_directory / path).is_dir() or self.get_digest(str(path)))
            ]
            if added:
                root = self.config_directory / directory
                inputs = (self.config_directory / name for name in record.inputs)
                used_entries = {path.relative_to(root).parts[0] for path in inputs if root in path.parents}
                yield from ((path, used_entries) for path in added)

    def record_call(
        self, record: InputRecord, trace: Trace | None, start_time: float, verified_files: Collection[str] = ()
    ) -> list[str]:
        """Add a finished call to `record`, and return the changed files. If there are any, discard its output."""
        record.has_untraced_call |= trace is None
        changed = self._record_trace(record, trace, start_time, verified_files) if trace else []
        return changed + self._record_named_writes(record, start_time) + self.list_changed_named_files(record)

    def _record_named_writes(self, record: InputRecord, start_time: float) -> list[str]:
        """Where writes are not visible, a named file is an output if a call created it or calls keep changing it."""
        changed = []
        for name, expected in self._select_named_paths(record).items():
            for file in hash_named_path(self.workspace, self.config_directory, name):
                if file in record.outputs or not was_modified_since(self.config_directory / file, start_time):
                    continue
                if record.has_hidden_inputs and file not in record.inputs:
                    modification_time = (self.config_directory / file).stat().st_mtime_ns
                    write_times = sorted({*record.possible_outputs.get(file, ()), modification_time})
                    record.possible_outputs[file] = write_times
                    if file not in expected or len(write_times) >= _MIN_OUTPUT_WRITE_COUNT:
                        record.outputs.append(file)
                        continue
                changed.append(file)
        return changed

    def _record_trace(
        self, record: InputRecord, trace: Trace, start_time: float, verified_files: Collection[str]
    ) -> list[str]:
        record.has_traced_call = True
        record.uses_server |= trace.uses_server
        written = self._record_writes(record, trace, start_time)
        new_inputs, changed = self._classify_reads(record, trace, written, start_time, verified_files)
        changed += self.list_changed_inputs(record)
        if changed:
            return changed
        record.inputs |= new_inputs
        record.small_inputs += filter(self._is_small, new_inputs)
        record.programs = sorted({*record.programs, *map(self._relativize, trace.programs)})
        self._record_lookups(record, trace, written)
        return []

    def _record_writes(self, record: InputRecord, trace: Trace, start_time: float) -> set[Path]:
        """Move the files that the call wrote from the inputs of `record` to its outputs, and return their paths."""
        updated = {path for path in trace.read_write_files if was_modified_since(path, start_time)}
        # A program that rewrites its own code has changed, unlike one that updates a cache.
        code_files = {
            self.config_directory / name
            for name in record.inputs
            if name in record.programs or name.endswith(_CODE_SUFFIXES)
        }
        written = (trace.written_paths | updated) - code_files
        remaining = (path for path in written if path.exists() and path.suffix != ".pyc")
        record.outputs = sorted({*record.outputs, *map(self._relativize, remaining)})
        for name in record.outputs:
            record.inputs.pop(name, None)
        for path in written:
            record.context.pop(self._relativize(path), None)
        return written

    def _classify_reads(
        self, record: InputRecord, trace: Trace, written: set[Path], start_time: float, verified_files: Collection[str]
    ) -> tuple[dict[str, str | None], list[str]]:
        """Return the digests of the call's new inputs, and the files that changed while it ran.

        System files, the agent's caches and files that were missing earlier are added to `record` at once.
        """
        written_prefixes = tuple(f"{path}/" for path in written)
        output_prefixes = tuple(f"{self.config_directory / name}/" for name in record.outputs)
        new_inputs: dict[str, str | None] = {}
        changed = []
        for path, opened_target in trace.read_files.items():
            name = self._relativize(path)
            aliases = (f"{path}/", f"{os.path.realpath(path)}/")
            if any(alias.startswith(written_prefixes) for alias in aliases) or path.is_dir() or name in verified_files:
                continue
            digest = self.get_digest(name)
            is_system_file = _SYSTEM_FILE.match(name) and name not in self.named_files
            if is_system_file or any(alias.startswith(output_prefixes) for alias in aliases):
                recorded_digest = record.context.setdefault(name, digest)
                record.has_changed_settings |= recorded_digest != digest
            elif digest and name not in record.inputs and self._was_missing(record, path):
                record.inputs[name] = None
                record.small_inputs.append(name)
            elif _was_replaced(path, opened_target) or (digest and was_modified_since(path, start_time)):
                changed.append(name)
            elif name not in record.inputs:
                new_inputs[name] = digest
        return new_inputs, changed

    def _record_lookups(self, record: InputRecord, trace: Trace, written: set[Path]) -> None:
        """Add the missing paths, symbolic links and directory listings of `trace` to `record`."""
        outputs = written | {self.config_directory / name for name in record.outputs}
        for path in trace.missing_paths - outputs:
            record.context.setdefault(self._relativize(path), None)
        for name in map(self._relativize, trace.read_links - outputs):
            if not _SYSTEM_FILE.match(name):
                record.links.setdefault(name, self._read_link(name))
        for name in map(self._relativize, trace.listed_directories):
            if name not in record.listings and not _SYSTEM_FILE.match(name):
                record.listings[name] = self._list_directory(name)

    def _was_missing(self, record: InputRecord, path: Path) -> bool:
        """Whether an earlier call looked for `path`, or for a directory above it, and did not find it."""
        for ancestor in (path, *path.parents[:-1]):
            listing = record.listings.get(self._relativize(ancestor.parent))
            if listing is not None and ancestor.name not in (*listing, ".."):
                return True
        return record.context.get(self._relativize(path), "") is None


def _was_replaced(path: Path, opened_target: Path | None) -> bool:
    """Whether `path` was removed, or a link in it redirected, after the program opened it."""
    return opened_target is not None and not (opened_target.exists() and opened_target == Path(os.path.realpath(path)))
