"""Rendering of tables as Markdown, LaTeX or one HTML page. All text is escaped."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from engine.analysis.plots import Plot, render_svg
from engine.analysis.tables import Table
from engine.text.formatting import escape_control_characters

DOCUMENT_FORMATS = ("markdown", "latex", "html")

_LATEX_SYMBOL_NAMES = {
    "\\": "backslash",
    "~": "asciitilde",
    "^": "asciicircum",
    "<": "less",
    ">": "greater",
    "|": "bar",
}
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"\\text{name}{{}}" for character, name in _LATEX_SYMBOL_NAMES.items()}
    | {"[": "{[}", "]": "{]}"}
)
_CSS = "body{font-family:sans-serif;margin:2em}td,th{padding:.2em 1em;text-align:left;border-bottom:1px solid #ccc}"


def render_document(title: str, tables: Sequence[Table], format_name: str, plots: Sequence[Plot] = ()) -> str:
    """`format_name` is one of `DOCUMENT_FORMATS`. Only "html" includes `plots`."""
    if format_name == "html":
        return "\n".join(_render_html(title, tables, plots))
    render_lines = {"markdown": _render_markdown, "latex": _render_latex}[format_name]
    return "\n".join(render_lines(title, tables))


def _escape_markdown(text: str) -> str:
    text = html.escape(escape_control_characters(text), quote=False)
    return re.sub(r"([\\`*_\[\]|#~$])", r"\\\1", text)


def _render_markdown(title: str, tables: Sequence[Table]) -> Iterator[str]:
    yield f"# {_escape_markdown(title)}"
    for table in tables:
        yield f"\n## {_escape_markdown(table.title)}\n"
        for row in (table.columns, ["---"] * len(table.columns), *table.rows):
            yield f"| {' | '.join(map(_escape_markdown, row))} |"
        for note in table.notes:
            yield f"\n{_escape_markdown(note)}"


def _escape_latex(text: str) -> str:
    return escape_control_characters(text).translate(_LATEX_ESCAPES)


def _render_latex(title: str, tables: Sequence[Table]) -> Iterator[str]:
    for table in tables:
        header, *rows = (" & ".join(map(_escape_latex, row)) + r" \\" for row in (table.columns, *table.rows))
        alignments = "l" * len(table.columns)
        caption = " ".join([f"{table.title}: {title}.", *table.notes])
        yield from (r"\begin{table}", r"\centering", rf"\begin{{tabular}}{{{alignments}}}")
        yield from (r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}")
        yield rf"\caption{{{_escape_latex(caption)}}}"
        yield "\\end{table}\n"


def _render_elements(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{html.escape(escape_control_characters(text))}</{tag}>" for text in texts)


def _render_html(title: str, tables: Sequence[Table], plots: Sequence[Plot]) -> Iterator[str]:
    yield f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">{_render_elements("title", [title])}'
    yield f"<style>{_CSS}</style></head><body>{_render_elements('h1', [title])}"
    for table in tables:
        yield f"{_render_elements('h2', [table.title])}<table><tr>{_render_elements('th', table.columns)}</tr>"
        for row in table.rows:
            yield f"<tr>{_render_elements('td', row)}</tr>"
        yield f"</table>{_render_elements('p', table.notes)}"
    for plot in plots:
        yield from render_svg(plot)
    yield "</body></html>"
