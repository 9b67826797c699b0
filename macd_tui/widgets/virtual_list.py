"""A list with a cursor that renders only the visible rows, so that drawing time does not depend on its length."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from macd_tui.text_layout import fit_to_width
from macd_tui.theme import MUTED


@dataclass(frozen=True)
class _CachedRow:
    item: object
    width: int
    segments: list[Segment]


class VirtualList[T](ScrollView, can_focus=True):
    """Subclasses implement `render_item`. For a header, they implement `render_header` and set `HEADER_HEIGHT` to 1."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"virtual-list--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move_cursor(-1)", show=False),
        Binding("down", "move_cursor(1)", show=False),
        Binding("pageup", "move_page(-1)", show=False),
        Binding("pagedown", "move_page(1)", show=False),
        Binding("home", "move_to_first", show=False),
        Binding("end", "move_to_last", show=False),
        Binding("enter", "select_item", show=False),
    ]
    HEADER_HEIGHT: ClassVar[int] = 0
    ALLOW_SELECT = False

    class Highlighted(Message):
        """Posted when the cursor is moved."""

    @dataclass
    class Selected(Message):
        """Posted on Enter or a double click."""

        virtual_list: VirtualList[Any]

    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self.items: Sequence[T] = ()
        self.cursor_index = 0
        self.empty_message = ""
        self._row_cache: dict[int, _CachedRow] = {}

    def render_item(self, item: T, width: int) -> Text:
        raise NotImplementedError

    def render_header(self, width: int) -> Text:
        return Text()

    @property
    def current_item(self) -> T | None:
        return self.items[self.cursor_index] if self.cursor_index < len(self.items) else None

    @property
    def _page_height(self) -> int:
        return self.size.height - self.HEADER_HEIGHT

    def clamp_index(self, index: int) -> int:
        return max(0, min(index, len(self.items) - 1))

    def set_items(self, items: Sequence[T], key: Callable[[T], object] | None = None) -> None:
        """Replace the items and redraw the rows that changed. With `key`, the cursor follows its item."""
        previous_item = self.current_item
        previous_layout = (len(self.items), self.cursor_index)
        self.items = items
        if key and previous_item is not None:
            matching_indices = (index for index, item in enumerate(items) if key(item) == key(previous_item))
            self.cursor_index = next(matching_indices, self.cursor_index)
        self.cursor_index = self.clamp_index(self.cursor_index)
        self.virtual_size = Size(0, len(items) + self.HEADER_HEIGHT)
        if previous_layout != (len(items), self.cursor_index) or not items:
            self.refresh()
            return
        for index, row in self._row_cache.items():
            if index < len(items) and items[index] != row.item:
                self.refresh_line(index + self.HEADER_HEIGHT)

    def invalidate_rows(self) -> None:
        """Redraw all rows, including those whose items have not changed."""
        self._row_cache.clear()
        self.refresh()

    def set_cursor(self, index: int, center: bool = False) -> None:
        previous_index = self.cursor_index
        self.cursor_index = self.clamp_index(index)
        self.scroll_to_cursor(center)
        self.refresh_line(previous_index + self.HEADER_HEIGHT)
        self.refresh_line(self.cursor_index + self.HEADER_HEIGHT)
        self.post_message(self.Highlighted())

    def scroll_to_cursor(self, center: bool = False, rows_below: int = 0) -> None:
        """Scroll until the cursor and the next `rows_below` rows are visible."""
        if self._page_height < 1:
            return
        if center:
            top = self.cursor_index - self._page_height // 2
        else:
            min_top = self.cursor_index + rows_below - self._page_height + 1
            top = min(max(self.scroll_offset.y, min_top), self.cursor_index)
        self.scroll_to(y=top, animate=False, immediate=True, force=True)

    def action_move_cursor(self, offset: int) -> None:
        self.set_cursor(self.cursor_index + offset)

    def action_move_page(self, page_count: int) -> None:
        offset = page_count * self._page_height
        self.scroll_to(y=self.scroll_offset.y + offset, animate=False, immediate=True, force=True)
        self.action_move_cursor(offset)

    def action_move_to_first(self) -> None:
        self.set_cursor(0)

    def action_move_to_last(self) -> None:
        self.set_cursor(len(self.items) - 1)

    def action_select_item(self) -> None:
        if self.items:
            self.post_message(self.Selected(self))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or offset.y < self.HEADER_HEIGHT:
            return
        index = offset.y - self.HEADER_HEIGHT + self.scroll_offset.y
        if index < len(self.items):
            self.set_cursor(index)
            if event.chain > 1:
                self.action_select_item()

    def on_resize(self) -> None:
        self.scroll_to_cursor()

    def _render_segments(self, text: Text, width: int) -> list[Segment]:
        return list(Text.assemble(fit_to_width(text, width)).render(self.app.console))

    def _get_row_segments(self, index: int, width: int) -> list[Segment]:
        item = self.items[index]
        row = self._row_cache.get(index)
        if row is None or (row.item, row.width) != (item, width):
            row = _CachedRow(item, width, self._render_segments(self.render_item(item, width), width))
            self._row_cache[index] = row
        return row.segments

    def render_lines(self, crop: Region) -> list[Strip]:
        visible_indices = range(self.scroll_offset.y, self.scroll_offset.y + self.size.height)
        self._row_cache = {index: row for index, row in self._row_cache.items() if index in visible_indices}
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        width = self.scrollable_content_region.width
        style = self.rich_style
        index = y - self.HEADER_HEIGHT + self.scroll_offset.y
        if y < self.HEADER_HEIGHT:
            segments = self._render_segments(Text.assemble(" ", self.render_header(width - 1), style=MUTED), width)
        elif index >= len(self.items):
            segments = self._render_segments(Text(f" {self.empty_message}" if index == 0 else "", MUTED), width)
        else:
            has_cursor = index == self.cursor_index
            if has_cursor:
                style = self.get_component_rich_style("virtual-list--cursor")
            segments = [Segment("▍" if has_cursor else " "), *self._get_row_segments(index, width - 1)]
        return Strip(Segment.apply_style(segments, style), width)
