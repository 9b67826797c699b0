"""The shard file format: a JSON header line with the hashes of the text and its inputs, then the text."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from engine.errors import CorruptArtifactError
from engine.files import write_atomic


@dataclass
class Shard:
    text: bytes
    source_hash: str = ""
    agent_hash: str = ""

    @classmethod
    def from_lines(cls, lines: Sequence[str], source_hash: str, agent_hash: str) -> "Shard":
        text = "\n".join([*lines, ""]).encode()
        if text.count(b"\n") != len(lines):
            raise ValueError("`lines` must not contain a line feed, which would misalign every later pair")
        return cls(text, source_hash, agent_hash)

    @cached_property
    def hash(self) -> str:
        return hashlib.sha256(self.text).hexdigest()

    @cached_property
    def lines(self) -> list[str]:
        return self.text.decode().split("\n")[:-1]


def count_shards(line_count: int, shard_lines: int) -> int:
    return -(-line_count // shard_lines)


def get_shard_path(directory: Path, index: int) -> Path:
    return directory / f"{index:06d}.shard"


def write_shard(path: Path, shard: Shard) -> None:
    header = {"hash": shard.hash, "source": shard.source_hash, "agent": shard.agent_hash}
    write_atomic(path, json.dumps(header).encode() + b"\n" + shard.text)


def read_shard(path: Path) -> Shard:
    try:
        header_line, _, text = path.read_bytes().partition(b"\n")
        header = json.loads(header_line)
        shard = Shard(text, header["source"], header["agent"])
        if shard.hash == header["hash"]:
            return shard
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        pass
    raise CorruptArtifactError(path)
