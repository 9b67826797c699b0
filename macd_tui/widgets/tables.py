"""Renders the engine's report tables as lines of text."""

import re
from collections.abc import Sequence

from rich.text import Text

from engine.api import STUDENT
from engine.api.results.report import Table
from macd_tui.model_styles import STUDENT_COLOR
from macd_tui.text import render_literal
from macd_tui.text_layout import join_columns, join_side_by_side, wrap_text
from macd_tui.theme import FAINT, MUTED

_NUMBER_PATTERN = re.compile(r"[-+]?[\d.,]*%?")
_MAX_CELL_WIDTH = 60
_MIN_TWO_COLUMN_WIDTH = 140


def _compute_column_width(column: Sequence[Text]) -> int:
    """Return the width in the convention of `join_columns`: negative, for right alignment, if `column` is numeric."""
    width = min(_MAX_CELL_WIDTH, max(1, *(cell.cell_len for cell in column)))
    is_numeric = all(_NUMBER_PATTERN.fullmatch(cell.plain) for cell in column[1:])
    return -width if is_numeric else width


def _render_table(table: Table, width: int) -> list[Text]:
    rows = [[render_literal(cell) for cell in row] for row in (table.columns, *table.rows)]
    widths = [_compute_column_width(column) for column in zip(*rows, strict=True)]
    header, *body = (join_columns(row, widths, "  ") for row in rows)
    for cells, line in zip(table.rows, body, strict=True):
        if STUDENT in cells[:2]:
            line.stylize(STUDENT_COLOR)
    header.stylize(MUTED)
    notes = [line for note in table.notes for line in wrap_text(render_literal(note, MUTED), width)]
    return [render_literal(table.title, "bold blue"), header, Text("─" * header.cell_len, FAINT), *body, *notes, Text()]


def render_tables(tables: Sequence[Table], width: int) -> list[Text]:
    """Render `tables` in two columns if each fits in half of `width`, and otherwise in one."""
    if tables and width >= _MIN_TWO_COLUMN_WIDTH:
        column_width = width // 2
        blocks = [_render_table(table, column_width - 3) for table in tables]
        if all(line.cell_len <= column_width - 2 for block in blocks for line in block):
            columns: list[list[Text]] = [[], []]
            for block in blocks:
                min(columns, key=len).extend(block)
            return join_side_by_side(columns, column_width)
    return [line for table in tables for line in _render_table(table, width)]
