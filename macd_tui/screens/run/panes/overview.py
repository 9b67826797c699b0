"""The Overview tab: the translation tree, the other tasks, the curves and sample pairs."""

from functools import cached_property
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from engine.api.corpus.corpus_reader import CorpusReader
from engine.api.runs.status import RunStatus
from macd_tui.model_styles import get_agent_color
from macd_tui.screens.run.panes.base import RunContext
from macd_tui.screens.run.panes.chart_pane import ChartPane
from macd_tui.screens.run.translation_tree import TranslationTree
from macd_tui.screens.run.word_diff import render_sentence
from macd_tui.text import render_literal
from macd_tui.text_layout import fit_to_width
from macd_tui.theme import MUTED
from macd_tui.threads import USER_FACING_ERRORS, run_in_thread
from macd_tui.widgets.task_list import TaskList, is_model_task, is_node_task
from macd_tui.widgets.text_view import TextView
from macd_tui.widgets.virtual_list import VirtualList

_SAMPLE_SIZE = 6
_TREE_BORDER_AND_HEADER_HEIGHT = 3


class OverviewPane(ChartPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("x", "resample_pairs", "Other pairs", tooltip="Show other pairs of the node under the cursor"),
    ]

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._translation_tree = TranslationTree("tree")
        self._task_list = TaskList("models", "box")
        self._progress_container = Container(self._translation_tree, self._task_list, id="progress")
        self._sample_view = TextView("Sample pairs", "sample-pairs")
        self._sample_seed = 0
        self._sample_cache_key: object = None

    @cached_property
    def _reader(self) -> CorpusReader:
        return CorpusReader(self.workspace, self.run_name)

    def compose(self) -> ComposeResult:
        self._task_list.border_title = "Agents and students"
        yield self._progress_container
        yield Container(self.charts, self._sample_view, id="output")

    async def apply_status(self, run: RunStatus) -> None:
        self._translation_tree.set_run(run)
        if not self._task_list.items:
            self._progress_container.styles.height = len(self._translation_tree.items) + _TREE_BORDER_AND_HEADER_HEIGHT
        other_tasks = [task for task in run.tasks if not is_node_task(task)]
        self._task_list.set_tasks(sorted(other_tasks, key=lambda task: not is_model_task(task)))
        self._reload_sample_if_stale()
        self.reload_curves_if_stale(run)

    def on_virtual_list_highlighted(self) -> None:
        self._reload_sample_if_stale()

    def on_virtual_list_selected(self, event: VirtualList.Selected) -> None:
        if event.virtual_list is self._task_list and self._task_list.current_item:
            self.post_message(self.TabRequested("Logs", self._task_list.current_item.id))
        elif node_task := self._translation_tree.current_task:
            self.post_message(self.TabRequested("Pairs", node_task.id))

    def action_resample_pairs(self) -> None:
        self._sample_seed += 1
        self._reload_sample_if_stale()

    def _reload_sample_if_stale(self) -> None:
        task = self._translation_tree.current_task
        if task is None:
            return
        cache_key = (task.id, task.done > 0, task.state == "done", self._sample_seed)
        if cache_key != self._sample_cache_key:
            self._sample_cache_key = cache_key
            self._load_sample(task.id)

    @work(exclusive=True)
    async def _load_sample(self, node_id: str) -> None:
        try:
            lines = await run_in_thread(lambda: self._read_sample(node_id))
        except USER_FACING_ERRORS as error:
            lines = [render_literal(str(error), "red")]
        self._sample_view.border_title = f"Sample pairs · {node_id}"
        self._sample_view.set_renderer(lambda width: [fit_to_width(line, width) for line in lines], reset_scroll=True)

    def _read_sample(self, node_id: str) -> list[Text]:
        """Render the chains of a few sentences of `node_id`, comparing each round trip with its root."""
        reader = self._reader
        selected_node = reader.nodes[node_id]
        lines: list[Text] = []
        for line_index in reader.sample_consecutive_lines(selected_node, _SAMPLE_SIZE, self._sample_seed):
            root_sentence = reader.read_line(selected_node.chain[0], line_index)
            for node in selected_node.chain:
                color = get_agent_color(node.agents[-1]) if node.level else MUTED
                label = fit_to_width(Text(node.id, color), len(node_id) + 2)
                is_round_trip = node.level > 0 and node.language == selected_node.root
                sentence = reader.read_line(node, line_index)
                lines.append(label + render_sentence(sentence, root_sentence if is_round_trip else None))
            lines.append(Text())
        return lines[:-1] or [Text("They appear when its first shard arrives.", MUTED)]
