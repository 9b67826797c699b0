"""The dashboard, in an environment where `engine setup` has not been run."""

import sys

from engine.api.runs.status import list_runs
from tests.support.dashboard_pilot import open_dashboard


async def test_the_form_refuses_a_run_that_needs_gensim_and_names_the_command(engine, monkeypatch):
    engine.write_neural_config()
    monkeypatch.setitem(sys.modules, "gensim", None)
    monkeypatch.chdir(engine.directory)
    async with open_dashboard(engine) as dashboard:
        await dashboard.wait_for_text("No runs")
        await dashboard.press_keys("n")
        await dashboard.wait_for_text("nodes 8")
        await dashboard.press_keys("l")
        await dashboard.submit_input("config.toml")
        await dashboard.wait_for_text("pairs 8,000")
        await dashboard.press_keys("s")
        await dashboard.wait_for_text("needs gensim", "setup`")
    assert list_runs(engine.workspace) == []
