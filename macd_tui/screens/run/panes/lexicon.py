"""The Lexicon tab: the induced bilingual lexicon and its confidence."""

from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from engine.api import TaskKind
from engine.api.runs.status import RunStatus
from macd_tui.screens.run.panes.base import Pane, RunContext
from macd_tui.text import render_literal
from macd_tui.text_layout import join_columns
from macd_tui.theme import MUTED, render_bar
from macd_tui.threads import USER_FACING_ERRORS, run_in_thread
from macd_tui.widgets.dialogs import InputDialog
from macd_tui.widgets.text_view import TextView
from macd_tui.widgets.virtual_list import VirtualList

if TYPE_CHECKING:
    from engine.api.results.lexicon import LexiconView

_MAX_ENTRIES = 50_000
_WORD_WIDTH = 18
_TRANSLATION_WIDTH = 25

type _LexiconEntry = tuple[str, list[tuple[str, float]]]
"""A word, and its translations with their probabilities."""


class LexiconList(VirtualList[_LexiconEntry]):
    HEADER_HEIGHT = 1

    def render_header(self, width: int) -> Text:
        return join_columns(["word", "translations, likeliest first"], [_WORD_WIDTH, width - _WORD_WIDTH - 1])

    def render_item(self, item: _LexiconEntry, width: int) -> Text:
        word, translations = item
        visible_count = max(1, (width - _WORD_WIDTH) // (_TRANSLATION_WIDTH + 1))
        cells = [render_literal(word, "bold")]
        widths = [_WORD_WIDTH]
        for translation, probability in translations[:visible_count]:
            bar = render_bar(probability, 4, "blue")
            cells.append(Text.assemble((f"{probability:4.0%} ", MUTED), bar, " ", render_literal(translation)))
            widths.append(_TRANSLATION_WIDTH)
        return join_columns(cells, widths)


class LexiconPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("b", "swap_languages", "Direction", tooltip="Show the other direction"),
        Binding("slash", "search_lexicon", "Search", tooltip="Search the words and their translations"),
    ]

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._confidence_view = TextView("Confidence, without parallel text", "confidence")
        self._entry_list = LexiconList(classes="box")
        self._languages: list[str] = []
        """The source and target languages. The list is empty until the lexicon task is done."""
        self._search_query = ""

    def compose(self) -> ComposeResult:
        self._confidence_view.can_focus = False
        self._entry_list.border_title = "Lexicon"
        yield from (self._confidence_view, self._entry_list)

    async def apply_status(self, run: RunStatus) -> None:
        states = {task.state for task in run.tasks if task.kind is TaskKind.LEXICON}
        if "done" not in states:
            message = "It appears once the lexicon task is done." if states else "No agent of this run uses a lexicon."
            self._confidence_view.set_text(Text(message, MUTED))
        elif not self._languages:
            self._languages = run.languages
            self._load_lexicon()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return bool(self._languages)

    def action_swap_languages(self) -> None:
        self._languages = self._languages[::-1]
        self._load_lexicon()

    def action_search_lexicon(self) -> None:
        def apply_query(query: str | None) -> None:
            self._search_query = (query or "").strip()
            self._load_lexicon()

        self.app.push_screen(InputDialog("Search the lexicon", self._search_query), apply_query)

    def _read_lexicon(self) -> LexiconView | None:
        from engine.api.results.lexicon import search_lexicon

        direction = "-".join(self._languages)
        return search_lexicon(self.workspace, self.run_name, direction, self._search_query, _MAX_ENTRIES)

    @work(exclusive=True)
    async def _load_lexicon(self) -> None:
        self.refresh_bindings()
        try:
            lexicon = await run_in_thread(self._read_lexicon)
        except USER_FACING_ERRORS as error:
            self._confidence_view.set_text(render_literal(str(error), "red"))
            return
        if lexicon is None:
            return
        gauge = render_bar(lexicon.confidence, 20, "blue").append(f" {lexicon.confidence:.2f}  ", "bold")
        self._confidence_view.set_text(gauge + render_literal(lexicon.verdict))
        title = f"Lexicon {'→'.join(self._languages)} · {len(lexicon.entries):,} words"
        if self._search_query:
            title += f" with “{self._search_query}”"
        self._entry_list.border_title = render_literal(title)
        self._entry_list.set_items(lexicon.entries)
        self._entry_list.set_cursor(0)
