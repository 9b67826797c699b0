"""A list of tasks with their progress."""

from collections.abc import Sequence

from rich.text import Text

from engine.api import TRAINING_KINDS, TaskKind, format_duration
from engine.api.runs.status import TaskStatus
from engine.api.runs.status_formatting import format_task_remarks
from macd_tui.model_styles import format_task_name, get_model_color
from macd_tui.text import render_literal
from macd_tui.text_layout import join_columns
from macd_tui.theme import MUTED, get_state_color, render_bar, render_state
from macd_tui.widgets.virtual_list import VirtualList


def is_model_task(task: TaskStatus) -> bool:
    return task.kind in TRAINING_KINDS


def is_node_task(task: TaskStatus) -> bool:
    return task.kind is TaskKind.TRANSLATE


def compute_count_width(task: TaskStatus) -> int:
    """Return the maximum width of the "done/total" cell of `task`."""
    return 2 * len(str(task.total)) + 1


def render_progress_cells(task: TaskStatus, bar_width: int) -> list[Text]:
    """Render the state, progress bar, "done/total" and throughput of `task`."""
    has_count = task.total > 1 or is_node_task(task)
    throughput = task.sentences_per_second
    return [
        render_state(task.state),
        render_bar(task.done / task.total, bar_width, get_state_color(task.state)),
        Text(f"{task.done}/{task.total}" if has_count else ""),
        Text(f"{throughput:,.0f}" if throughput else "", "" if task.state == "running" else MUTED),
    ]


def render_degeneration_warning(task: TaskStatus) -> Text:
    """Render a warning if the output of `task` is degenerate, and otherwise empty text."""
    return Text("⚠ bad", "yellow") if task.degeneration else Text()


def render_remarks(task: TaskStatus) -> Text:
    return render_literal(format_task_remarks(task), "yellow" if task.degeneration else MUTED)


class TaskList(VirtualList[TaskStatus]):
    HEADER_HEIGHT = 1

    def set_tasks(self, tasks: Sequence[TaskStatus]) -> None:
        self.set_items(tasks, key=lambda task: task.id)

    def _compute_column_widths(self, width: int) -> list[int]:
        """The columns are name, state, bar, count, throughput, time left and remarks."""
        name_width = min(20, max((len(task.id) for task in self.items), default=4))
        count_width = max(map(compute_count_width, self.items), default=5)
        remaining_width = width - name_width - 3
        if remaining_width < count_width + 24:
            return [name_width, 1, max(3, remaining_width - 8), 0, 0, -7, 0]
        bar_width = min(12, remaining_width - count_width - 16)
        remarks_width = max(0, remaining_width - count_width - 17 - bar_width)
        return [name_width, 1, bar_width, -max(5, count_width), -6, -7, remarks_width]

    def render_header(self, width: int) -> Text:
        return join_columns(["task", "", "", "done", "sent/s", "left", ""], self._compute_column_widths(width))

    def render_item(self, item: TaskStatus, width: int) -> Text:
        widths = self._compute_column_widths(width)
        name_style = f"bold {get_model_color(item.id)}" if is_model_task(item) else ""
        cells = [
            render_literal(format_task_name(item.id), name_style),
            *render_progress_cells(item, bar_width=widths[2]),
            Text(format_duration(item.seconds_left)) if item.seconds_left else render_degeneration_warning(item),
            render_remarks(item),
        ]
        return join_columns(cells, widths)
