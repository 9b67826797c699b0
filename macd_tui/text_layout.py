"""Truncates, wraps and aligns Rich text. All widths are in terminal cells."""

from collections.abc import Sequence
from itertools import zip_longest

from rich.console import Console
from rich.text import Text

from macd_tui.text import render_literal

_CONSOLE = Console()


def fit_to_width(text: Text | str, width: int, align_right: bool = False) -> Text:
    """Truncate or pad `text` to exactly `width` cells."""
    if width < 1:
        return Text()
    fitted = render_literal(text) if isinstance(text, str) else text.copy()
    fitted.truncate(width, overflow="ellipsis")
    padding = " " * (width - fitted.cell_len)
    return Text.assemble(padding, fitted) if align_right else Text.assemble(fitted, padding)


def join_columns(cells: Sequence[Text | str], widths: Sequence[int], separator: str = " ") -> Text:
    """Fit each of `cells` to its entry in `widths`. A negative width aligns the cell right, and 0 omits it."""
    return Text(separator).join(
        fit_to_width(cell, abs(width), align_right=width < 0)
        for cell, width in zip(cells, widths, strict=True)
        if width
    )


def wrap_text(text: Text, width: int) -> list[Text]:
    if text.cell_len <= width and "\n" not in text.plain:
        return [text]
    return list(text.wrap(_CONSOLE, max(4, width), overflow="fold"))


def wrap_with_label(label: Text | str, label_width: int, text: Text, width: int) -> list[Text]:
    """Wrap `text` with a hanging indent of `label_width`, and put `label` in the indent of the first line."""
    lines = wrap_text(text, width - label_width)
    return [fit_to_width(label if index == 0 else "", label_width) + line for index, line in enumerate(lines)]


def join_side_by_side(blocks: Sequence[Sequence[Text]], block_width: int) -> list[Text]:
    rows = zip_longest(*blocks, fillvalue=Text())
    return [Text().join(fit_to_width(line, block_width) for line in row) for row in rows]
