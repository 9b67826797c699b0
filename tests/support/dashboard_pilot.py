"""Drives the dashboard in tests, by pressing keys and reading the rendered screen."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual.widgets import Input, OptionList

from macd_tui.app import Dashboard
from macd_tui.screens.new_run.form import FieldRow, SectionRow
from macd_tui.screens.new_run.screen import NewRunScreen

TIMEOUT_SECONDS = 180
"""This only keeps a failing test from hanging. It is not a performance limit."""


class DashboardPilot:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app

    def get_screen_lines(self):
        # Textual's public screenshot is an SVG, which loses the cell layout.
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    def get_screen_text(self):
        return "\n".join(self.get_screen_lines())

    async def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert self.app.is_running and time.monotonic() < deadline, self.get_screen_text()
            await asyncio.sleep(0.1)

    async def wait_for_text(self, *expected_texts):
        def contains_all_texts():
            screen_text = self.get_screen_text()
            return all(text in screen_text for text in expected_texts)

        await self.wait_until(contains_all_texts)

    async def wait_for_text_to_disappear(self, text):
        await self.wait_until(lambda: text not in self.get_screen_text())

    async def press_keys(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.pilot.pause(0)

    async def submit_input(self, text):
        """Replace the value of the focused input with `text`, and press Enter."""
        await self.wait_until(lambda: isinstance(self.app.focused, Input))
        self.app.focused.value = text
        await self.press_keys("enter")

    async def select_option(self, label):
        await self.wait_until(lambda: isinstance(self.app.focused, OptionList))
        option_list = self.app.focused
        option_list.highlighted = next(
            index for index, option in enumerate(option_list.options) if label in option.prompt.plain.split("  ")
        )
        await self.press_keys("enter")

    async def move_to_field(self, section_title, label):
        form = self.app.screen.form
        section_index = next(
            index for index, row in enumerate(form.items) if isinstance(row, SectionRow) and row.title == section_title
        )
        form.set_cursor(section_index)
        if not form.current_item.is_expanded:
            await self.press_keys("enter")
        rows = enumerate(form.items[section_index:], section_index)
        form.set_cursor(next(index for index, row in rows if isinstance(row, FieldRow) and row.field.label == label))
        await self.pilot.pause(0)

    async def set_field(self, section_title, label, text):
        await self.move_to_field(section_title, label)
        has_choices = bool(self.app.screen.form.current_field.choices)
        await self.press_keys("enter")
        if has_choices:
            await self.select_option(text)
        else:
            await self.submit_input(text)
        await self.wait_until(lambda: isinstance(self.app.screen, NewRunScreen))


@asynccontextmanager
async def open_dashboard(engine_runner, run_name=None, size=(80, 24)):
    async with Dashboard(engine_runner.workspace, run_name).run_test(size=size, notifications=True) as pilot:
        yield DashboardPilot(pilot)
