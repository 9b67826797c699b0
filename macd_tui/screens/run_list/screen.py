"""The screen that lists every run in the workspace."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, Static

from engine.api import Workspace
from engine.api.runs.status import FINAL_STATES, RunSummary, describe_database_loss, list_runs
from macd_tui.screens.run_actions import RunActionsScreen, start_demo
from macd_tui.screens.run_list.run_table import RunRow, RunTable, format_experiment
from macd_tui.text import render_literal
from macd_tui.theme import MUTED, render_state
from macd_tui.threads import USER_FACING_ERRORS, run_in_thread
from macd_tui.widgets.bars import KeyBar, StatusLine, make_clickable

if TYPE_CHECKING:
    from macd_tui.screens.run_list.run_preview import RunPreview

_STATES_COUNTED_IN_TITLE = ("running", "queued", "interrupted", "failed")
_STATE_ORDER = (*_STATES_COUNTED_IN_TITLE, "stopped", "done")
_SORT_KEYS: dict[str, Callable[[RunSummary], Any]] = {
    "newest": lambda run: -run.created_at,
    "BLEU": lambda run: (run.best_bleu is None, run.synthetic, -(run.best_bleu or 0)),
    "state": lambda run: _STATE_ORDER.index(run.state),
    "name": lambda run: run.name.casefold(),
}
_WELCOME_TEXT = Text.assemble(
    ("No runs here yet.\n\n", "bold"),
    "Several agents learn to translate from monolingual text alone.\nThey translate one another's output, and "
    "a student learns from the pairs.\n\n",
    make_clickable(
        Text.assemble(("enter", "bold yellow"), "  Start the demo, on a small synthetic corpus\n"), "screen.start_demo"
    ),
    make_clickable(Text.assemble(("    n", "bold yellow"), "  Set up a run on your own text"), "screen.new_run"),
)


def _matches_filter(run: RunSummary, filter_words: Sequence[str]) -> bool:
    description = f"{run.name} {run.state} {format_experiment(run)}".casefold()
    return all(word in description for word in filter_words)


def _render_resume_hint(run: RunSummary | None) -> Text:
    if run is None or run.state not in ("interrupted", "stopped", "failed"):
        return Text()
    effect = "retry it, or enter to see why" if run.state == "failed" else "resume it; finished work is kept"
    state = render_state(run.state, with_name=True)
    return Text.assemble(" ", state, ". Press ", ("r", "bold yellow"), f" to {effect}.")


class RunListScreen(RunActionsScreen):
    AUTO_FOCUS = "RunTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open_run", "Open", priority=True, tooltip="Open the run"),
        Binding("enter", "start_first_demo", "Start the demo", priority=True, tooltip="Start the demo run"),
        Binding("n", "new_run", "New run", tooltip="Set up a run"),
        Binding("space", "toggle_mark", "Mark", tooltip="Mark the run for comparing"),
        Binding("v", "compare_runs", "Compare", tooltip="Compare the marked runs"),
        Binding("slash", "filter_runs", "Filter", tooltip="Filter by name, state or experiment"),
        Binding("o", "cycle_sort_key", "Sort", tooltip="Sort by age, BLEU, state or name"),
        Binding("c", "run('clone')", "Clone", tooltip="Set up a new run from this one's settings"),
        Binding("d", "run('delete')", "Delete", tooltip="Delete the run, after asking"),
        Binding("D", "start_demo", "Demo", show=False, tooltip="Start the demo run"),
        Binding("escape", "clear_filter", "Clear", show=False, tooltip="Clear the filter and the marks"),
    ]

    def __init__(self, workspace: Workspace, runs: Sequence[RunSummary] | None) -> None:
        """`runs` is None if the workspace has not been read yet."""
        super().__init__(workspace)
        self._title_line = StatusLine(classes="title")
        self._filter_input = Input(placeholder="filter", compact=True)
        self._table = RunTable(classes="box")
        self._welcome = Static(_WELCOME_TEXT, id="welcome")
        self._preview: RunPreview | None = None
        self._hint_line = StatusLine()
        self._runs = runs
        self._marked_names: list[str] = []
        self._sort_key_index = 0
        self._binding_conditions: tuple[str | None, bool] | None = None
        self._is_starting_demo = False

    @property
    def selected_run(self) -> RunSummary | None:
        row = self._table.current_item
        return row.run if row else None

    def compose(self) -> ComposeResult:
        self._filter_input.display = False
        self._welcome.auto_links = False
        self._table.empty_message = "No run matches. Escape clears the filter."
        yield from (self._title_line, self._filter_input, self._table, self._welcome, self._hint_line, KeyBar())
        self._update_widgets()

    def on_mount(self) -> None:
        self.run_worker(self._report_database_loss())

    async def _report_database_loss(self) -> None:
        with suppress(*USER_FACING_ERRORS):  # The poll reports a database that cannot be opened.
            if warning := await run_in_thread(lambda: describe_database_loss(self.workspace)):
                self.notify_error(warning)

    async def poll_workspace(self) -> bool:
        runs = await run_in_thread(lambda: list_runs(self.workspace, self._runs or ()))
        if runs != self._runs:
            self._runs = runs
            self._update_widgets()
        await self._update_preview()
        return any(run.state not in FINAL_STATES for run in runs)

    async def _update_preview(self) -> None:
        run = self.selected_run if self.has_class("-tall") else None
        if run and self._preview is None:
            # The charts are slow to import, so they must delay neither the first frame nor a key press.
            module = await run_in_thread(lambda: import_module("macd_tui.screens.run_list.run_preview"))
            self._preview = module.RunPreview(self.workspace)
            await self.mount(self._preview, before=self._hint_line)
        if self._preview:
            self._preview.display = run is not None
            if run:
                self._preview.set_run(run)

    def _update_widgets(self) -> None:
        runs = self._runs or ()
        existing_names = {run.name for run in runs}
        self._marked_names = [name for name in self._marked_names if name in existing_names]
        self._update_table(runs)
        self._welcome.display = self._runs is not None and not runs
        if self._table.display != bool(runs):
            self._table.display = bool(runs)
            self.set_focus(self._table if runs else None)
        self._update_title_line(runs)
        self._update_hint_and_bindings()

    def _update_table(self, runs: Sequence[RunSummary]) -> None:
        sort_key_name = list(_SORT_KEYS)[self._sort_key_index % len(_SORT_KEYS)]
        filter_words = self._filter_input.value.casefold().split()
        rows = [
            RunRow(run, is_marked=run.name in self._marked_names)
            for run in sorted(runs, key=_SORT_KEYS[sort_key_name])
            if _matches_filter(run, filter_words)
        ]
        self._table.set_items(rows, key=lambda row: row.run.name)
        run_count = f"{len(rows)} of {len(runs)}" if filter_words else str(len(runs))
        title = f"Runs · {run_count} · by {sort_key_name}"
        if title != self._table.border_title:
            self._table.border_title = title

    def _update_title_line(self, runs: Sequence[RunSummary]) -> None:
        state_counts = Counter(run.state for run in runs)
        counters = [
            render_state(state, with_name=True).append(f" {state_counts[state]}")
            for state in _STATES_COUNTED_IN_TITLE
            if state_counts[state]
        ]
        title = Text.assemble(("macd-tui  ", "bold blue"), render_literal(str(self.workspace.path), MUTED))
        self._title_line.set_text(title, Text("  ").join(counters))

    def _update_hint_and_bindings(self) -> None:
        run = self.selected_run
        self._hint_line.set_text(_render_resume_hint(run))
        conditions = (run.state if run else None, self._welcome.display)
        if conditions != self._binding_conditions:
            self._binding_conditions = conditions
            self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("open_run", "toggle_mark", "compare_runs", "filter_runs", "cycle_sort_key"):
            return bool(self._runs)
        if action == "start_first_demo":
            return self._welcome.display
        return super().check_action(action, parameters)

    def on_virtual_list_highlighted(self) -> None:
        self._update_hint_and_bindings()
        if self._preview and self.selected_run:
            self._preview.set_run(self.selected_run)

    def on_virtual_list_selected(self) -> None:
        self.action_open_run()

    def on_input_changed(self) -> None:
        self._update_widgets()
        self._table.set_cursor(0)

    def action_open_run(self) -> None:
        if self._filter_input.has_focus:
            self._filter_input.display = bool(self._filter_input.value)
            self._table.focus()
        elif self.selected_run:
            self.navigator.open_run(self.selected_run.name)

    def action_start_demo(self) -> None:
        def launch_demo() -> str:
            try:
                return start_demo(self.workspace)
            finally:
                self._is_starting_demo = False

        if not self._is_starting_demo:
            self._is_starting_demo = True
            self._hint_line.set_text(Text(" Starting the demo…", MUTED))
            self.modify_workspace(launch_demo, self.navigator.open_run)

    # A second name lets `check_action` enable Enter only in an empty workspace.
    action_start_first_demo = action_start_demo

    def action_new_run(self) -> None:
        from macd_tui.screens.new_run.screen import NewRunScreen

        self.app.push_screen(NewRunScreen(self.workspace))

    def action_toggle_mark(self) -> None:
        if self.selected_run is None:
            return
        run_name = self.selected_run.name
        if run_name in self._marked_names:
            self._marked_names.remove(run_name)
        else:
            self._marked_names.append(run_name)
        self._update_widgets()
        self._table.action_move_cursor(1)

    def action_compare_runs(self) -> None:
        from macd_tui.screens.compare import CompareScreen

        run_names = list(self._marked_names)
        if len(run_names) < 2 and self.selected_run:
            run_names.append(self.selected_run.name)
        if len(set(run_names)) < 2:
            self.notify_info("Mark two or more runs with the space bar first.")
        else:
            self.app.push_screen(CompareScreen(self.workspace, run_names))

    def action_filter_runs(self) -> None:
        self._filter_input.display = True
        self.set_focus(self._filter_input)

    def action_cycle_sort_key(self) -> None:
        self._sort_key_index += 1
        self._update_widgets()
        self._table.set_cursor(0)

    def action_clear_filter(self) -> None:
        """Clear the filter if it is open, and otherwise the marks."""
        if not self._filter_input.display:
            self._marked_names = []
        self._filter_input.value = ""
        self._filter_input.display = False
        self._table.focus()
        self._update_widgets()
