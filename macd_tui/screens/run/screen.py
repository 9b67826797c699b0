"""The screen of one run: a title line, a banner for errors and stopped runs, and the tabs."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Static

from engine.api import Workspace, format_duration
from engine.api.runs.status import FINAL_STATES, RunStatus, get_run_status
from macd_tui.screens.run.panes.base import Pane, RunContext
from macd_tui.screens.run.panes.curves import CurvesPane
from macd_tui.screens.run.panes.lexicon import LexiconPane
from macd_tui.screens.run.panes.logs import LogsPane
from macd_tui.screens.run.panes.overview import OverviewPane
from macd_tui.screens.run.panes.pairs import PairsPane
from macd_tui.screens.run.panes.results import ResultsPane
from macd_tui.screens.run.panes.translate import TranslatePane
from macd_tui.screens.run_actions import RunActionsScreen
from macd_tui.text import format_progress, render_literal, render_multiline
from macd_tui.text_layout import fit_to_width
from macd_tui.theme import MUTED, get_state_color, render_bar, render_state
from macd_tui.threads import run_in_thread
from macd_tui.widgets.bars import KeyBar, StatusLine, make_clickable

_PANE_TYPES: dict[str, type[Pane]] = {
    "Overview": OverviewPane,
    "Curves": CurvesPane,
    "Pairs": PairsPane,
    "Logs": LogsPane,
    "Results": ResultsPane,
    "Translate": TranslatePane,
    "Lexicon": LexiconPane,
}
_BANNER_HINTS = {
    "interrupted": "Its controller is gone, but all finished work is kept. Press r to resume. ",
    "stopped": "Press r to resume. ",
    "failed": "Press r to retry. ",
}
_WIDE_TITLE_WIDTH = 120


def _render_tab_bar(active_title: str) -> Text:
    tab_bar = Text()
    for number, title in enumerate(_PANE_TYPES, 1):
        is_active = title == active_title
        label = Text.assemble((f" {number} ", "" if is_active else MUTED), f"{title} ")
        if is_active:
            label.stylize("bold reverse blue")
        tab_bar += make_clickable(label, f"screen.show_tab('{title}')")
    return tab_bar


def _render_progress(run: RunStatus, bar_width: int) -> Text:
    state = "stopping" if run.stopping else run.state
    bar = render_bar(run.progress, bar_width, get_state_color(state)).append(f" {format_progress(run.progress)}")
    timing = format_duration(run.wall_seconds)
    if run.seconds_left:
        timing += f", ~{format_duration(run.seconds_left)} left"
    return Text("  ").join([render_state(state, with_name=True), bar, Text(timing, MUTED)])


class RunScreen(RunActionsScreen):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "close_run", "Runs", tooltip="Go back to the list of runs"),
        *(
            Binding(str(number), f"show_tab('{title}')", title, show=False, tooltip=f"Show the {title} tab")
            for number, title in enumerate(_PANE_TYPES, 1)
        ),
    ]

    def __init__(self, workspace: Workspace, run_name: str) -> None:
        super().__init__(workspace)
        self._title_line = StatusLine(render_literal(run_name, "bold"), classes="title")
        self._tab_bar = StatusLine()
        self._banner = Static(id="banner")
        self._run_context = RunContext(workspace, run_name)
        self._run: RunStatus | None = None
        self._panes: dict[str, Pane] = {}
        """The panes that have been shown, by tab title. Each is created on first use."""
        self._last_focused_by_tab: dict[str, Widget | None] = {}
        self._active_tab = ""

    @property
    def selected_run(self) -> RunStatus | None:
        return self._run

    @property
    def _active_pane(self) -> Pane:
        return self._panes[self._active_tab]

    def compose(self) -> ComposeResult:
        self._banner.display = False
        yield from (self._title_line, self._tab_bar, self._banner, KeyBar())

    async def poll_workspace(self) -> bool:
        previous = self._run
        run = await run_in_thread(lambda: get_run_status(self.workspace, self._run_context.run_name))
        self._run = run
        self._update_title_line(run)
        if previous is None or (previous.state, previous.error) != (run.state, run.error):
            self._update_banner(run)
            self.refresh_bindings()
        if not self._active_tab:
            await self.action_show_tab("Logs" if run.state == "failed" else "Overview")
        elif self._active_pane.is_mounted:
            self._active_pane.schedule_update(run)
        return run.state not in FINAL_STATES

    def _update_title_line(self, run: RunStatus) -> None:
        is_wide = self.size.width >= _WIDE_TITLE_WIDTH
        progress = _render_progress(run, bar_width=30 if is_wide else 8)
        data_summary = Text.assemble(
            ("-".join(run.languages) if is_wide else "", MUTED), (" synthetic data" if run.synthetic else "", "yellow")
        )
        name = render_literal(run.name, "bold")
        available_width = max(8, self.size.width - progress.cell_len - data_summary.cell_len - 5)
        name = fit_to_width(name, min(available_width, name.cell_len))
        self._title_line.set_text(Text.assemble(name, "  ", progress), data_summary)

    def _update_banner(self, run: RunStatus) -> None:
        hint = _BANNER_HINTS.get(run.state, "")
        self._banner.display = bool(hint or run.error)
        self._banner.set_class(run.state == "failed", "-failed")
        self._banner.update(Text.assemble((hint, "bold"), render_multiline(run.error or "")))

    async def action_show_tab(self, title: str) -> None:
        if title == self._active_tab:
            return
        with self.app.batch_update():
            if self._active_tab:
                self._last_focused_by_tab[self._active_tab] = self.focused
                self._active_pane.display = False
            self._active_tab = title
            self._tab_bar.set_text(_render_tab_bar(title))
            if title not in self._panes:
                self._panes[title] = _PANE_TYPES[title](self._run_context)
                await self.mount(self._active_pane, after=self._banner)
            self._active_pane.display = True
            widgets = self._active_pane.walk_children(Widget, with_self=True)
            first_focusable = next((widget for widget in widgets if widget.focusable), None)
            self.set_focus(self._last_focused_by_tab.get(title) or first_focusable, scroll_visible=False)
        if self._run:
            self._active_pane.schedule_update(self._run)

    def on_pane_update_failed(self, event: Pane.UpdateFailed) -> None:
        self.notify_error_once(event.error)

    async def on_pane_tab_requested(self, event: Pane.TabRequested) -> None:
        await self.action_show_tab(event.title)
        self._active_pane.select_task(event.task_id)

    def on_resize(self) -> None:
        if self._run:
            self._update_title_line(self._run)

    def action_close_run(self) -> None:
        self.app.pop_screen()

    def handle_run_deleted(self, message: str) -> None:
        super().handle_run_deleted(message)
        if self.is_active:
            self.action_close_run()
