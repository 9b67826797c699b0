"""The tabs of a trained run, the run list, and the `macd-tui` command."""

import os
import pty
import select
import subprocess
import sys

import pytest

from engine.api.results.report import build_report
from tests.support.dashboard_pilot import TIMEOUT_SECONDS, open_dashboard
from tests.support.engine_runner import read_file_lines


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
async def test_every_tab_renders_a_trained_run(trained, size):
    scores = build_report(trained.workspace, "trained")["scores"]
    async with open_dashboard(trained, size=size) as dashboard:
        await dashboard.wait_for_text("trained", "(synthetic)")
        await dashboard.press_keys("enter")
        await dashboard.wait_for_text(
            "Valid BLEU en→fr (synthetic)", "to beat", "Loss: ", "Sample pairs · en/A", "student en→fr"
        )
        await dashboard.press_keys("2", "y", "m", "b")
        await dashboard.wait_for_text(
            "· log", "~0.6", "Valid BLEU fr→en", read_file_lines(trained.directory / "valid.en")[0]
        )
        await dashboard.press_keys("4")
        await dashboard.wait_for_text("Log · ", "memory")
        await dashboard.press_keys("5")
        await dashboard.wait_for_text("(synthetic data)", f"{scores[0]['bleu']:.2f}")
        await dashboard.press_keys("7")
        await dashboard.wait_for_text("Lexicon en→fr")
        await dashboard.press_keys("b", "t", "question_mark")
        await dashboard.wait_for_text("Help", "Search the words")
        assert not dashboard.app.current_theme.dark
        await dashboard.press_keys("escape")
        await dashboard.wait_for_text("Lexicon fr→en")


async def test_a_typed_sentence_is_translated_as_the_command_line_does(trained):
    sentence = read_file_lines(trained.directory / "valid.fr")[0]
    expected = trained("translate", "trained", "--from", "fr", "--to", "en", stdin=sentence.encode()).stdout.strip()
    async with open_dashboard(trained, "trained", (160, 24)) as dashboard:
        await dashboard.wait_for_text("8/8 nodes")
        await dashboard.press_keys("6")
        await dashboard.wait_for_text("Finished models: student, A, B")
        await dashboard.press_keys("ctrl+s")
        await dashboard.submit_input(sentence)
        await dashboard.wait_for_text("agent B")
        await dashboard.wait_for_text_to_disappear("translating…")
        assert "✗" not in dashboard.get_screen_text()
        assert any("student" in line and expected[:100] in line for line in dashboard.get_screen_lines())
    assert not trained.list_processes()


async def test_navigation_by_filter_mouse_and_command_palette(tagged):
    async with open_dashboard(tagged) as dashboard:
        await dashboard.wait_for_text("Runs · 1")
        await dashboard.press_keys("slash", *"faile")
        await dashboard.wait_for_text("0 of 1")
        await dashboard.press_keys("escape")
        await dashboard.wait_for_text("Runs · 1 ·")
        await dashboard.pilot.double_click(offset=(6, 3))
        await dashboard.wait_for_text("8/8 nodes")
        await dashboard.pilot.click(offset=(dashboard.get_screen_lines()[1].index("Pairs"), 1))
        await dashboard.wait_for_text("28 lines")
        await dashboard.press_keys("ctrl+p", *"results")
        await dashboard.wait_for_text("Show the Results tab")
        await dashboard.press_keys("enter")
        await dashboard.wait_for_text("Synthetic corpus")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["absent"], "no run is named"), (["tagged", "--demo"], "not allowed"), (["-w", "mono.en"], "is a file")],
)
def test_bad_input_exits_with_a_message(tagged, arguments, message):
    command = [sys.executable, "-P", "-m", "macd_tui", "--workspace", tagged.workspace.path, *arguments]
    result = subprocess.run(command, cwd=tagged.directory, capture_output=True, text=True)
    assert result.returncode == 2
    assert message in result.stderr and "Traceback" not in result.stderr


def test_on_a_terminal_it_anchors_hindi_words_handles_escape_and_never_imports_torch(tagged):
    program = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules)); import macd_tui.__main__"
    # Each key is pressed once the expected output before it has appeared.
    steps = [
        ("8/8 nodes", b"3"),
        ("\x1b7मंत्री\x1b8", b"\x1b[B"),
        ("line 2 ", b"7"),
        ("uses a lexicon", b"\x1b"),
        ("by newest", b"q"),
    ]
    master, slave = pty.openpty()
    command = [sys.executable, "-P", "-c", program, "tagged", "--workspace", tagged.workspace.path]
    with subprocess.Popen(command, stdin=slave, stdout=subprocess.PIPE, stderr=slave) as process:
        try:
            for expected, key in steps:
                output = b""
                while expected.encode() not in output:
                    assert select.select([master], [], [], TIMEOUT_SECONDS)[0], output
                    output += os.read(master, 1 << 16)
                os.write(master, key)
            while process.poll() is None:
                if select.select([master], [], [], 0.1)[0]:
                    os.read(master, 1 << 16)
        finally:
            process.kill()
            os.close(master)
            os.close(slave)
        assert (process.returncode, process.stdout.read()) == (0, b"False\n")


async def test_a_missing_database_is_reported(engine):
    engine("run", engine.write_tagging_config(n=1, k=1), "--until", "agents")
    engine.wait_for_processes_to_exit()
    engine.workspace.database_path.unlink()
    async with open_dashboard(engine, size=(200, 50)) as dashboard:
        await dashboard.wait_for_text("prune")
