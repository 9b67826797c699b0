"""Pairs with their chains, from one node or from all, as `engine pairs` prints them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from engine.api.corpus.corpus_reader import CorpusReader, Node
from engine.api.corpus.pair_search import sample_line_indices, search_shard
from engine.errors import UserError
from engine.store.workspace import Workspace

_MAX_LISTED_NODES = 20


@dataclass(frozen=True)
class Link:
    node: str
    language: str
    text: str


@dataclass(frozen=True)
class Pair:
    node: str
    line: int
    """The line number, starting at 1."""
    source: str
    target: str
    chain: list[Link]
    """From the root to `node`."""


def find_pairs(
    workspace: Workspace,
    name: str,
    node: str | None = None,
    search: str | None = None,
    limit: int = 10,
    seed: int = 0,
) -> list[Pair]:
    """Return a random sample of `limit` pairs or, with `search`, the first pairs that contain it, ignoring case."""
    reader = CorpusReader(workspace, name)
    if node is not None and node not in reader.nodes:
        node_ids = ", ".join(islice(reader.nodes, _MAX_LISTED_NODES)) or "none"
        raise UserError(f"{name!r} has no node {node!r}; its nodes are {node_ids}")
    nodes = list(reader.nodes.values()) if node is None else [reader.nodes[node]]
    if search:
        return list(islice(_search_nodes(reader, nodes, search), limit))
    pairs: list[Pair] = []
    for (sampled_node, shard_index), line_indices in sample_line_indices(reader, nodes, limit, seed).items():
        pairs += _read_chains(reader, sampled_node, shard_index, line_indices)
    return pairs


def _search_nodes(reader: CorpusReader, nodes: Iterable[Node], text: str) -> Iterator[Pair]:
    for node in nodes:
        for shard_index in reader.list_completed_shards(node):
            if matches := search_shard(reader, node, shard_index, text):
                reader.verify_shard(node, shard_index)
                yield from _read_chains(reader, node, shard_index, (match.line for match in matches))


def _read_chains(reader: CorpusReader, node: Node, shard_index: int, line_indices: Iterable[int]) -> Iterator[Pair]:
    lines_by_node = {ancestor: reader.read_shard_lines(ancestor, shard_index) for ancestor in node.chain}
    start = reader.get_line_indices(node, shard_index).start
    for line_index in line_indices:
        offset = line_index - start
        chain = [Link(ancestor.id, ancestor.language, lines[offset]) for ancestor, lines in lines_by_node.items()]
        yield Pair(node.id, line_index + 1, source=chain[-2].text, target=chain[-1].text, chain=chain)
