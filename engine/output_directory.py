"""Writing a set of files into a user's directory: atomically, and without overwriting unless forced."""

import filecmp
import os
import shutil
import socket
import tempfile
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from engine.errors import UserError
from engine.files import fsync_path

FileWriter = Callable[[Path], Sequence[Path]]
"""Writes files under the given directory, and returns their paths."""
RelatedFileFinder = Callable[[Path], Iterable[Path]]
"""Lists the files under the given directory that a reader would mistake for part of the output."""


def publish_files(
    output_directory: Path,
    write_files: FileWriter,
    *,
    force: bool = False,
    find_related: RelatedFileFinder = lambda directory: (),
    protected_paths: Collection[Path] = (),
) -> list[Path]:
    """Stage the files of `write_files`, then move them into `output_directory`. Return their relative paths.

    An existing file conflicts if its content differs, or if `find_related` lists it and it is not written again.
    `force` removes conflicting files, except for `protected_paths`.
    """
    output_directory = Path(os.path.realpath(output_directory))  # "missing/../x" exists only after a mkdir
    # A new directory is staged in its parent, so that a killed process leaves no `output_directory`.
    staging_parent = _find_existing_directory(output_directory)
    prefix = f".macd-output-{socket.gethostname()}-"
    _remove_abandoned_staging(staging_parent, prefix)
    with tempfile.TemporaryDirectory(prefix=f"{prefix}{os.getpid()}-", dir=staging_parent) as staging:
        new_directory = Path(staging, "new")
        new_directory.mkdir()
        names = [path.relative_to(new_directory) for path in write_files(new_directory)]
        staged = {output_directory / name: new_directory / name for name in names}
        changed = {path: source for path, source in staged.items() if not _has_same_content(path, source)}
        conflicts = {path: "already exists with other content" for path in changed if os.path.lexists(path)}
        leftovers = sorted(set(find_related(output_directory)) - staged.keys())
        conflicts |= dict.fromkeys(leftovers, "is left from a different export")
        _check_conflicts(conflicts, force, protected_paths)
        _move_files(changed, conflicts, Path(staging))
    for directory in {path.parent for path in leftovers} - {output_directory}:
        _call_ignoring_os_error(directory.rmdir)  # succeeds only if it is now empty
    return names


def _find_existing_directory(directory: Path) -> Path:
    """Return `directory` or its nearest existing ancestor."""
    existing = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise UserError(f"cannot write to {directory}: {existing} is not a directory")
    return existing


def _remove_abandoned_staging(parent: Path, prefix: str) -> None:
    for path in parent.glob(f"{prefix}*"):
        pid = path.name.removeprefix(prefix).partition("-")[0]
        if pid.isdecimal() and not psutil.pid_exists(int(pid)):
            shutil.rmtree(path, ignore_errors=True)


def _has_same_content(path: Path, staged_path: Path) -> bool:
    return path.is_file() and filecmp.cmp(path, staged_path, shallow=False)


def _check_conflicts(conflicts: dict[Path, str], force: bool, protected_paths: Collection[Path]) -> None:
    protected = set(map(os.path.realpath, protected_paths))
    for path in conflicts:
        if os.path.realpath(path) in protected:
            raise UserError(f"{path} is one of the run's input files; choose another directory for --out")
        if path.is_dir():
            raise UserError(f"{path} is a directory; move it, or choose another directory for --out")
    if conflicts and not force:
        path, reason = next(iter(conflicts.items()))
        raise UserError(
            f"{path} {reason}. Choose another directory for --out, or pass --force to replace or delete "
            f"{len(conflicts)} conflicting file(s)"
        )


def _move_files(sources: dict[Path, Path], conflicts: Collection[Path], backup_directory: Path) -> None:
    """`sources` maps destinations to staged files. Conflicts go first, so old and new files never coexist."""
    for source in sources.values():
        fsync_path(source)
    with ExitStack() as rollback:
        # Each step's inverse is registered before the step, since a signal can arrive between the two.
        def move_path(source: Path, destination: Path) -> None:
            rollback.callback(_call_ignoring_os_error, destination.rename, source)
            source.rename(destination)

        for parent in dict.fromkeys(path.parent for path in sources):
            _find_existing_directory(parent)
            for directory in (*reversed(parent.parents), parent):
                if not directory.exists():
                    rollback.callback(_call_ignoring_os_error, directory.rmdir)
                    directory.mkdir()
        for index, path in enumerate(conflicts):
            move_path(path, backup_directory / str(index))
        for path, source in sources.items():
            move_path(source, path)
        rollback.pop_all()


def _call_ignoring_os_error(function: Callable[..., object], *arguments: Path) -> None:
    with suppress(OSError):
        function(*arguments)
