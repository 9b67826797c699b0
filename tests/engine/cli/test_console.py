"""Every command with a closed stdin, in an ASCII locale, and with `~` in its paths."""

import json
from pathlib import Path

import pytest

from tests.support.engine_runner import EngineRunner, read_file_lines, write_lines
from tests.support.subprocesses import ASCII_LOCALE, run_engine, run_python

RUN_NAME = "été 猫"


@pytest.mark.parametrize("options", [{"closed": [0]}, {"variables": ASCII_LOCALE}], ids=["closed stdin", "ascii"])
def test_every_command_succeeds_or_prints_a_one_line_error(tmp_path, options):
    (tmp_path / "données").mkdir()
    with EngineRunner(tmp_path / "données") as engine:

        def run_command(*arguments, **overrides):
            return run_engine(engine, *arguments, **options, **overrides)

        write_lines(engine.directory / "réf.en", ["one two three four"])
        write_lines(engine.directory / "réf.fr", ["un été à la mer"])
        data = {"languages": ["en", "fr"], "mono": ["mono.en", "mono.fr"], "test": ["réf.en", "réf.fr"]}
        config = engine.write_tagging_config(n=1, k=1, data=data)
        assert "en/A" in run_command("plan", config).stdout
        run_command("run", config, "--name", RUN_NAME, "--until", "corpus", "--detach")
        run_command("stop", RUN_NAME)
        assert f"{RUN_NAME}: " in run_command("resume", RUN_NAME).stdout
        assert engine.read_corpus(RUN_NAME) == engine.build_expected_corpus(1, 1)
        assert (
            RUN_NAME in run_command("sweep", config, "--name", RUN_NAME, "--grid", "seed=1", "--until", "agents").stdout
        )
        for arguments in (
            ["list"],
            ["status", RUN_NAME],
            ["compare", RUN_NAME],
            ["report", RUN_NAME, "--format", "html"],
        ):
            assert RUN_NAME in run_command(*arguments).stdout
        assert "française" in run_command("pairs", RUN_NAME, "--search", "ç").stdout
        assert "done" in run_command("logs", RUN_NAME).stdout
        assert "BLEU 100" in run_command("score", "réf.fr", "réf.fr").stdout
        assert "données" in run_command("doctor").stdout
        assert "résultats" in run_command("export", RUN_NAME, "hypotheses", "--out", "résultats").stdout
        failing_commands = [["lexicon", RUN_NAME, "--from=en", "--to=fr"], ["setup", "é"], ["data", "é", "--out", "é"]]
        translate_arguments = ["translate", RUN_NAME, "--from=en", "--to=fr", "--model=A"]
        if "closed" in options:
            failing_commands.append(translate_arguments)
        else:
            assert run_command(*translate_arguments, stdin="é\n".encode()).stdout == "A>fr é\n"
        for arguments in failing_commands:
            assert len(run_command(*arguments, status=2).stderr.splitlines()) == 1
        assert RUN_NAME in run_command("delete", RUN_NAME).stdout


def test_closed_streams_allow_a_run_and_unwritable_stdout_is_a_one_line_error(engine):
    run_engine(
        engine, "run", engine.write_tagging_config(n=1, k=1), "--name", RUN_NAME, "--until", "corpus", closed=[0, 1, 2]
    )
    assert engine.read_corpus(RUN_NAME) == engine.build_expected_corpus(1, 1)
    assert "\\u732b" in run_engine(engine, "list", variables={"PYTHONIOENCODING": "ascii"}).stdout
    with Path("/dev/full").open("wb") as full_disk:
        for options in ([], ["--json"], ["--format", "html"]):
            (message,) = run_engine(
                engine, "report", RUN_NAME, *options, stdout=full_disk, status=1
            ).stderr.splitlines()
            assert "No space" in message


def test_the_dashboard_rejects_a_closed_stdin(tmp_path):
    result = run_python("-m", "macd_tui", cwd=tmp_path, closed=[0])
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)


def test_a_tilde_is_the_home_directory_in_every_path(engine, monkeypatch):
    monkeypatch.setenv("HOME", str(engine.directory))
    engine.write_tagging_config(n=1, k=1)
    engine("run", "~/config.toml", "--name", "run", "--until", "corpus", "--workspace=~/workspace")
    engine("resume", "run", "--folder=~")
    engine("export", "run", "corpus", "--out=~/x")
    assert len(read_file_lines(engine.directory / "x" / "corpus.en")) == 40
    assert json.loads(engine("score", "~/mono.en", "~/mono.en", "--json").stdout)["chrf"] == 100
    assert f"{engine.directory}/absent" in engine("data", "tatoeba", "--out=~/x", "--from=~/absent", status=2).stderr
    assert not (engine.directory / "~").exists()
    engine("export", "run", "corpus", "--out=~no-such-user")
    assert (engine.directory / "~no-such-user" / "corpus.en").exists()
    assert engine.run_json("list", "--workspace=~no-such-user") == []
