"""A scrollable text widget that reflows on resize and draws only the visible lines."""

from collections.abc import Callable, Sequence
from functools import partial

from rich.segment import Segment
from rich.text import Text
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from macd_tui.text_layout import wrap_text

type Renderer = Callable[[int], Sequence[Text]]
"""A function from the available width to the lines to show."""


class TextView(ScrollView, can_focus=True):
    ALLOW_SELECT = False

    def __init__(self, title: str = "", id: str | None = None, auto_scroll: bool = False) -> None:
        """With `auto_scroll`, a view that is scrolled to the end stays there as lines are added."""
        super().__init__(id=id, classes="box")
        self.border_title = title
        self._lines: Sequence[Text] = ()
        self._renderer: Renderer = lambda _: ()
        self._auto_scroll = auto_scroll

    def set_renderer(self, renderer: Renderer, reset_scroll: bool = False) -> None:
        self._renderer = renderer
        if not self.size.width:
            return
        was_at_end = self.scroll_offset.y >= self.max_scroll_y
        lines = renderer(self.size.width - 1)
        if lines == self._lines and not reset_scroll:
            return
        self._lines = lines
        self.virtual_size = Size(max((line.cell_len for line in lines), default=0), len(lines))
        if reset_scroll or (self._auto_scroll and was_at_end):
            self.scroll_to(0, len(lines) if self._auto_scroll else 0, animate=False, immediate=True, force=True)
        self.refresh()

    def set_text(self, text: Text) -> None:
        self.set_renderer(partial(wrap_text, text))

    def clear_text(self) -> None:
        self.set_renderer(lambda _: ())

    def on_resize(self) -> None:
        self.set_renderer(self._renderer)

    def render_line(self, y: int) -> Strip:
        left, top = self.scroll_offset
        line = Text.assemble(self._lines[top + y] if top + y < len(self._lines) else "")
        strip = Strip(Segment.apply_style(line.render(self.app.console), self.rich_style))
        return strip.crop_extend(left, left + self.size.width, self.rich_style)
