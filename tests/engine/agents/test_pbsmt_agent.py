"""The phrase-based agent, run through the `engine` command."""

import pytest

from engine.agents.lexicons import describe_convergence, load_lexicons
from engine.analysis.scores import compute_bleu
from engine.statistical.phrase_system import MonolingualModels, PhraseSystem, load_tables
from engine.statistical.truecasing import remove_case_marks, train_truecaser
from engine.store.artifacts import Artifact
from engine.text.pretokenizer import join_words, split_words
from tests.support.engine_runner import SAMPLE_DIRECTORY, EngineRunner, read_file_lines, wait_until, write_lines

ROUNDS = 12  # Enough for a stop request after the first step to arrive well before the last.


def write_pbsmt_config(runner):
    for language in ("en", "fr"):
        write_lines(
            runner.directory / f"mono.{language}", read_file_lines(SAMPLE_DIRECTORY / f"mono.{language}")[:2000]
        )
    (runner.directory / "words.tsv").write_text("Zebra\tzèbre\ndog\tchien\nice cream\tglace\n", encoding="utf-8")
    data = {
        "languages": ["en", "fr"],
        "mono": ["mono.en", "mono.fr"],
        "valid": [str(SAMPLE_DIRECTORY / "valid.en"), str(SAMPLE_DIRECTORY / "valid.fr")],
        "dictionary": "words.tsv",
    }
    agent = {"kind": "pbsmt", "rounds": ROUNDS, "sample_lines": 1500}
    return runner.write_config({"preset": "demo", "n": 1, "k": 1, "data": data, "agent": agent})


def find_artifact(runner, task_kind):
    (directory,) = (
        path.parent
        for path in runner.workspace.path.rglob("manifest.json")
        if path.parent.name.startswith(f"{task_kind}-")
    )
    return Artifact(directory)


@pytest.fixture(scope="module")
def completed_run(tmp_path_factory):
    with EngineRunner(tmp_path_factory.mktemp("pbsmt")) as runner:
        runner("run", write_pbsmt_config(runner), "--name", "uninterrupted", "--until", "agents")
        yield runner


def test_learns_to_translate_and_uses_the_dictionary(completed_run):
    lines = [*read_file_lines(SAMPLE_DIRECTORY / "test.en"), "", "zebra"]
    arguments = "translate", "uninterrupted", "--from", "en", "--to", "fr", "--model", "A"
    *outputs, blank, zebra, _ = completed_run(*arguments, stdin="\n".join(lines).encode()).stdout.split("\n")
    assert compute_bleu(outputs, read_file_lines(SAMPLE_DIRECTORY / "test.fr"), "13a") > 60
    assert (blank, zebra.lower()) == ("", "zèbre")


def test_translations_do_not_depend_on_the_thread_count(completed_run):
    directory, lines = find_artifact(completed_run, "agent").path, read_file_lines(SAMPLE_DIRECTORY / "mono.en")[:1000]
    single_threaded, multithreaded = (
        PhraseSystem(MonolingualModels.load(directory), load_tables(directory), threads) for threads in (1, 3)
    )
    assert multithreaded.translate(lines, "en", "fr", beam=1) == single_threaded.translate(lines, "en", "fr", beam=1)


def test_the_lexicon_reports_its_dictionary_and_keeps_its_order(completed_run):
    lexicon = find_artifact(completed_run, "lexicon")
    result = lexicon.read_result()
    assert result["dictionary"]["entries"] == 2
    assert all(0 < fraction < 0.05 for fraction in result["dictionary"]["coverage"])
    assert describe_convergence(result["confidence"]).startswith("The lexicon converged")
    words = list(load_lexicons(lexicon)[0])
    assert words.index("the") < words.index("dog") < words.index("zebra")


def test_truecaser_restores_the_case_of_the_corpus():
    lines = ["I don't know. We can't go.", "So Tom and I wear a T-shirt.", "We know, so we go."]
    truecaser = train_truecaser(map(split_words, lines))
    words = remove_case_marks(split_words("so i don't know tom. we go, so we wear."))
    assert (
        join_words(list(truecaser.restore_case(words, [""] * len(words)))) == "So I don't know Tom. We go, so we wear."
    )


def test_resumes_to_the_same_bytes(completed_run, engine):
    engine("run", write_pbsmt_config(engine), "--name", "interrupted", "--until", "agents", "--detach")
    wait_until(lambda: engine.get_tasks("interrupted")["agent:A"].done >= 1)
    engine("stop", "interrupted")
    engine.wait_for_state("interrupted", "stopped")
    engine("resume", "interrupted")
    assert "resumed from step" in engine("logs", "interrupted").stdout
    assert find_artifact(engine, "agent").read_hash() == find_artifact(completed_run, "agent").read_hash()


def test_a_trained_agent_that_copies_stops_the_run_before_cross_translation(engine):
    config, english = write_pbsmt_config(engine), read_file_lines(SAMPLE_DIRECTORY / "mono.en")
    write_lines(engine.directory / "mono.fr", english[2000:4000])
    data = "data={languages = ['en', 'fr'], mono = ['mono.en', 'mono.fr']}"
    stderr = engine("run", config, "--name", "same", "--set", data, "--set", "agent.rounds=0", status=1).stderr
    assert "agent A copies its input" in stderr
    assert not list(engine.workspace.path.rglob("*.shard"))
