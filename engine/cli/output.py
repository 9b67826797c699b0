"""Printing to stdout. User text is never parsed as markup, and its control characters are escaped."""

import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from rich.cells import cell_len

from engine.api import escape_control_characters

if TYPE_CHECKING:
    from engine.api.results.report import Plot, Table


def print_lines(*lines: str) -> None:
    for line in lines:
        print(escape_control_characters(line), flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=asdict), flush=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    cells = [[escape_control_characters(cell) for cell in row] for row in (columns, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded_cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        print_lines("  ".join(padded_cells).rstrip())


def print_tables(
    title: str, tables: Sequence["Table"], format_name: str | None = None, plots: Sequence["Plot"] = ()
) -> None:
    from engine.api.results.report import render_document

    if format_name:
        # A document is UTF-8 in any locale.
        sys.stdout.buffer.write(f"{render_document(title, tables, format_name, plots)}\n".encode())
        sys.stdout.flush()
        return
    print_lines(title)
    for table in tables:
        print_lines("", table.title)
        print_table(table.columns, table.rows)
        print_lines(*table.notes)
