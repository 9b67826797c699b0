"""Random access to the lines of a run's nodes, in bounded memory, also while shards are being written."""

import random
import threading
from dataclasses import dataclass
from functools import lru_cache

from engine.api.run_queries import load_run, open_corpus
from engine.errors import CorruptArtifactError
from engine.plan.tree import Node
from engine.roles import MONO
from engine.store.workspace import Workspace
from engine.text.shards import count_shards

__all__ = ["CorpusReader", "Node", "NodeLine"]

_LINES_PER_BLOCK = 128
_MAX_CACHED_BLOCKS = 256


@dataclass(frozen=True)
class NodeLine:
    node: Node
    text: str | None
    """None until the shard of the line is complete."""


class CorpusReader:
    """Thread-safe. Line indices and shard indices start at 0."""

    def __init__(self, workspace: Workspace, run_name: str) -> None:
        run = load_run(workspace, run_name)
        self.config = run.config
        self._corpus = open_corpus(workspace, run)
        self.nodes = {node.id: node for node in self._corpus.nodes}
        self._line_counts = {language: text["lines"] for language, text in MONO.select_members(run.texts).items()}
        self._load_block = lru_cache(maxsize=_MAX_CACHED_BLOCKS)(self._read_block)
        self._lock = threading.Lock()

    def get_line_count(self, node: Node) -> int:
        return int(self._line_counts[node.root])

    def get_lines_per_shard(self, node: Node) -> int:
        return self._corpus.shard_lines[node.root]

    def get_line_indices(self, node: Node, shard_index: int) -> range:
        shard_size = self.get_lines_per_shard(node)
        start = shard_index * shard_size
        return range(start, min(start + shard_size, self.get_line_count(node)))

    def has_shard(self, node: Node, shard_index: int) -> bool:
        return self._corpus.has_shard(node, shard_index)

    def list_completed_shards(self, node: Node) -> list[int]:
        shard_count = count_shards(self.get_line_count(node), self.get_lines_per_shard(node))
        return [shard_index for shard_index in range(shard_count) if self.has_shard(node, shard_index)]

    def list_children(self, node: Node) -> list[Node]:
        return [other for other in self.nodes.values() if other.parent == node]

    def verify_shard(self, node: Node, shard_index: int) -> None:
        """Raise `CorruptArtifactError` unless the shard translates the current shard of `node.parent`."""
        with self._lock:
            self._corpus.load_edge(node, shard_index)

    def read_shard_text(self, node: Node, shard_index: int) -> bytes:
        with self._lock:
            try:
                return self._corpus.load_shard(node, shard_index).text
            except OSError as error:
                raise CorruptArtifactError(error.filename) from error
            finally:
                self._corpus.load_shard.cache_clear()  # Blocks are cached instead: they are far smaller.

    def read_shard_lines(self, node: Node, shard_index: int) -> list[str]:
        return self.read_shard_text(node, shard_index).decode().split("\n")[:-1]

    def read_line(self, node: Node, line_index: int) -> str | None:
        """Return None if the line's shard is not complete yet, and raise `CorruptArtifactError` if it is corrupt."""
        shard_index, shard_offset = divmod(line_index, self.get_lines_per_shard(node))
        if not self.has_shard(node, shard_index):
            return None
        block_index, block_offset = divmod(shard_offset, _LINES_PER_BLOCK)
        return self._load_block(node, shard_index, block_index)[block_offset]

    def read_chain(self, node: Node, line_index: int) -> list[list[NodeLine]]:
        """Return the line by level: in the root, then in all children of each node from the root to `node`."""
        levels = [node.chain[:1], *map(self.list_children, node.chain)]
        return [[NodeLine(other, self.read_line(other, line_index)) for other in level] for level in levels if level]

    def sample_consecutive_lines(self, node: Node, count: int, seed: int) -> list[int]:
        """Return up to `count` line indices from one completed shard, so that reading them is fast."""
        shard_indices = self.list_completed_shards(node)
        if not shard_indices:
            return []
        generator = random.Random(seed)
        line_indices = self.get_line_indices(node, generator.choice(shard_indices))
        start = generator.randrange(max(1, len(line_indices) - count + 1))
        return list(line_indices[start : start + count])

    def clear_cache(self) -> None:
        """Call this when shards may have been rewritten."""
        self._load_block.cache_clear()

    def _read_block(self, node: Node, shard_index: int, block_index: int) -> list[str]:
        start = block_index * _LINES_PER_BLOCK
        lines = self.read_shard_text(node, shard_index).split(b"\n", maxsplit=start + _LINES_PER_BLOCK)
        return [line.decode() for line in lines[start:-1]]
