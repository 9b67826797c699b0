"""A canvas that draws lines with braille patterns, which have 2 x 4 dots per terminal cell."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise

_DOT_BITS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))
"""The bit of each dot in a braille code point, indexed by [x][y] within the cell."""
_BLANK_CODE_POINT = 0x2800

type Point = tuple[float, float]
"""Fractions of the canvas width and height, measured from the bottom left."""
type _Cell = tuple[int, int]
"""Column and row, measured from the top left."""


class BrailleCanvas:
    def __init__(self, width: int, height: int) -> None:
        self.width = width
        self.height = height
        self._dot_masks: dict[_Cell, dict[str, int]] = defaultdict(dict)
        """For each cell, the bit mask of the dots that each style sets."""
        self._markers: dict[_Cell, tuple[str, str]] = {}

    def _locate_dot(self, point: Point) -> tuple[int, int]:
        x, y = point
        # The vertical range ends in the middle of the first and last rows, aligned with the axis labels.
        return round(x * (2 * self.width - 1)), round(1.5 + (1 - y) * 4 * (self.height - 1))

    def draw_line(self, points: Sequence[Point], style: str) -> None:
        dots = [self._locate_dot(point) for point in points]
        for (x0, y0), (x1, y1) in pairwise(dots[:1] + dots):
            length = max(abs(x1 - x0), abs(y1 - y0), 1)
            for step in range(1, length + 1):
                x = round(x0 + (x1 - x0) * step / length)
                y = round(y0 + (y1 - y0) * step / length)
                masks = self._dot_masks[x // 2, y // 4]
                masks[style] = masks.get(style, 0) | _DOT_BITS[x % 2][y % 4]

    def draw_dashed_line(self, height_fraction: float, style: str) -> None:
        """Draw a horizontal dashed line at `height_fraction`, in empty cells only."""
        _, y = self._locate_dot((0, height_fraction))
        mask = _DOT_BITS[0][y % 4] | _DOT_BITS[1][y % 4]
        for column in range(0, self.width, 2):
            self._dot_masks.setdefault((column, y // 4), {style: mask})

    def draw_marker(self, point: Point, character: str, style: str) -> None:
        """Draw `character` at `point`, or in the nearest cell to its left that has no marker."""
        x, y = self._locate_dot(point)
        column, row = x // 2, y // 4
        while (column, row) in self._markers:
            column -= 1
        self._markers[column, row] = (character, style)

    def _render_cell(self, column: int, row: int) -> tuple[str, str]:
        if marker := self._markers.get((column, row)):
            return marker
        masks = self._dot_masks.get((column, row))
        if not masks:
            return " ", ""
        # A cell has one color, so overlapping lines alternate by column and all remain visible.
        style = list(masks)[column % len(masks)]
        return chr(_BLANK_CODE_POINT + masks[style]), style

    def render_row(self, row: int) -> list[tuple[str, str]]:
        """Return `row` as (text, style) spans."""
        cells = (self._render_cell(column, row) for column in range(self.width))
        return [("".join(text for text, _ in span), style) for style, span in groupby(cells, lambda cell: cell[1])]
