"""Reading files from an archive. Only base names are used, so a member cannot be written outside the target."""

import gzip
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO

from engine.errors import UserError
from engine.text.reading import read_parallel


def _iterate_members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the base name and the contents of each file in the zip or tar file `archive`."""
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zip_file:
            for entry in zip_file.infolist():
                with zip_file.open(entry) as stream:
                    yield PurePosixPath(entry.filename).name, stream
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile() and (file := tar.extractfile(member)):
                yield PurePosixPath(member.name).name, file


@contextmanager
def extract_members(archive: Path, name_filter: Callable[[str], object]) -> Iterator[Path]:
    """Yield a temporary directory with the files of `archive` whose base names pass `name_filter`."""
    with TemporaryDirectory() as directory:
        try:
            for name, stream in _iterate_members(archive):
                if name_filter(name):
                    with Path(directory, name).open("wb") as file:
                        shutil.copyfileobj(stream, file)
        except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise UserError(
                f"{archive} is not a complete zip or tar archive. Delete it, and download it again."
            ) from error
        try:
            yield Path(directory)
        except UserError as error:
            raise UserError(str(error).replace(directory, str(archive))) from error


def read_parallel_sets(archive: Path, name_pairs: Sequence[Sequence[str]]) -> list[list[list[str]]]:
    """Read each of `name_pairs`, a pair of line-aligned files in `archive`. Index the result by (pair, file, line)."""
    names = [name for pair in name_pairs for name in pair]
    with extract_members(archive, lambda name: name in names) as directory:
        if missing_names := [name for name in names if not (directory / name).exists()]:
            raise UserError(f"{archive} lacks {', '.join(missing_names)}. Check that it is this dataset's archive.")
        return [read_parallel([directory / name for name in pair]) for pair in name_pairs]
