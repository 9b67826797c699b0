"""Escaping in the rendered reports."""

from xml.etree import ElementTree

from engine.analysis.plots import Plot, render_svg
from engine.analysis.renderers import render_document
from engine.analysis.tables import Table

MARKUP = "<script>[/b] 50% a_b | \x1b[31m"


def test_every_format_escapes_markup():
    table = Table(MARKUP, [MARKUP], [[MARKUP]], [MARKUP])
    markdown, latex, html = (render_document(MARKUP, [table], name) for name in ("markdown", "latex", "html"))
    assert "\x1b" not in markdown + latex + html
    assert "<script>" not in markdown + latex + html
    assert r"a\_b \|" in markdown
    assert r"50\% a\_b" in latex


def test_a_plot_escapes_its_title_and_labels():
    figure = ElementTree.fromstring("".join(render_svg(Plot("<b>", {"<i>": ([1], [0.0])}))))
    assert {"<b>", "<i>"} <= set(figure.itertext())
