"""The one-line bars at the top and the bottom of a screen."""

from typing import Any

from rich.style import Style
from rich.text import Text
from textual.binding import ActiveBinding
from textual.screen import Screen
from textual.widget import Widget

from macd_tui.text_layout import fit_to_width

_KEY_BAR_RANKS = {"Stop": -1, "Resume": -1, "Retry": -1, "Cancel": -1, "Clone": 1, "Delete": 1, "Other pairs": 1}
"""Sort keys by binding description, with a default of 0. A narrow bar omits the highest ranks first."""
_WIDE_KEY_BAR_WIDTH = 120


def list_documented_bindings(screen: Screen[Any]) -> list[ActiveBinding]:
    """Return one binding for each action of `screen` that is enabled and has a tooltip."""
    by_action = {
        active.binding.action: active
        for active in screen.active_bindings.values()
        if active.binding.tooltip and active.enabled
    }
    return list(by_action.values())


def make_clickable(text: Text, action: str) -> Text:
    text.stylize(Style(meta={"@click": action}))
    return text


class StatusLine(Widget):
    """One line with a left part, and a right part if both fit. Unlike `Static`, it updates without a layout pass."""

    ALLOW_SELECT = False

    def __init__(self, left: Text | None = None, classes: str | None = None) -> None:
        super().__init__(classes=classes)
        self.auto_links = False
        self._parts = (left or Text(), Text())

    def set_text(self, left: Text, right: Text | None = None) -> None:
        # Text equality compares spans but not the base style, which `assemble` converts to a span.
        parts = (Text.assemble(left), Text.assemble(right or ""))
        if parts != self._parts:
            self._parts = parts
            self.refresh()

    def render(self) -> Text:
        left, right = self._parts
        available_width = self.size.width - right.cell_len
        if available_width > left.cell_len:
            return fit_to_width(left, available_width) + right
        return fit_to_width(left, self.size.width)


def _render_key(key: str, key_display: str, description: str) -> Text:
    text = Text.assemble((f" {key_display}", "bold yellow"), f" {description} ")
    return make_clickable(text, f"app.simulate_key('{key}')")


class KeyBar(Widget):
    """The enabled key bindings. Unlike Textual's `Footer`, it is a single widget and always shows the help key."""

    ALLOW_SELECT = False

    def on_mount(self) -> None:
        self.auto_links = False
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def render(self) -> Text:
        global_keys = self._render_global_keys()
        available_width = self.size.width - global_keys.cell_len
        bindings = [active.binding for active in list_documented_bindings(self.screen) if active.binding.show]
        screen_keys = Text()
        for binding in sorted(bindings, key=lambda binding: _KEY_BAR_RANKS.get(binding.description, 0)):
            entry = _render_key(binding.key, self.app.get_key_display(binding), binding.description)
            if screen_keys.cell_len + entry.cell_len <= available_width:
                screen_keys += entry
        return fit_to_width(screen_keys, available_width) + global_keys

    def _render_global_keys(self) -> Text:
        active_keys = self.screen.active_bindings
        text = _render_key("question_mark", "?", "Help") if "question_mark" in active_keys else Text()
        if self.size.width >= _WIDE_KEY_BAR_WIDTH:
            text += _render_key("ctrl+p", "^p", "Commands")
            if "q" in active_keys:
                text += _render_key("q", "q", "Quit")
        return text
