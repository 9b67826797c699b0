"""The help dialog: the key bindings of the current screen, the state symbols and a glossary."""

from collections.abc import Sequence
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from macd_tui.theme import render_state
from macd_tui.widgets.dialogs import Dialog

_STATES = ("queued", "running", "stopped", "interrupted", "failed", "done")
_GLOSSARY = {
    "agent": "An unsupervised translator for both directions, named A, B, C, …",
    "node": "One corpus in the translation tree: en/A/B is the English text, translated by A and back by B.",
    "shard": "A slice of a node. Finished shards are never translated again.",
    "chain": "One sentence, followed from the root to a node.",
    "student": "A supervised model, trained on the pairs that the tree's edges give.",
    "draft": "A student after the first of two rounds. In the second, the two drafts translate for each other.",
    "↺ BLEU": "Reconstruction BLEU: a round trip scored against its root. Lower means more diverse pairs.",
    "synthetic": "The text was generated, so its scores say nothing of real translation quality.",
}


class HelpDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark,q", "dismiss")]

    def __init__(self, key_descriptions: Sequence[tuple[str, str]]) -> None:
        super().__init__()
        self._key_descriptions = [
            ("↑ ↓ tab", "Move in a list, and between lists. The mouse works too"),
            *key_descriptions,
        ]

    def compose(self) -> ComposeResult:
        table = Table.grid(padding=(0, 2))
        table.add_column(justify="right", style="bold yellow", no_wrap=True)
        for key, description in self._key_descriptions:
            table.add_row(Text(key), Text(description))
        table.add_row()
        table.add_row("states", Text("  ").join(render_state(state, with_name=True) for state in _STATES))
        for term, definition in _GLOSSARY.items():
            table.add_row(term, definition)
        with self.create_frame("Help", "↑ ↓ scroll · esc close"), VerticalScroll():
            yield Static(table)
