"""End-to-end workflows in the dashboard, against the real engine."""

import shlex
import shutil
import tomllib

from engine.api.runs.status import list_runs
from tests.support.dashboard_pilot import open_dashboard


async def test_configure_launch_watch_stop_resume_inspect_clone_compare_delete(engine, monkeypatch):
    command = tomllib.loads(engine.write_tagging_config(delay=600).read_text())["agent"]["command"]
    monkeypatch.chdir(engine.directory)
    async with open_dashboard(engine, size=(100, 30)) as dashboard:
        await dashboard.wait_for_text("No runs here yet")
        await dashboard.press_keys("n")
        await dashboard.wait_for_text("required")
        await dashboard.set_field("Experiment", "name", "first [/b]")
        await dashboard.set_field("Experiment", "until", "corpus")
        await dashboard.set_field("Data", "mono en", "mono.en")
        await dashboard.set_field("Data", "mono fr", "mono.fr")
        await dashboard.wait_for_text("23 lines", "17 lines", "pairs 160")
        await dashboard.set_field("All agents", "kind", "command")
        await dashboard.set_field("All agents", "command", shlex.join(command))
        await dashboard.press_keys("s")
        await dashboard.wait_for_text("first [/b]", "▶ running", "Translation tree · 0/8")

        await dashboard.wait_until(engine.read_calls)
        await dashboard.press_keys("3")
        await dashboard.wait_for_text("english sentence 0", "(not translated yet)")
        await dashboard.press_keys("s")
        await dashboard.wait_for_text("■ stopped", "Press r to resume")
        (engine.directory / "delay").write_text("0")
        await dashboard.press_keys("r")
        await dashboard.wait_for_text(
            "✓ done", "A>fr english sentence 0", "B>fr english sentence 0", "B>en A>fr english sentence 0"
        )

        await dashboard.press_keys("c")
        await dashboard.wait_for_text("reuse agent A, agent B", "✓ reused")
        await dashboard.set_field("Experiment", "k", "1")
        await dashboard.wait_for_text("pairs 80")
        await dashboard.press_keys("s")
        await dashboard.wait_for_text("first [/b]-2", "✓ done")
        await dashboard.press_keys("escape")
        await dashboard.wait_for_text("Runs · 2")
        await dashboard.press_keys("home", "space", "v")
        await dashboard.wait_for_text("Compare", "Settings that differ")
        assert ["k", "1", "2"] in [line.split() for line in dashboard.get_screen_lines()]

        await dashboard.press_keys("escape", "home", "d", "n")
        assert len(list_runs(engine.workspace)) == 2
        await dashboard.press_keys("d", "y")
        await dashboard.wait_for_text("Runs · 1")
    assert engine.export_corpus("first [/b]") == engine.build_expected_corpus()


async def test_a_run_outlives_the_dashboard_and_an_interrupted_one_resumes_with_one_key(engine):
    engine("run", engine.write_tagging_config(delay=600, k=1), "--name", "long", "--until", "corpus", "--detach")
    async with open_dashboard(engine, "long") as dashboard:
        await dashboard.wait_for_text("▶ running")
        await dashboard.wait_until(engine.read_calls)
        await dashboard.press_keys("4")
        await dashboard.wait_for_text("CPU", " cores, ")
        await dashboard.press_keys("q")
    assert engine.get_status("long").state == "running"
    engine.kill_processes()
    (engine.directory / "delay").write_text("0")
    async with open_dashboard(engine) as dashboard:
        await dashboard.wait_for_text("! interrupted", "Press r to resume")
        await dashboard.press_keys("r")
        await dashboard.wait_for_text("✓ done")
    assert engine.export_corpus("long") == engine.build_expected_corpus(k=1)


async def test_a_failed_run_opens_on_the_failed_task_log_and_can_be_retried(engine):
    config = engine.write_tagging_config(n=1, k=1)
    engine.set_fault("A crash english")
    engine("run", config, "--name", "broken", "--until", "corpus", status=1)
    async with open_dashboard(engine, "broken") as dashboard:
        await dashboard.wait_for_text("✗ failed", "Log · en/A · failed", "the model [/b] is ␛[31mmissing")
        engine.set_fault(None)
        await dashboard.press_keys("r")
        await dashboard.wait_for_text("✓ done")


async def test_a_corrupt_shard_is_shown_and_repaired(tagged, engine):
    shutil.copytree(tagged.workspace.path, engine.workspace.path)
    shard_path = engine.workspace.get_artifact(engine.get_tasks("tagged")["en/A"].key).path / "000000.shard"
    shard_path.write_bytes(shard_path.read_bytes()[:-5])
    async with open_dashboard(engine, "tagged") as dashboard:
        await dashboard.wait_for_text("8/8 nodes")
        await dashboard.press_keys("3")
        await dashboard.wait_for_text("✗ damaged")
        await dashboard.press_keys("r")
        await dashboard.wait_for_text("A>fr go go go on", "✓ done")


async def test_an_empty_workspace_offers_the_demo(engine):
    async with open_dashboard(engine) as dashboard:
        await dashboard.wait_for_text("Start the demo")
        assert not engine.workspace.path.exists()
        await dashboard.press_keys("enter")
        await dashboard.wait_for_text("demo", "synthetic data", "Translation tree · 0/8")
    assert [run.name for run in list_runs(engine.workspace)] == ["demo"]
