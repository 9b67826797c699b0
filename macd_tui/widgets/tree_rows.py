"""Flattens the translation tree into rows with guide lines."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from macd_tui.model_styles import get_agent_color
from macd_tui.theme import FAINT, MUTED


@dataclass(frozen=True)
class TreeRow:
    node_id: str
    root_language: str
    name: str
    """The agent that translates the node, or the language of a root."""
    guide: str = ""
    direction: str = ""
    """For example "en→fr". It is empty for a root."""
    is_collapsed: bool = False

    def render_label(self) -> Text:
        style = f"bold {get_agent_color(self.name)}" if self.direction else "bold"
        return Text.assemble((self.guide, FAINT), (self.name, style), (" +" if self.is_collapsed else "", MUTED))


def build_tree_rows(
    node_ids: Iterable[str], languages: Sequence[str], collapsed_ids: Collection[str] = ()
) -> list[TreeRow]:
    """List each root that has nodes, followed by its nodes depth first. Descendants of `collapsed_ids` are omitted."""
    children = defaultdict(list)
    for node_id in sorted(node_ids):
        parent_id, _, agent = node_id.rpartition("/")
        children[parent_id].append((node_id, agent))

    def walk_descendants(root: str, parent_id: str, indent: str, source: str, target: str) -> Iterator[TreeRow]:
        if parent_id in collapsed_ids:
            return
        for position, (node_id, agent) in enumerate(children[parent_id], 1):
            is_last = position == len(children[parent_id])
            is_collapsed = node_id in collapsed_ids and bool(children[node_id])
            guide = indent + ("└ " if is_last else "├ ")
            yield TreeRow(node_id, root, agent, guide, f"{source}→{target}", is_collapsed)
            yield from walk_descendants(root, node_id, indent + ("  " if is_last else "│ "), target, source)

    rows = []
    for root, other_language in (languages, languages[::-1]):
        if children[root]:
            rows.append(TreeRow(node_id=root, root_language=root, name=root, is_collapsed=root in collapsed_ids))
            rows += walk_descendants(root, root, "", root, other_language)
    return rows
