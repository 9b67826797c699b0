"""The Pairs tab: browse, search and filter the sentence pairs of a node, and show the chain of one."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from engine.api.corpus import pair_search
from engine.api.corpus.corpus_reader import CorpusReader, Node
from engine.api.corpus.pair_search import SearchProgress
from engine.api.runs.status import RunStatus, TaskStatus
from macd_tui.screens.run.chain import render_chain
from macd_tui.screens.run.pair_list import NodeCorpus, PairList
from macd_tui.screens.run.panes.base import Pane, RunContext
from macd_tui.text import render_literal
from macd_tui.theme import MUTED, render_state
from macd_tui.threads import USER_FACING_ERRORS, run_in_thread
from macd_tui.widgets.bars import StatusLine
from macd_tui.widgets.dialogs import ChoiceDialog, InputDialog
from macd_tui.widgets.task_list import is_node_task
from macd_tui.widgets.text_view import TextView

_SEARCH_WORKER_GROUP = "search"
_MAX_LINE_NUMBER_DIGITS = 19


@dataclass(frozen=True)
class _NamedFilter:
    label: str
    find_matches: pair_search.PairFilter
    query: str = ""
    """The text to highlight in the matches."""


def _parse_line_number(text: str, line_count: int) -> int | None:
    """Return the number in `text`, or None unless it is between 1 and `line_count`."""
    digits = text.strip().replace(",", "")
    if digits.isdecimal() and len(digits) <= _MAX_LINE_NUMBER_DIGITS and 1 <= int(digits) <= line_count:
        return int(digits)
    return None


def _find_round_trip_node(corpus: NodeCorpus) -> Node | None:
    """Return the node of `corpus` if it is a round trip, or else its first child, or else its parent below the root."""
    reader, node = corpus
    if node.language == node.root:
        return node
    if children := reader.list_children(node):
        return children[0]
    return node.parent if node.level > 1 else None


def _list_progress(tasks: dict[str, TaskStatus]) -> list[tuple[int, str]]:
    return [(task.done, task.state) for task in tasks.values()]


class PairsPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "choose_node", "Node", tooltip="Pick a node of the tree"),
        Binding("left_square_bracket", "step_node(-1)", "Previous node", show=False, tooltip="Show the previous node"),
        Binding("right_square_bracket", "step_node(1)", "Next node", show=False, tooltip="Show the next node"),
        Binding("slash", "search_pairs", "Search", tooltip="Search both sides, in either case"),
        Binding(
            "f", "choose_filter", "Filter", tooltip="Show duplicates, repetitions, copies, bad round trips or skips"
        ),
        Binding("g", "go_to_line", "Go to", tooltip="Go to a line"),
        Binding("x", "sample_pairs", "Sample", tooltip="Draw a random sample"),
        Binding("escape", "cancel_search", "Cancel", tooltip="Cancel the search; again, to show every line"),
    ]

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._pair_list = PairList()
        self._summary_line = StatusLine()
        self._chain_view = TextView("Chain", "chain")
        self._node_tasks: dict[str, TaskStatus] = {}
        self._selected_node_id = ""
        self._pair_filter: _NamedFilter | None = None
        self._search_progress = SearchProgress([], 0, 0)
        self._is_searching = False

    @property
    def _corpus(self) -> NodeCorpus:
        """`check_action` disables every action until this is loaded."""
        assert self._pair_list.corpus
        return self._pair_list.corpus

    def compose(self) -> ComposeResult:
        self._pair_list.border_title = "Pairs"
        yield from (self._pair_list, self._summary_line, self._chain_view)

    async def apply_status(self, run: RunStatus) -> None:
        previous_progress = _list_progress(self._node_tasks)
        self._node_tasks = {task.id: task for task in run.tasks if is_node_task(task)}
        if not self._node_tasks:
            self._summary_line.set_text(Text(" This run ends with its agents, and has no pairs.", MUTED))
        elif self._pair_list.corpus is None:
            reader = await run_in_thread(lambda: CorpusReader(self.workspace, self.run_name))
            node_id = self._selected_node_id or next(iter(self._node_tasks))
            self._pair_list.corpus = NodeCorpus(reader, reader.nodes[node_id])
            self.select_task(node_id)
        elif _list_progress(self._node_tasks) != previous_progress:
            self._corpus.reader.clear_cache()
            self._pair_list.invalidate_rows()
            self._update_summary()
            self._load_chain(reset_scroll=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "cancel_search":
            return self._pair_filter is not None
        return self._pair_list.corpus is not None

    def select_task(self, task_id: str) -> None:
        self._selected_node_id = task_id
        if self._pair_list.corpus:
            self._set_node(self._corpus.reader.nodes[task_id])
            self._apply_filter(self._pair_filter)

    def _set_node(self, node: Node) -> None:
        self._selected_node_id = node.id
        self._pair_list.corpus = NodeCorpus(self._corpus.reader, node)

    def _apply_filter(self, pair_filter: _NamedFilter | None) -> None:
        """List the matches of `pair_filter`, or every line if it is None."""
        line_index = self._pair_list.current_line_index or 0
        if pair_filter and pair_filter.find_matches is pair_search.find_worst_round_trips:
            round_trip_node = _find_round_trip_node(self._corpus)
            if round_trip_node is None:
                self.notify("This run has no round trips: its tree ends at level 1.")
                return
            self._set_node(round_trip_node)
        self.workers.cancel_group(self, _SEARCH_WORKER_GROUP)
        self._pair_filter = pair_filter
        self._search_progress = SearchProgress([], 0, 0)
        self._is_searching = pair_filter is not None
        self._pair_list.highlighted_query = pair_filter.query if pair_filter else ""
        self._pair_list.border_title = f"Pairs · {self._selected_node_id}"
        self._pair_list.set_items(() if pair_filter else range(self._corpus.line_count))
        self._pair_list.invalidate_rows()
        self._pair_list.set_cursor(0 if pair_filter else line_index, center=True)
        self._update_summary()
        self.refresh_bindings()
        if pair_filter:
            self._stream_matches(pair_filter, self._corpus)

    @work(group=_SEARCH_WORKER_GROUP)
    async def _stream_matches(self, pair_filter: _NamedFilter, corpus: NodeCorpus) -> None:
        try:
            updates = await run_in_thread(lambda: pair_filter.find_matches(corpus.reader, corpus.node))
            while progress := await run_in_thread(lambda: next(updates, None)):
                previous_item = self._pair_list.current_item
                self._search_progress = progress
                self._pair_list.set_items(progress.matches)
                self._update_summary()
                if self._pair_list.current_item != previous_item:
                    self._load_chain()
        except USER_FACING_ERRORS as error:
            self.notify(str(error), severity="error", markup=False)
        self._is_searching = False
        self._update_summary()

    def _update_summary(self) -> None:
        if self._pair_filter:
            summary = self._render_search_summary(self._pair_filter)
        else:
            summary = Text(f" {self._corpus.line_count:,} lines", MUTED)
        task = self._node_tasks[self._selected_node_id]
        shard_progress = render_state(task.state).append(f" {task.done}/{task.total} shards ", MUTED)
        self._summary_line.set_text(summary, shard_progress)

    def _render_search_summary(self, pair_filter: _NamedFilter) -> Text:
        progress = self._search_progress
        label = render_literal(pair_filter.label, "bold yellow")
        summary = Text.assemble(" ", label, f": {progress.match_count:,} found")
        if progress.match_count > len(progress.matches):
            summary.append(f", first {len(progress.matches):,} listed")
        if self._is_searching:
            summary.append(f" · reading {progress.fraction_read:.0%}", MUTED)
        elif 0 < progress.fraction_read < 1:
            summary.append(f" · cancelled at {progress.fraction_read:.0%}", MUTED)
        return summary

    def on_virtual_list_highlighted(self) -> None:
        self._load_chain()

    @work(group="chain", exclusive=True)
    async def _load_chain(self, reset_scroll: bool = True) -> None:
        line_index = self._pair_list.current_line_index
        if self._pair_list.corpus is None or line_index is None:
            self._chain_view.border_title = "Chain"
            self._chain_view.clear_text()
            return
        reader, node = self._corpus
        try:
            levels = await run_in_thread(lambda: reader.read_chain(node, line_index))
        except USER_FACING_ERRORS as error:
            self._chain_view.set_text(render_literal(str(error), "red"))
            return
        self._chain_view.border_title = f"Chain · line {line_index + 1:,} · changed words are underlined"
        self._chain_view.set_renderer(partial(render_chain, levels, node), reset_scroll)

    def action_step_node(self, offset: int) -> None:
        node_ids = sorted(self._node_tasks)
        self.select_task(node_ids[(node_ids.index(self._selected_node_id) + offset) % len(node_ids)])

    def action_choose_node(self) -> None:
        node_ids = sorted(self._node_tasks)

        def select_node(index: int | None) -> None:
            if index is not None:
                self.select_task(node_ids[index])

        options = []
        for node_id in node_ids:
            indent = "  " * self._corpus.reader.nodes[node_id].level
            options.append(render_state(self._node_tasks[node_id].state) + Text(indent + node_id))
        self.app.push_screen(ChoiceDialog("Node", options, node_ids.index(self._selected_node_id)), select_node)

    def action_search_pairs(self) -> None:
        def apply_query(query: str | None) -> None:
            if query and query.strip():
                find_matches = partial(pair_search.search_pairs, text=query)
                self._apply_filter(_NamedFilter(f"“{query}”", find_matches, query.strip()))

        dialog = InputDialog(f"Search {self._selected_node_id}", self._pair_list.highlighted_query)
        self.app.push_screen(dialog, apply_query)

    def action_choose_filter(self) -> None:
        filters = [None, *(_NamedFilter(label, function) for label, function in pair_search.PAIR_FILTERS.items())]

        def select_filter(index: int | None) -> None:
            if index is not None:
                self._apply_filter(filters[index])

        options = [Text(pair_filter.label if pair_filter else "every line") for pair_filter in filters]
        self.app.push_screen(ChoiceDialog("Show", options), select_filter)

    def action_sample_pairs(self) -> None:
        self._apply_filter(_NamedFilter("sample", pair_search.sample_pairs))

    def action_go_to_line(self) -> None:
        line_count = self._corpus.line_count

        def validate_line_number(text: str) -> str:
            if text and _parse_line_number(text, line_count) is None:
                return f"give a number from 1 to {line_count:,}"
            return ""

        def go_to_line(text: str | None) -> None:
            if line_number := _parse_line_number(text or "", line_count):
                self._apply_filter(None)
                self._pair_list.set_cursor(line_number - 1, center=True)

        self.app.push_screen(InputDialog("Go to line", validate=validate_line_number), go_to_line)

    def action_cancel_search(self) -> None:
        if self._is_searching:
            self.workers.cancel_group(self, _SEARCH_WORKER_GROUP)
            self._is_searching = False
            self._update_summary()
        else:
            self._apply_filter(None)
