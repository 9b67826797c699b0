"""A directory of results. Its manifest, written last, holds the hashes of its files and of its inputs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from engine.errors import CorruptArtifactError
from engine.files import fsync_path, hash_file, hash_value, remove_partial_files, write_json

_MANIFEST_FILE = "manifest.json"
_RESULT_FILE = "result.json"


class _Manifest(TypedDict):
    hash: str
    """The hash of `files`."""
    files: dict[str, str]
    """The SHA-256 of each file, by relative path."""
    inputs: dict[str, str]
    """The hash of each input artifact, by role."""


@dataclass(frozen=True)
class Artifact:
    path: Path

    def _read_manifest(self) -> _Manifest:
        try:
            manifest: _Manifest = json.loads((self.path / _MANIFEST_FILE).read_bytes())
            if manifest["hash"] == hash_value(manifest["files"]):
                return manifest
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            pass
        raise CorruptArtifactError(self.path / _MANIFEST_FILE)

    def read_hash(self) -> str:
        return str(self._read_manifest()["hash"])

    def read_result(self) -> dict[str, Any]:
        self.verify_files(only=_RESULT_FILE)
        result: dict[str, Any] = json.loads((self.path / _RESULT_FILE).read_bytes())
        return result

    def verify_files(self, only: str | None = None) -> None:
        """Raise `CorruptArtifactError` unless every file, or the file named `only`, matches the manifest."""
        for name, expected_hash in self._read_manifest()["files"].items():
            path = self.path / name
            if only in (None, name) and (not path.is_file() or hash_file(path) != expected_hash):
                raise CorruptArtifactError(path)

    def is_up_to_date(self, inputs: Mapping[str, "Artifact"]) -> bool:
        """Whether all files match the manifest, and the hashes of `inputs` are those recorded in it."""
        try:
            if self._read_manifest().get("inputs") != read_input_hashes(inputs):
                return False
            self.verify_files()
        except CorruptArtifactError:
            return False
        return True

    def invalidate_manifest(self) -> None:
        """Prepare the directory for writing. The artifact is incomplete until `write_manifest`."""
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / _MANIFEST_FILE).unlink(missing_ok=True)
        remove_partial_files(self.path)

    def write_manifest(self, inputs: Mapping[str, str], result: Mapping[str, Any]) -> None:
        """Store `result`, flush every file and mark the artifact complete. `inputs` maps roles to hashes."""
        write_json(self.path / _RESULT_FILE, result)
        files = {}
        for path in self.path.rglob("*"):
            fsync_path(path)
            # Hidden files are transient files of file managers and NFS.
            if path.is_file() and not path.name.startswith("."):
                files[path.relative_to(self.path).as_posix()] = hash_file(path)
        write_json(self.path / _MANIFEST_FILE, {"hash": hash_value(files), "files": files, "inputs": inputs})
        fsync_path(self.path.parent)


def read_input_hashes(inputs: Mapping[str, Artifact]) -> dict[str, str]:
    return {role: artifact.read_hash() for role, artifact in inputs.items()}
