"""The Textual application: themes, global key bindings and navigation."""

import gc
import threading
from collections.abc import Iterable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, ClassVar

from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from engine.api import Workspace
from engine.api.runs.status import RunSummary
from macd_tui.screens.run_list.screen import RunListScreen
from macd_tui.terminal_driver import TerminalDriver
from macd_tui.theme import DARK_PALETTE, DARK_THEME, LIGHT_PALETTE, LIGHT_THEME
from macd_tui.widgets.bars import list_documented_bindings

_LAZY_SCREEN_MODULES = ("run.screen", "help", "compare", "new_run.screen")
"""Modules of `macd_tui.screens` that are imported after the first frame, to shorten start-up."""


def _preload_screens() -> None:
    for module_name in _LAZY_SCREEN_MODULES:
        import_module(f"macd_tui.screens.{module_name}")
    gc.freeze()  # Otherwise each full collection traverses every module, which adds input latency.


class Dashboard(App[None]):
    TITLE = "macd-tui"
    CSS_PATH = "app.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (140, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (34, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark", "help", "Help", show=False, tooltip="Show this screen's keys"),
        Binding("t", "switch_theme", "Light or dark", show=False, tooltip="Switch between light and dark"),
        Binding("ctrl+c", "quit", show=False),
        Binding("q", "quit", "Quit", show=False, tooltip="Close the dashboard. Runs carry on"),
    ]

    def __init__(
        self, workspace: Workspace, run_name: str | None = None, preloaded_runs: Sequence[RunSummary] | None = None
    ) -> None:
        """Start on the run `run_name`, or else on the run list, which shows `preloaded_runs` until its first poll."""
        super().__init__(driver_class=TerminalDriver)
        self.workspace = workspace
        self._initial_run_name = run_name
        self._preloaded_runs = preloaded_runs
        self.animation_level = "none"
        self.ansi_theme_dark = DARK_PALETTE
        self.ansi_theme_light = LIGHT_PALETTE
        self.register_theme(DARK_THEME)
        self.register_theme(LIGHT_THEME)
        self.theme = DARK_THEME.name

    def get_default_screen(self) -> Screen[None]:
        return RunListScreen(self.workspace, self._preloaded_runs)

    def on_mount(self) -> None:
        if self._initial_run_name is not None:
            self.open_run(self._initial_run_name)

    def on_ready(self) -> None:
        threading.Thread(target=_preload_screens).start()

    def open_run(self, run_name: str) -> None:
        from macd_tui.screens.run.screen import RunScreen

        while len(self.screen_stack) > 1:
            self.pop_screen()
        self.push_screen(RunScreen(self.workspace, run_name))

    def action_switch_theme(self) -> None:
        self.theme = LIGHT_THEME.name if self.current_theme.dark else DARK_THEME.name

    async def action_help(self) -> None:
        from macd_tui.screens.help import HelpDialog

        bindings = [active.binding for active in list_documented_bindings(self.screen)]
        self.push_screen(HelpDialog([(self.get_key_display(binding), binding.tooltip) for binding in bindings]))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for node, binding, *_ in list_documented_bindings(screen):
            if binding.action != "command_palette":
                help_text = f"{binding.tooltip} ({self.get_key_display(binding)})"
                yield SystemCommand(binding.description, help_text, partial(self.run_action, binding.action, node))
        yield from (command for command in super().get_system_commands(screen) if command.title == "Screenshot")
