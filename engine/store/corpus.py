"""The synthetic corpus D, as a view over the stored nodes. Line i of a node comes from line i of its root."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path

from engine.errors import CorruptArtifactError
from engine.plan.tree import Node
from engine.roles import MONO, Input
from engine.store.artifacts import Artifact
from engine.text.indexed import IndexedText
from engine.text.shards import Shard, count_shards, get_shard_path, read_shard


class Corpus:
    def __init__(
        self, languages: Sequence[str], artifacts: Mapping[str, Artifact], shard_lines: Mapping[str, int]
    ) -> None:
        """`artifacts` is keyed by role, and `shard_lines` by root language."""
        self.languages = list(languages)
        self.shard_lines = shard_lines
        self._artifacts = artifacts
        nodes = map(self.parse_node, Input.NODE.select_members(artifacts))
        self.nodes = sorted(nodes, key=lambda node: (node.level, self.languages.index(node.root), node.agents))
        self.open_root = cache(lambda language: IndexedText(artifacts[MONO.get_role(language)].path))
        self.load_shard = lru_cache(maxsize=8)(self._read_shard)

    def parse_node(self, node_id: str) -> Node:
        root, *agents = node_id.split("/")
        return Node(root, self.languages[1 - self.languages.index(root)], tuple(agents))

    def count_lines(self, node: Node) -> int:
        return len(self.open_root(node.root))

    def count_shards(self, node: Node) -> int:
        return count_shards(self.count_lines(node), self.shard_lines[node.root])

    def _get_shard_path(self, node: Node, index: int) -> Path:
        return get_shard_path(self._artifacts[Input.NODE.get_role(node.id)].path, index)

    def has_shard(self, node: Node, index: int) -> bool:
        return not node.level or self._get_shard_path(node, index).exists()

    def _read_shard(self, node: Node, index: int) -> Shard:
        if node.level:
            return read_shard(self._get_shard_path(node, index))
        lines_per_shard = self.shard_lines[node.root]
        return Shard(self.open_root(node.root).read_bytes(index * lines_per_shard, (index + 1) * lines_per_shard))

    def load_edge(self, node: Node, index: int) -> dict[str, Shard]:
        """Return shard `index` of `node` and the parent's shard that it translates, by language."""
        parent, child = self.load_shard(node.parent, index), self.load_shard(node, index)
        if child.source_hash != parent.hash:
            raise CorruptArtifactError(self._get_shard_path(node, index))
        return {node.parent.language: parent, node.language: child}

    def iterate_edges(self) -> Iterator[tuple[Node, dict[str, Shard]]]:
        """Yield all of D, one pair of shards at a time."""
        for node in self.nodes:
            for index in range(self.count_shards(node)):
                yield node, self.load_edge(node, index)
