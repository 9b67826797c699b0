"""Incremental loading, downsampling and rendering of curves."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from engine.api import TaskLabel, Workspace
from engine.api.results import metric_cache
from engine.api.results.curves import Curve, load_curves
from macd_tui.widgets.plot import ChartSpec, Series, render_chart, smooth_values

AGENT_LABEL = TaskLabel("agent:A")


def test_cached_curves_load_in_batches_and_have_no_duplicates_after_a_resume(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(metric_cache, "_MAX_ROWS_PER_QUERY", 11)
    workspace = Workspace(tmp_path)
    shutil.copy(trained.workspace.database_path, workspace.database_path)
    sql_scripts = (
        "SELECT 1",
        "DELETE FROM metrics WHERE step > 50; UPDATE tasks SET state = 'running', resumed_from = 50",
        "INSERT INTO metrics SELECT DISTINCT task_id, 55, 'loss/new', 1.5 FROM metrics",
        "INSERT INTO metrics SELECT DISTINCT task_id, 55, 'bleu/en-fr', 2.5 FROM metrics",
        "DELETE FROM metrics WHERE step > 20",
    )
    for sql_script in sql_scripts:
        with closing(sqlite3.connect(workspace.database_path)) as database:
            database.executescript(sql_script)
        assert metric_cache.load_cached_curves(workspace, "trained") == load_curves(workspace, "trained") != []


def test_downsampling_keeps_the_endpoints_and_smoothing_preserves_a_constant():
    downsampled = metric_cache.downsample_curve(
        Curve(AGENT_LABEL, "loss/x", range(1, 100_001), [float(x) for x in range(1, 100_001)]), 50
    )
    assert len(downsampled.steps) == 50
    assert (downsampled.steps[0], downsampled.steps[-1], downsampled.values[-1]) == (1, 100_000, 100_000)
    assert downsampled.values == pytest.approx(downsampled.steps, abs=1)
    assert smooth_values([3.0] * 5, 0.9) == pytest.approx([3.0] * 5)


@pytest.mark.parametrize("values", [[5.0], [0.0, 0.0], [1e9, 1e-9, 3.0], [-2.0, 40.0]])
@pytest.mark.parametrize("log_scale", [False, True])
def test_a_chart_has_exactly_the_requested_size(values, log_scale):
    series = Series(Curve(AGENT_LABEL, "loss/x", range(len(values)), values), "[/b] 名", "blue", "A")
    for width, height in [(1, 1), (12, 4), (17, 5), (40, 8), (130, 30)]:
        lines = render_chart(ChartSpec("Loss", [series, series], series, 0.6, log_scale), width, height)
        assert [line.cell_len for line in lines] == [width] * height


def test_overlapping_lines_are_both_visible():
    curve = Curve(AGENT_LABEL, "loss/x", [0, 100], [0.0, 10.0])
    lines = render_chart(ChartSpec("", [Series(curve, "", "blue", "A"), Series(curve, "", "red", "B")]), 40, 10)[2:]
    assert lines[0].plain.rstrip().endswith("BA")
    assert {"blue", "red"} <= {span.style for line in lines for span in line.spans}
