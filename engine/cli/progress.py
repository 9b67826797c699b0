"""Following a run until it ends, with progress bars on a terminal and plain lines otherwise."""

import shlex
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from engine.api import Workspace, escape_control_characters, format_duration
from engine.api.results.report import build_report, build_report_tables
from engine.api.runs import lifecycle, logs
from engine.api.runs.status import FINAL_STATES, RunStatus, get_run_status
from engine.api.runs.status_formatting import format_task_summary
from engine.cli.output import print_lines, print_table

_EXIT_STATUS_BY_STATE = {"done": 0, "failed": 1, "interrupted": 1, "stopped": 130}
_BAR_POLL_SECONDS = 0.5
_LINE_POLL_SECONDS = 1.5
_SIGNAL_POLL_SECONDS = 0.1
_LINE_REPEAT_SECONDS = 15
_BAR_WIDTH = 20
_TASK_LOG_LINE_COUNT = 10
_CONTROLLER_LOG_LINE_COUNT = 3
_MIN_FREE_DISK_BYTES = 2**20


class StopSignalHandler:
    """Handles SIGINT and SIGTERM: exits at once before `defer_signals` is called, and records the signal afterwards.

    SIGHUP keeps its default action, which terminates this process but not the run.
    """

    def __init__(self) -> None:
        self._is_deferring = False
        self._has_pending_signal = False
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, self._handle_signal)

    def defer_signals(self) -> None:
        self._is_deferring = True

    def stop_runs_if_signaled(self, workspace: Workspace, names: Sequence[str]) -> None:
        if self._has_pending_signal:
            self._has_pending_signal = False
            for name in names:
                lifecycle.request_stop(workspace, name)

    def _handle_signal(self, *_: object) -> None:
        if not self._is_deferring:
            raise SystemExit(_EXIT_STATUS_BY_STATE["stopped"])
        self._has_pending_signal = True


def follow_run(workspace: Workspace, name: str, signals: StopSignalHandler) -> int:
    """Show the progress of a run, and then its scores. Return the exit status for its final state."""
    status = _show_progress(workspace, name, [name], signals)
    quoted_name = shlex.quote(name)
    if status.state == "done":
        _print_results(workspace, name)
        print_lines("", f"{name}: done in {format_duration(status.wall_seconds)}. See `engine report {quoted_name}`.")
    else:
        print_lines(f"{name}: {status.state}. Continue it with `engine resume {quoted_name}`.")
    return _EXIT_STATUS_BY_STATE[status.state]


def follow_runs(workspace: Workspace, names: Sequence[str]) -> int:
    """Show the progress of each run in turn, and return the highest exit status. A signal stops all of them."""
    signals = StopSignalHandler()
    exit_status = 0
    for name in names:
        print_lines(f"== {name}")
        state = _show_progress(workspace, name, names, signals).state
        print_lines(f"{name}: {state}")
        exit_status = max(exit_status, _EXIT_STATUS_BY_STATE[state])
    return exit_status


def _show_progress(
    workspace: Workspace, name: str, names_to_stop: Sequence[str], signals: StopSignalHandler
) -> RunStatus:
    """Show the progress of the run `name` until it ends, and return its final status."""
    signals.defer_signals()
    check_signals = partial(signals.stop_runs_if_signaled, workspace, names_to_stop)
    if sys.stdout.isatty():
        status = _show_progress_bars(_poll_status(workspace, name, _BAR_POLL_SECONDS, check_signals))
    else:
        status = _show_progress_lines(_poll_status(workspace, name, _LINE_POLL_SECONDS, check_signals))
    for line in _describe_failure(workspace, status):
        print(escape_control_characters(line), file=sys.stderr)
    return status


def _poll_status(
    workspace: Workspace, name: str, interval_seconds: float, check_signals: Callable[[], None]
) -> Iterator[RunStatus]:
    """Yield the run's status every `interval_seconds`, or as soon as the controller exits, until it is final."""
    controller_lock = workspace.controller_lock
    check_signals()
    while True:
        status = get_run_status(workspace, name)
        yield status
        if status.state in FINAL_STATES:
            return
        for _ in range(round(interval_seconds / _SIGNAL_POLL_SECONDS)):
            time.sleep(_SIGNAL_POLL_SECONDS)
            check_signals()
            if not controller_lock.is_held():
                break


def _show_progress_bars(statuses: Iterator[RunStatus]) -> RunStatus:
    console = Console()
    with Live(console=console, auto_refresh=False) as live:
        for status in statuses:
            live.update(_build_progress_table(status, console.height - 2), refresh=True)
    return status


def _build_progress_table(status: RunStatus, max_row_count: int) -> Table:
    tasks = status.tasks
    if len(tasks) >= max_row_count:
        tasks = [task for task in tasks if task.state == "running"]
    table = Table.grid(padding=(0, 2))
    for task in tasks:
        table.add_row(
            Text(task.id),
            task.state,
            ProgressBar(task.total, task.done, width=_BAR_WIDTH),
            Text(escape_control_characters(format_task_summary(task)), no_wrap=True, overflow="ellipsis"),
        )
    table.add_row(
        "total",
        "stopping" if status.stopping else status.state,
        ProgressBar(1, status.progress, width=_BAR_WIDTH),
        Text(escape_control_characters(status.error or format_duration(status.wall_seconds))),
    )
    return table


def _show_progress_lines(statuses: Iterator[RunStatus]) -> RunStatus:
    """Print a line when a task changes state, and periodically while it is running."""
    last_printed: dict[str, tuple[str, float]] = {}  # task ID -> (state, monotonic time)
    last_error = None
    for status in statuses:
        elapsed = format_duration(status.wall_seconds)
        for task in status.tasks:
            last_state, last_time = last_printed.get(task.id, ("queued", 0.0))
            is_repeat_due = task.state == "running" and time.monotonic() - last_time > _LINE_REPEAT_SECONDS
            if task.state != last_state or is_repeat_due:
                last_printed[task.id] = (task.state, time.monotonic())
                print_lines(f"{elapsed:>8}  {task.id} {task.state}  {format_task_summary(task)}".rstrip())
        if status.state not in FINAL_STATES and status.error and status.error != last_error:
            last_error = status.error
            print_lines(status.error)
    return status


def _describe_failure(workspace: Workspace, status: RunStatus) -> Iterator[str]:
    for task in status.tasks:
        if task.state == "failed":
            yield f"{task.id} failed: {task.error}"
            yield from (f"  | {line}" for line in logs.read_task_log(workspace, task.key, _TASK_LOG_LINE_COUNT))
    if status.state == "interrupted":
        yield "The controller exited unexpectedly. The end of its log:"
        yield from (f"  | {line}" for line in logs.read_controller_log(workspace, _CONTROLLER_LOG_LINE_COUNT))
    if status.state in ("failed", "interrupted") and shutil.disk_usage(workspace.path).free < _MIN_FREE_DISK_BYTES:
        yield f"The disk that holds {workspace.path} is full. Free some space; no finished work is lost."


def _print_results(workspace: Workspace, name: str) -> None:
    report = build_report(workspace, name)
    if report["scores"] or report["valid_scores"]:
        score_table = build_report_tables(report)[0]
        print_lines("", score_table.title)
        print_table(score_table.columns, score_table.rows)
        print_lines(*score_table.notes)
    for node in report["nodes"]:
        if degeneration := node.get("fault"):
            print_lines(f"Warning: {node['id']} {degeneration}.")
