"""The translation tree."""

from collections.abc import Sequence
from dataclasses import dataclass

from engine.config.methods import ENSEMBLE, Method


@dataclass(frozen=True)
class Node:
    """One corpus: a root, translated by each of `agents` in turn."""

    root: str
    other_language: str
    agents: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return "/".join((self.root, *self.agents))

    @property
    def level(self) -> int:
        return len(self.agents)

    @property
    def language(self) -> str:
        return self.other_language if self.level % 2 else self.root

    @property
    def parent(self) -> "Node":
        return Node(self.root, self.other_language, self.agents[:-1])

    @property
    def chain(self) -> list["Node"]:
        """The nodes from the root to this one."""
        return [Node(self.root, self.other_language, self.agents[:level]) for level in range(self.level + 1)]

    def create_child(self, agent: str) -> "Node":
        return Node(self.root, self.other_language, (*self.agents, agent))


def build_translation_tree(languages: Sequence[str], agents: Sequence[str], k: int, method: Method) -> list[Node]:
    """Algorithm 1: return the nodes below the roots, level by level. Each is line-aligned with its parent."""

    def list_translators(node: Node) -> Sequence[str]:
        if method == "ensemble-distillation":
            return [] if node.level else [ENSEMBLE]
        if method == "mad":
            return node.agents[-1:] or agents
        return [agent for agent in agents if agent not in node.agents]

    first, second = languages
    level = [Node(first, second), Node(second, first)]
    nodes = []
    for _ in range(k):
        level = [node.create_child(agent) for node in level for agent in list_translators(node)]
        nodes += level
    return nodes
