"""The translation tree, with the progress and reconstruction score of each node."""

from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.binding import Binding, BindingType

from engine.api.runs.status import RunStatus, TaskStatus
from macd_tui.text_layout import join_columns
from macd_tui.theme import MUTED
from macd_tui.widgets.task_list import (
    compute_count_width,
    is_node_task,
    render_degeneration_warning,
    render_progress_cells,
    render_remarks,
)
from macd_tui.widgets.tree_rows import TreeRow, build_tree_rows
from macd_tui.widgets.virtual_list import VirtualList

_FIXED_WIDTH = 19
"""The state, throughput and score columns, and the gaps before the remarks."""


class TreeItem(NamedTuple):
    row: TreeRow
    task: TaskStatus | None
    """None for a root."""


class TranslationTree(VirtualList[TreeItem]):
    HEADER_HEIGHT = 1
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "set_collapsed(True)", "Fold the node", show=False),
        Binding("right", "set_collapsed(False)", "Unfold the node", show=False),
    ]

    def __init__(self, id: str) -> None:
        super().__init__(id, "box")
        self.border_title = "Translation tree"
        self.empty_message = "This run ends with its agents."
        self._run: RunStatus | None = None
        self._collapsed_ids: set[str] = set()
        self._label_width = 4
        self._direction_width = 5
        self._count_width = 6

    @property
    def current_task(self) -> TaskStatus | None:
        return self.current_item.task if self.current_item else None

    def set_run(self, run: RunStatus) -> None:
        node_tasks: dict[str, TaskStatus] = {task.id: task for task in run.tasks if is_node_task(task)}
        rows = build_tree_rows(node_tasks, run.languages, self._collapsed_ids)
        if self._run is None and rows:
            self.cursor_index = 1
            self._label_width = max(row.render_label().cell_len for row in rows) + 1
            self._direction_width = len("→".join(run.languages))
            self._count_width = max(6, *map(compute_count_width, node_tasks.values()))
        self._run = run
        done_count = sum(task.state == "done" for task in node_tasks.values())
        title = f"Translation tree · {done_count}/{len(node_tasks)} nodes"
        if node_tasks and title != self.border_title:
            self.border_title = title
        self.set_items([TreeItem(row, node_tasks.get(row.node_id)) for row in rows], key=lambda item: item.row.node_id)

    def action_set_collapsed(self, is_collapsed: bool) -> None:
        if self._run is None or self.current_item is None:
            return
        if is_collapsed:
            self._collapsed_ids.add(self.current_item.row.node_id)
        else:
            self._collapsed_ids.discard(self.current_item.row.node_id)
        self.set_run(self._run)

    def _compute_column_widths(self, width: int) -> list[int]:
        """The columns are label, direction, state, bar, shard count, throughput, score and remarks.

        A negative width right-aligns its column.
        """
        remaining_width = width - self._label_width - self._direction_width - self._count_width - _FIXED_WIDTH
        bar_width = max(3, min(remaining_width, max(12, remaining_width // 2)))
        remarks_width = max(0, remaining_width - bar_width - 1)
        return [self._label_width, self._direction_width, 1, bar_width, -self._count_width, -6, -6, remarks_width]

    def render_header(self, width: int) -> Text:
        return join_columns(["node", "", "", "", "shards", "sent/s", "↺ BLEU", ""], self._compute_column_widths(width))

    def render_item(self, item: TreeItem, width: int) -> Text:
        row, task = item
        if task is None:
            return Text.assemble(row.render_label(), ("  monolingual text", MUTED))
        widths = self._compute_column_widths(width)
        score = task.reconstruction_bleu
        cells = [
            row.render_label(),
            Text(row.direction, MUTED),
            *render_progress_cells(task, bar_width=widths[3]),
            render_degeneration_warning(task) or Text("" if score is None else f"{score:.1f}"),
            render_remarks(task),
        ]
        return join_columns(cells, widths)
