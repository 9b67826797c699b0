"""The Logs tab: the log of each task, and this machine's resource usage."""

import re
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from engine.api.runs.logs import read_controller_log, read_task_log
from engine.api.runs.resource_monitor import ResourceMonitor, ResourceUsage
from engine.api.runs.status import RunStatus
from macd_tui.model_styles import format_task_name
from macd_tui.screens.run.panes.base import Pane, RunContext
from macd_tui.text import format_size, render_literal, render_multiline
from macd_tui.text_layout import wrap_text
from macd_tui.theme import MUTED, render_bar
from macd_tui.threads import USER_FACING_ERRORS, run_in_thread
from macd_tui.widgets.task_list import TaskList
from macd_tui.widgets.text_view import TextView

_MAX_LOG_LINES = 500
_MAX_LINE_LENGTH = 1000
_ERROR_LINE_PATTERN = re.compile(r"Traceback|Error\b|\berror\b|Exception\b")


@dataclass(frozen=True)
class _Log:
    title: str
    lines: list[str]
    error: str | None


def _render_gauge(name: str, fraction: float, detail: str) -> Text:
    return Text.assemble((f"{name} ", "bold"), render_bar(fraction, 10, "blue"), " ", render_literal(detail))


def _render_memory_gauge(used_bytes: int, total_bytes: int) -> Text:
    detail = f"{format_size(used_bytes)} of {format_size(total_bytes)}"
    return _render_gauge("memory", used_bytes / max(1, total_bytes), detail)


def _render_usage(usage: ResourceUsage, width: int) -> list[Text]:
    separator = Text("   ")
    cpu_gauge = _render_gauge("CPU", usage.cpu_fraction, f"{usage.cpu_fraction:.0%}")
    memory_gauge = _render_memory_gauge(usage.used_memory_bytes, usage.total_memory_bytes)
    lines = [separator.join([cpu_gauge, memory_gauge, Text("" if usage.gpus else "no GPU", MUTED)])]
    for index, gpu in enumerate(usage.gpus):
        gpu_gauge = _render_gauge(f"GPU {index}", gpu.utilisation / 100, f"{gpu.utilisation:.0f}%")
        memory_gauge = _render_memory_gauge(gpu.used_memory, gpu.memory)
        lines.append(separator.join([gpu_gauge, memory_gauge, render_literal(gpu.name, MUTED)]))
    worker_summaries = []
    for task_id, worker in usage.workers.items():
        cores = "" if worker.cores is None else f"{worker.cores:.1f} cores, "
        worker_summaries.append(f"{format_task_name(task_id)}: {cores}{format_size(worker.memory_bytes)}")
    if worker_summaries:
        lines += wrap_text(render_literal(" · ".join(worker_summaries), MUTED), width)
    return lines


def _render_log(log: _Log, width: int) -> list[Text]:
    paragraphs = [
        render_literal(line[:_MAX_LINE_LENGTH], "red" if _ERROR_LINE_PATTERN.search(line) else "") for line in log.lines
    ]
    if log.error:
        paragraphs.append(render_multiline(f"✗ {log.error}", "bold red"))
    if not paragraphs:
        paragraphs.append(Text("Nothing is logged yet.", MUTED))
    return [line for paragraph in paragraphs for line in wrap_text(paragraph, width)]


def _find_default_task_id(run: RunStatus) -> str:
    """Return the first failed task of `run`, or else the first running one, or else ""."""
    task_ids = (task.id for state in ("failed", "running") for task in run.tasks if task.state == state)
    return next(task_ids, "")


class LogsPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("l", "toggle_log", "Controller's log", tooltip="Switch between the task's log and the controller's"),
    ]

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._task_list = TaskList("tasks", "box")
        self._log_view = TextView("Log", auto_scroll=True)
        self._usage_view = TextView("This machine", "usage")
        self._monitor = ResourceMonitor()
        self._requested_task_id = ""
        self._shows_controller_log = False
        self._displayed_log = _Log("", [], None)

    def compose(self) -> ComposeResult:
        self._task_list.border_title = "Tasks"
        self._usage_view.can_focus = False
        yield from (self._task_list, Container(self._log_view, self._usage_view))

    async def apply_status(self, run: RunStatus) -> None:
        is_first_update = not self._task_list.items
        self._task_list.set_tasks(run.tasks)
        if is_first_update:
            self.select_task(self._requested_task_id or _find_default_task_id(run))
        self._load_log()
        usage = await run_in_thread(lambda: self._monitor.sample_usage(run.tasks))
        self._usage_view.set_renderer(partial(_render_usage, usage))

    def select_task(self, task_id: str) -> None:
        self._requested_task_id = task_id
        index = next((index for index, task in enumerate(self._task_list.items) if task.id == task_id), 0)
        self._task_list.set_cursor(index, center=True)

    def on_virtual_list_highlighted(self) -> None:
        self._shows_controller_log = False
        self._load_log()

    def on_virtual_list_selected(self) -> None:
        self._log_view.focus()

    def action_toggle_log(self) -> None:
        self._shows_controller_log = not self._shows_controller_log
        self._load_log()

    @work(exclusive=True)
    async def _load_log(self) -> None:
        task = self._task_list.current_item
        if task is None:
            return
        if self._shows_controller_log:
            title = "controller"
            task_error = None
            read_lines = partial(read_controller_log, self.workspace, _MAX_LOG_LINES)
        else:
            title = f"{format_task_name(task.id)} · {task.state}"
            task_error = task.error
            read_lines = partial(read_task_log, self.workspace, task.key, _MAX_LOG_LINES)
        try:
            log = _Log(title, await run_in_thread(read_lines), task_error)
        except USER_FACING_ERRORS as error:
            log = _Log(title, [], str(error))
        if log == self._displayed_log:
            return
        has_title_changed = title != self._displayed_log.title
        self._displayed_log = log
        if has_title_changed:
            self._log_view.border_title = render_literal(f"Log · {title}")
        self._log_view.set_renderer(partial(_render_log, log), reset_scroll=has_title_changed)
