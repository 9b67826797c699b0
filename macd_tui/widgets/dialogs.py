"""Modal dialogs. Escape dismisses each with the result None."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Button, Input, OptionList, Static

from macd_tui.text import render_literal, render_multiline
from macd_tui.theme import MUTED


class Dialog[T](ModalScreen[T]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Cancel")]

    def create_frame(self, title: str, key_hint: str) -> Vertical:
        frame = Vertical(classes="dialog")
        frame.border_title = render_literal(title)
        frame.border_subtitle = render_literal(key_hint)
        return frame


class ConfirmDialog(Dialog[bool]):
    AUTO_FOCUS = "#no"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)", "Yes"),
        Binding("n", "dismiss(False)", "No"),
        Binding("left,right", "app.focus_next"),
    ]

    def __init__(self, question: str, confirm_label: str) -> None:
        super().__init__()
        self._question = question
        self._confirm_label = confirm_label

    def compose(self) -> ComposeResult:
        with self.create_frame(self._confirm_label, "y yes · n no"):
            yield Static(render_literal(self._question))
            with Horizontal(classes="buttons"):
                yield Button("Cancel", id="no", compact=True)
                yield Button(self._confirm_label, "error", id="yes", compact=True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "yes")


class InputDialog(Dialog[str]):
    """Asks for one line of text. After each edit, `validate` returns an error message to show, or "" if it is valid."""

    def __init__(
        self, title: str, value: str = "", help_text: str = "", validate: Callable[[str], str] | None = None
    ) -> None:
        super().__init__()
        self._frame_title = title
        self._initial_value = value
        self._help_text = help_text
        self._validate = validate

    def compose(self) -> ComposeResult:
        with self.create_frame(self._frame_title, "enter accept · esc cancel"):
            if self._help_text:
                yield Static(render_multiline(self._help_text, MUTED), classes="help")
            yield Input(self._initial_value, compact=True)
            yield Static(id="error")

    def on_input_changed(self, event: Input.Changed) -> None:
        error = self._validate(event.value) if self._validate else ""
        self.query_one("#error", Static).update(render_literal(f"✗ {error}" if error else "", "red"))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)


class ChoiceDialog(Dialog[int]):
    """Asks for one of `options`. The result is its index."""

    def __init__(self, title: str, options: Sequence[Text], initial_index: int = 0, help_text: str = "") -> None:
        super().__init__()
        self._frame_title = title
        self._options = options
        self._initial_index = initial_index
        self._help_text = help_text

    def compose(self) -> ComposeResult:
        with self.create_frame(self._frame_title, "enter choose · esc cancel"):
            if self._help_text:
                yield Static(render_multiline(self._help_text, MUTED), classes="help")
            yield OptionList(*self._options, compact=True)

    def on_mount(self) -> None:
        self.query_one(OptionList).highlighted = self._initial_index

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_index)
