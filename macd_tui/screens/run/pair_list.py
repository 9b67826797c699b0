"""The sentence pairs of one node."""

from typing import NamedTuple

from rich.text import Text

from engine.api import TaskError
from engine.api.corpus.corpus_reader import CorpusReader, Node
from engine.api.corpus.pair_search import PairMatch
from macd_tui.screens.run.word_diff import render_sentence
from macd_tui.text import render_literal
from macd_tui.text_layout import join_columns
from macd_tui.theme import MUTED
from macd_tui.widgets.virtual_list import VirtualList

_MAX_NOTE_WIDTH = 21
_MIN_LINE_NUMBER_WIDTH = 4
_SEPARATOR = "  "


class NodeCorpus(NamedTuple):
    """A node, and the reader of its text."""

    reader: CorpusReader
    node: Node

    @property
    def line_count(self) -> int:
        return self.reader.get_line_count(self.node)


class PairList(VirtualList[int | PairMatch]):
    """An item is either a line index, whose pair is read when it becomes visible, or a search match."""

    HEADER_HEIGHT = 1

    def __init__(self) -> None:
        super().__init__(classes="box")
        self.corpus: NodeCorpus | None = None
        self.highlighted_query = ""

    @property
    def current_line_index(self) -> int | None:
        return self.current_item.line if isinstance(self.current_item, PairMatch) else self.current_item

    def _compute_column_widths(self, width: int) -> list[int]:
        """The columns are line number, source, target and note."""
        line_count = self.corpus.line_count if self.corpus else 0
        number_width = max(_MIN_LINE_NUMBER_WIDTH, len(f"{line_count:,}"))
        has_notes = self.items and isinstance(self.items[0], PairMatch) and self.items[0].note
        note_width = min(_MAX_NOTE_WIDTH, width // 6) if has_notes else 0
        separator_count = 3 if note_width else 2
        sentence_width = (width - number_width - note_width - separator_count * len(_SEPARATOR)) // 2
        return [-number_width, sentence_width, sentence_width, note_width]

    def render_header(self, width: int) -> Text:
        titles = ["", ""]
        if self.corpus:
            titles = [f"{node.id} (in {node.language})" for node in self.corpus.node.chain[-2:]]
        return join_columns(["line", *titles, ""], self._compute_column_widths(width), _SEPARATOR)

    def _read_pair(self, line_index: int) -> list[Text]:
        assert self.corpus
        reader, target_node = self.corpus
        try:
            return [render_sentence(reader.read_line(node, line_index)) for node in (target_node.parent, target_node)]
        except TaskError:
            return [Text("✗ damaged; r repairs it", "red"), Text()]

    def render_item(self, item: int | PairMatch, width: int) -> Text:
        if isinstance(item, PairMatch):
            line_index = item.line
            sentences = [render_sentence(item.source), render_sentence(item.target)]
            note = item.note
        else:
            line_index = item
            sentences = self._read_pair(line_index)
            note = ""
        if self.highlighted_query:
            query = render_literal(self.highlighted_query).plain
            for sentence in sentences:
                sentence.highlight_words([query], "bold reverse yellow", case_sensitive=False)
        cells = [Text(f"{line_index + 1:,}", MUTED), *sentences, render_literal(note, "yellow")]
        return join_columns(cells, self._compute_column_widths(width), _SEPARATOR)
