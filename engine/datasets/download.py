"""Fetching a public file from a local copy, an earlier download, or its host."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

from engine.errors import UserError
from engine.files import open_atomic

TIMEOUT_SECONDS = 30.0
_BLOCK_BYTES = 2**20
_ALTERNATIVES_HINT = "Give a copy of the file with --from, or another host with --mirror."


@dataclass(frozen=True)
class RemoteFile:
    base_url: str
    """The part of the URL that a mirror replaces."""
    path: str
    checksum: str | None = None
    """As "algorithm:digest", if one is published."""
    max_bytes: int = 2**33

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    def find_checksum_error(self, local_path: Path) -> str | None:
        if not self.checksum:
            return None
        algorithm = self.checksum.partition(":")[0]
        with local_path.open("rb") as stream:
            actual = f"{algorithm}:{hashlib.file_digest(stream, algorithm).hexdigest()}"
        return None if actual == self.checksum else f"has the wrong checksum: {actual}, expected {self.checksum}"


def _download_blocks(url: str, max_bytes: int) -> Iterator[bytes]:
    if not url.lower().startswith(("http://", "https://", "file://")):
        raise UserError(f"Cannot download {url}: the URL must start with https://, http:// or file://.")
    size = 0
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            while block := response.read(_BLOCK_BYTES):
                size += len(block)
                if size > max_bytes:
                    raise UserError(f"Cannot download {url}: it is larger than the {max_bytes:,} bytes allowed.")
                yield block
            expected_size = int(response.headers.get("Content-Length", 0))
            if size < expected_size:
                raise UserError(
                    f"Cannot download {url}: it ended after {size:,} of {expected_size:,} bytes. Try again."
                )
    except HTTPError as error:
        error.close()
        raise UserError(f"Cannot download {url}: HTTP {error.code} {error.reason}. {_ALTERNATIVES_HINT}") from error
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, URLError) else error
        raise UserError(f"Cannot download {url}: {cause}. Check your connection. {_ALTERNATIVES_HINT}") from error


@dataclass(frozen=True)
class Fetcher:
    download_directory: Path
    mirror: str | None = None
    archives: Sequence[Path] = ()
    """The user's local copies, and directories in which to search for them by name."""
    notify: Callable[[str], None] = lambda message: None

    def fetch_single_archive(self, remote_file: RemoteFile) -> Path:
        """Fetch the only archive of a dataset. A file in `archives` is accepted under any name."""
        for path in self.archives:
            if path.is_file():
                return path
        return self.fetch_file(remote_file)

    def fetch_file(self, remote_file: RemoteFile) -> Path:
        download_path = self.download_directory / remote_file.path
        for path in (*self._find_local_copies(remote_file.name), download_path):
            if path.is_file():
                checksum_error = remote_file.find_checksum_error(path)
                if not checksum_error:
                    return path
                # WMT gives each year's archive the same name, so a mismatch here is not an error.
                self.notify(f"Skipping {path}, which {checksum_error}")
        base_url = self.mirror or remote_file.base_url
        url = f"{base_url.rstrip('/')}/{remote_file.path}"
        self.notify(f"Downloading {url}")
        with open_atomic(download_path) as file:
            file.writelines(_download_blocks(url, remote_file.max_bytes))
        if checksum_error := remote_file.find_checksum_error(download_path):
            download_path.unlink()
            raise UserError(f"{url} {checksum_error}. It was truncated or altered; try again, or use another mirror.")
        return download_path

    def _find_local_copies(self, name: str) -> list[Path]:
        candidates: list[Path] = []
        for path in self.archives:
            candidates += sorted(path.rglob(name)) if path.is_dir() else [path]
        return [path for path in candidates if path.name == name]
