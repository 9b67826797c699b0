"""A dialog that asks for a path, with tab completion and a preview of the file."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from engine.api.form.previews import PathCompletion, list_path_completions, scan_files
from macd_tui.text import format_size, render_literal
from macd_tui.text_layout import fit_to_width, join_columns
from macd_tui.theme import MUTED
from macd_tui.threads import USER_FACING_ERRORS, run_in_thread
from macd_tui.widgets.dialogs import Dialog
from macd_tui.widgets.text_view import TextView
from macd_tui.widgets.virtual_list import VirtualList


def render_file_preview(lines: Sequence[str], width: int) -> list[Text]:
    # The slice bounds the cost of a very long line, and leaves a margin for zero-width characters.
    return [fit_to_width(line[: 4 * width], width) for line in lines]


class CompletionList(VirtualList[PathCompletion], can_focus=False):
    def render_item(self, item: PathCompletion, width: int) -> Text:
        if item.size is None:
            return render_literal(item.path or "(nothing)", "bold blue" if item.path.endswith("/") else MUTED)
        return join_columns([item.path, Text(format_size(item.size), MUTED)], [width - 11, -9])


class PathDialog(Dialog[str]):
    """The first row of the completion list is the input itself. Relative paths start from `base_directory`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "complete_path", priority=True),
        Binding("up", "move_cursor(-1)"),
        Binding("down", "move_cursor(1)"),
    ]

    def __init__(
        self,
        title: str,
        base_directory: Path,
        value: str,
        encoding: str = "utf-8",
        parse_value: Callable[[str], object] = str,
    ) -> None:
        super().__init__()
        self._frame_title = title
        self._base_directory = base_directory
        self._encoding = encoding
        self._parse_value = parse_value
        self._input = Input(value, placeholder=render_literal(f"a path from {base_directory}").plain, compact=True)
        self._completions = CompletionList()
        self._preview = TextView("Preview")
        self._completed_prefix: str | None = None

    @property
    def _highlighted_path(self) -> str:
        return self._completions.items[self._completions.cursor_index].path

    def compose(self) -> ComposeResult:
        self._preview.can_focus = False
        with self.create_frame(self._frame_title, "tab complete · ↑ ↓ pick · enter accept · esc cancel"):
            yield from (self._input, self._completions, self._preview)

    def on_mount(self) -> None:
        self._update_completions()

    def on_input_changed(self) -> None:
        self._update_completions()

    def _update_completions(self) -> None:
        prefix = self._input.value
        if prefix != self._completed_prefix:
            self._completed_prefix = prefix
            completions = list_path_completions(self._base_directory, prefix)
            self._completions.set_items([PathCompletion(prefix, None), *completions])
            self._completions.set_cursor(0)

    def _set_input(self, text: str) -> None:
        self._input.value = text
        self._input.action_end()
        self._update_completions()

    def action_move_cursor(self, offset: int) -> None:
        self._completions.action_move_cursor(offset)

    def action_complete_path(self) -> None:
        self._update_completions()
        paths = [completion.path for completion in self._completions.items[1:]]
        if self._completions.cursor_index > 0:
            self._set_input(self._highlighted_path)
        elif paths:
            self._set_input(os.path.commonprefix(paths))  # noqa: RUF071

    def on_input_submitted(self) -> None:
        self._update_completions()
        self.on_virtual_list_selected()

    def on_virtual_list_selected(self) -> None:
        path = self._highlighted_path
        if path.endswith("/"):
            self._set_input(path)
        else:
            self.dismiss(path)

    @work(exclusive=True)
    async def on_virtual_list_highlighted(self) -> None:
        path = self._highlighted_path
        self._preview.border_title = "Preview"
        self._preview.clear_text()
        if not path or path.endswith("/"):
            return
        scan = scan_files(self._base_directory, self._parse_value(path), self._encoding)
        try:
            while file_info := await run_in_thread(lambda: next(scan, None)):
                ellipsis = "" if file_info.is_complete else "…"
                self._preview.border_title = f"Preview · {file_info.line_count:,} lines{ellipsis}"
                self._preview.set_renderer(partial(render_file_preview, file_info.first_lines))
        except USER_FACING_ERRORS as error:
            self._preview.set_text(render_literal(str(error), MUTED))
