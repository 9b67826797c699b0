"""Every way that an outside program fails, and what its translations are keyed by."""

import sys

import pytest

from engine.agents.command.fingerprint import describe_command
from engine.agents.command.process import CommandTranslator
from engine.api import TaskError, Workspace
from engine.api.results.report import build_report
from engine.api.runs import launch, lifecycle
from tests.support.engine_runner import write_lines


def create_translator(directory, command, timeout_seconds=600):
    return CommandTranslator("A", command, directory, timeout_seconds)


@pytest.mark.parametrize(
    ("failure_mode", "message"),
    [
        ("crash", "exited with status 1"),
        ("signal", "killed by signal 9"),
        ("short", "wrote 2 lines for 3"),
        ("long", "wrote 4 lines for 3"),
        ("binary", "line 1: not utf-8"),
        ("flood", "keeps writing"),
        ("hang", "hung: no output"),
    ],
)
def test_a_failing_program_raises_an_error_with_the_cause(engine, failure_mode, message):
    engine.write_tagging_config()
    engine.set_fault(f"A {failure_mode}")
    command = [sys.executable, "-S", "tagger.py", "{agent}", "{source}", "{target}"]
    with pytest.raises(TaskError, match=message):
        create_translator(engine.directory, command, 0.5 if failure_mode == "hang" else 600).translate(
            ["a", "b", "c"], "en", "fr", 1
        )


@pytest.mark.parametrize(
    ("command", "lines", "message"),
    [
        (["true"], ["a"] * 100_000, "wrote 0 lines for 100000"),
        (["head", "-1"], ["a"] * 100_000, "wrote 1 lines for 100000"),
        (["./missing"], ["a"], "cannot start"),
        (["tr", "\r", "\n"], ["a\rb"], "only a line feed ends a line"),
    ],
)
def test_a_program_that_misreads_its_input_fails(tmp_path, command, lines, message):
    with pytest.raises(TaskError, match=message):
        create_translator(tmp_path, command).translate(lines, "en", "fr", 1)


def test_text_passes_through_unchanged(tmp_path):
    lines = ["a\u2028b\x85c\x0cd\re", "$HOME `id` {source}", "é" * 200_000]
    assert create_translator(tmp_path, ["cat"]).translate(lines, "en", "fr", 1) == lines
    bom_and_crlf_command = ["sh", "-c", r'''printf '\357\273\277one\r\n\r\n%s' "$0"''', "{target}{x}"]
    assert create_translator(tmp_path, bom_and_crlf_command).translate(["a", "b", "c"], "en", "fr", 1) == [
        "one",
        "",
        "fr{x}",
    ]


def test_a_failure_is_retried_and_reported_while_independent_tasks_finish(engine):
    config = engine.write_tagging_config()
    engine.set_fault("B crash english 12")
    result = engine("run", config, "--name", "run", "--until", "corpus", status=1)
    assert "en/B failed: shard 3 of 4: agent B" in result.stderr
    assert "the model [/b] is" in result.stderr
    assert "\x1b" not in result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    states = {task.id: task.state for task in engine.get_status("run").tasks if task.state != "done"}
    assert states == {"en/B": "failed", "en/A/B": "failed", "en/B/A": "queued", "analyse": "queued"}
    assert engine.count_repeated_calls() == 2 * 2
    engine.set_fault(None)
    engine.resume_until_done("run")
    assert engine.read_corpus("run") == engine.build_expected_corpus()
    assert engine.count_repeated_calls() == 2 * 3


def test_a_hung_program_is_killed_and_its_timeout_can_be_raised(engine):
    engine.set_fault("A hang")
    engine.start_run(engine.write_tagging_config(n=1, k=1), "run", "agent.timeout_seconds=0.5")
    engine.wait_for_state("run", "failed")
    assert "raise timeout_seconds" in engine.get_status("run").error
    engine.wait_for_processes_to_exit()
    engine.set_fault(None)
    assert "cannot change on resume" in engine("resume", "run", "--set", "k=2", status=2).stderr
    engine.resume_until_done("run", "agents.A.timeout_seconds=600")


def test_degenerate_agents_are_flagged_and_their_empty_pairs_skipped(engine):
    for language, lines in (("en", engine.english), ("fr", engine.french)):
        write_lines(engine.directory / f"test.{language}", [f"{line} more words" for line in lines[:5]])
    agents = {"A": {"command": ["cat"]}, "B": {"command": ["sed", "s/.*//"]}}
    config = engine.write_tagging_config(n=3, k=1, agents=agents)
    output = engine("run", config, "--name", "run", "--set", 'data.test=["test.en", "test.fr"]').stdout
    for warning in ("en/A copies its input", "en/B writes empty lines", "en/C answers in the wrong language"):
        assert warning in output
    results = build_report(engine.workspace, "run")
    assert [score["bleu"] for score in results["scores"] if score["model"] == "B"] == [0, 0]
    assert results["corpus"]["pairs"] == 3 * 40
    assert results["training"]["student:en-fr"]["skipped"]["empty"] > 0


def test_an_agent_edited_before_a_resume_keeps_none_of_its_shards(engine):
    (engine.directory / "model").mkdir()
    (engine.directory / "model" / "weights").write_text("old")
    engine.set_fault("B wait 12")
    engine.start_run(
        engine.write_tagging_config(k=1, agents={"B": {"depends_on": ["model"]}}), "run", "compute.cores=1"
    )
    engine.wait_for_taggers()
    lifecycle.stop_run(engine.workspace, "run")
    old = engine.get_tasks("run")
    (engine.directory / "model" / "weights").write_text("new")
    engine.set_fault("B vary")
    engine.resume_until_done("run")
    assert all(
        any(line.endswith("again") for line in pair) == ("B>" in "".join(pair)) for pair in engine.read_corpus("run")
    )
    assert engine.get_tasks("run")["en/A"].key == old["en/A"].key
    assert not engine.workspace.get_artifact(old["en/B"].key).path.exists()

    engine.start_run(engine.directory / "config.toml", "same")
    assert all(task.reused for task in engine.get_status("same").tasks)
    (engine.directory / "model" / "weights").write_text("3rd")
    assert not launch.resume_run(engine.workspace, "run")
    engine.start_run(engine.directory / "config.toml", "edited")
    engine.wait_for_state("edited", "done")
    assert {task.id for task in engine.get_status("edited").tasks if task.reused} == {"agent:A", "en/A", "fr/A"}


def describe_agent(directory, *command):
    return describe_command("A", command, [], ["en", "fr"], directory, Workspace(directory / "workspace"))


def test_the_key_covers_what_the_arguments_name(tmp_path):
    (tmp_path / "directory").mkdir()
    paths = [tmp_path / name for name in ("run.sh", "en-fr.bin", "fr-en.bin", "rules", "directory/table")]
    for path in paths:
        path.write_text("#!/bin/sh\n")
        path.chmod(0o755)
    command = ("./run.sh", "{source}-{target}.bin", "--rules=rules", "directory", ".", "x" * 5000)
    for path in paths:
        before = describe_agent(tmp_path, *command)
        path.touch()
        (tmp_path / "unrelated").write_text(path.name)
        assert describe_agent(tmp_path, *command) == before
        path.write_text("#!/bin/SH\n")
        assert describe_agent(tmp_path, *command) != before


def test_a_copying_agent_is_never_the_best_though_its_round_trip_is_perfect(engine):
    (engine.directory / "test.en").write_text("english sentence 99\n")
    (engine.directory / "test.fr").write_text("phrase française 99\n", encoding="utf-8")
    data = {"languages": ["en", "fr"], "mono": ["mono.en", "mono.fr"], "test": ["test.en", "test.fr"]}
    swap = ["sed", "s/english sentence/phrase française/; t; s/phrase française.*/english sentence/"]
    agents = {"A": {"command": ["cat"]}, "B": {"command": swap}}
    engine("run", engine.write_tagging_config(k=1, data=data, agents=agents), "--name", "run")
    report = engine.run_json("report", "run")
    assert report["agent_checks"]["A"]["bleu"] >= report["agent_checks"]["B"]["bleu"]
    assert report["comparison"]["best_agent"] == "B"
