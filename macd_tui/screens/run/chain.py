"""Renders the chain of one sentence, with the translations of sibling nodes side by side."""

from collections.abc import Sequence

from rich.text import Text

from engine.api.corpus.corpus_reader import Node, NodeLine
from macd_tui.model_styles import get_agent_color
from macd_tui.screens.run.word_diff import render_sentence
from macd_tui.text_layout import join_side_by_side, wrap_with_label
from macd_tui.theme import MUTED

_MIN_COLUMN_WIDTH = 46


def _render_node_label(node: Node, is_on_chain: bool) -> Text:
    color = get_agent_color(node.agents[-1]) if node.level else ""
    if is_on_chain:
        return Text.assemble(("▸", MUTED), (node.id, f"bold {color}"))
    return Text.assemble((" ", MUTED), (node.id, color))


def render_chain(levels: Sequence[Sequence[NodeLine]], selected_node: Node, width: int) -> list[Text]:
    """Render `levels`, comparing each sentence with the first one in its language on the chain of `selected_node`."""
    sentences = {node_line.node: node_line.text for level in levels for node_line in level}
    first_node_by_language = {node.language: node for node in selected_node.chain[:2]}
    label_width = max(len(node.id) for node in sentences) + 3
    lines: list[Text] = []
    for level in levels:
        column_count = max(1, min(len(level), width // _MIN_COLUMN_WIDTH))
        column_width = width // column_count
        block_width = column_width - 2 if column_count > 1 else column_width
        blocks = []
        for node_line in level:
            node = node_line.node
            original_node = first_node_by_language[node.language]
            sentence = render_sentence(node_line.text, None if node == original_node else sentences[original_node])
            label = _render_node_label(node, is_on_chain=node in selected_node.chain)
            blocks.append(wrap_with_label(label, label_width, sentence, block_width))
        for start in range(0, len(blocks), column_count):
            lines += join_side_by_side(blocks[start : start + column_count], column_width)
        if width >= 2 * _MIN_COLUMN_WIDTH:
            lines.append(Text())
    return lines
