"""An export never overwrites, mixes or half-writes, and its scripts fail in one line."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from engine.api.results.export import export_run
from engine.api.run_queries import load_run
from tests.support.engine_runner import read_file_lines, write_lines
from tests.support.subprocesses import ASCII_LOCALE, read_tree, run_engine, run_python

pytestmark = pytest.mark.xdist_group("trained")
EXPORTS = {
    ("corpus", "text"): "corpus.fr",
    ("corpus", "jsonl"): "corpus.jsonl",
    ("corpus", "fairseq"): "modules.zip",
    ("model", "ctranslate2"): "student-fr-en/translate.py",
    ("metrics", "csv"): "metrics.csv",
    ("metrics", "tensorboard"): "agent-Z/events.out.tfevents.1.host.macd",
    ("hypotheses", "text"): "valid.fr-en.ref",
}
"""For each export, a path at which an existing file conflicts."""


@pytest.mark.parametrize(("what", "format_name"), EXPORTS)
def test_a_conflicting_file_needs_force_and_an_identical_export_does_not(trained, tmp_path, what, format_name):
    output_directory, reference = tmp_path / "out", tmp_path / "reference"
    conflict = output_directory / EXPORTS[what, format_name]
    conflict.parent.mkdir(parents=True)
    conflict.write_text("mine")
    (output_directory / "notes.txt").write_text("notes")
    before = read_tree(output_directory)
    arguments = ("export", "trained", what, "--format", format_name, "--out", output_directory)
    (message,) = trained(*arguments, status=2).stderr.splitlines()
    assert str(conflict) in message and "--force" in message
    assert read_tree(output_directory) == before
    trained(*arguments, "--force")
    trained(*arguments)
    export_run(trained.workspace, "trained", what, format_name, reference)
    assert read_tree(output_directory) == read_tree(reference) | {"notes.txt": b"notes"}


@pytest.mark.parametrize(("what", "format_name"), EXPORTS)
def test_a_failed_write_is_one_line_and_leaves_nothing(trained, tmp_path, what, format_name):
    arguments = ("export", "trained", what, "--format", format_name, "--out", tmp_path / "new" / "out")
    (message,) = run_engine(trained, *arguments, max_file_bytes=100, status=1).stderr.splitlines()
    assert "File too large" in message
    assert read_tree(tmp_path) == {}


def test_force_never_replaces_an_input_or_a_directory_and_no_path_evades_the_check(engine):
    config = engine.write_tagging_config(n=1, k=1)
    (engine.directory / "mono.en").rename(engine.directory / "corpus.en")
    engine("run", config, "--name", "run", "--until", "corpus", "--set", 'data.mono=["corpus.en", "mono.fr"]')
    for directory in (".", "missing/.."):
        assert "input files" in engine("export", "run", "corpus", "--out", directory, "--force", status=2).stderr
    assert "not a directory" in engine("export", "run", "corpus", "--out", "corpus.en/x", "--force", status=2).stderr
    (engine.directory / "out" / "corpus.fr").mkdir(parents=True)
    assert "is a directory" in engine("export", "run", "corpus", "--out", "out", "--force", status=2).stderr
    assert read_file_lines(engine.directory / "corpus.en") == engine.english
    assert read_tree(engine.directory / "out") == {"corpus.fr": None}


def test_hypotheses_of_two_runs_never_mix(engine):
    write_lines(engine.directory / "test.en", ["one two three"])
    write_lines(engine.directory / "test.fr", ["un deux trois"])
    config, test_files = engine.write_tagging_config(k=1), '["test.en", "test.fr"]'
    overrides = {"first": ["n=2", f"data.test={test_files}"], "subset": ["n=1", f"data.test={test_files}"]}
    overrides["disjoint"] = ["n=1", f"data.tests.news={test_files}"]
    for name, settings in overrides.items():
        engine.start_run(config, name, *settings, until="agents")
        engine.wait_for_state(name, "done")
    output_directory = engine.directory / "out"
    engine("export", "first", "hypotheses", "--out", output_directory)
    user_files = {"test.en-fr.hyp.marian": b"x\n", "test.de-en.src": b"y\n"}
    for name, content in user_files.items():
        (output_directory / name).write_bytes(content)
    before = read_tree(output_directory)
    for name in ("first", "subset", "disjoint"):
        engine("export", name, "hypotheses", "--out", output_directory, status=0 if name == "first" else 2)
        assert read_tree(output_directory) == before
    engine("export", "disjoint", "hypotheses", "--out", output_directory, "--force")
    engine("export", "disjoint", "hypotheses", "--out", "reference")
    assert read_tree(output_directory) == read_tree(engine.directory / "reference") | user_files


SIGNAL_AT_RENAME = """
import os, pathlib, signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it in a background job
rename, call_count = pathlib.Path.rename, 0

def rename_and_signal(path, target):
    global call_count
    call_count += 1
    if call_count == {call_number}:
        os.kill(os.getpid(), {signal_number})
    return rename(path, target)

pathlib.Path.rename = rename_and_signal
from engine.cli import main
main()
"""


@pytest.mark.parametrize(
    ("signal_number", "call_number"), [(signal.SIGINT, 2), (signal.SIGTERM, 4), (signal.SIGKILL, 1)]
)
def test_an_interrupted_forced_export_keeps_the_old_files(trained, tmp_path, signal_number, call_number):
    old_files = {"corpus.en": b"old", "corpus.fr": b"ancien"}
    for name, content in old_files.items():
        (tmp_path / name).write_bytes(content)
    arguments = ("export", "trained", "corpus", "--out", tmp_path, "-w", trained.workspace.path)
    code = SIGNAL_AT_RENAME.format(signal_number=int(signal_number), call_number=call_number)
    result = run_python("-c", code, *arguments, "--force", cwd=trained.directory)
    assert result.returncode == (-signal.SIGKILL if signal_number == signal.SIGKILL else 130)
    if signal_number == signal.SIGKILL:
        trained(*arguments, status=2)  # removes the abandoned staging directory
    assert read_tree(tmp_path) == old_files


@pytest.mark.parametrize(
    ("role", "pattern", "exports"),
    [
        ("test/en", "text.txt", ["hypotheses"]),
        ("valid/fr", "text.txt", ["hypotheses"]),
        ("score:student", "test.en-fr.txt", ["hypotheses"]),
        ("mono/fr", "offsets.bin", ["corpus", "corpus --format jsonl", "corpus --format fairseq"]),
        ("mono/en", "text.txt", ["corpus --format fairseq"]),
        ("fr/B/A", "000009.shard", ["corpus", "corpus --format jsonl"]),
        ("student:fr-en", "ct2-*/model.bin", ["model"]),
    ],
)
def test_a_truncated_stored_file_is_an_error_and_nothing_is_written(trained, engine, role, pattern, exports):
    shutil.copytree(trained.workspace.path, engine.workspace.path)
    run = load_run(engine.workspace, "trained")
    keys = {role: text["key"] for role, text in run.texts.items()} | {
        link.label: link.task.key for link in run.run_tasks
    }
    (path,) = engine.workspace.get_artifact(keys[role]).path.glob(pattern)
    os.truncate(path, 808)  # in offsets.bin, exactly the first shard's 100 lines
    for arguments in exports:
        (message,) = engine("export", "trained", *arguments.split(), "--out", "out", status=1).stderr.splitlines()
        assert str(path) in message and "engine resume" in message
        assert not (engine.directory / "out").exists()


@pytest.fixture(scope="module")
def scripts(trained, tmp_path_factory):
    directory = tmp_path_factory.mktemp("scripts")
    export_run(trained.workspace, "trained", "model", None, directory)
    export_run(trained.workspace, "trained", "corpus", "fairseq", directory)
    return {"translate": directory / "student-en-fr" / "translate.py", "pieces": directory / "pieces.py"}


def test_exported_scripts_take_long_lines_and_any_text_in_an_ascii_locale(trained, scripts, tmp_path):
    text = "\ufeffThe cafe\u0301 sleeps.\r\n\n" + "the dog sees the cat , " * 200 + "\na\rb \u2028 猫\nlast"
    options = {"cwd": tmp_path, "variables": ASCII_LOCALE}
    expected = trained("translate", "trained", "--from=en", "--to=fr", "--beam=1", stdin=text.encode()).stdout
    assert run_python(scripts["translate"], 1, stdin=text.encode(), **options).stdout == expected
    line = "Été à 北京, " * 300 + "fin.\n"
    tokens = run_python(scripts["pieces"], "encode", stdin=line.encode(), **options).stdout
    assert run_python(scripts["pieces"], "decode", stdin=tokens.encode(), **options).stdout == line


@pytest.mark.parametrize(("script", "arguments"), [("translate", []), ("pieces", ["encode"])])
def test_exported_scripts_have_help_and_fail_in_one_line(scripts, tmp_path, script, arguments):
    path = scripts[script]
    assert "usage:" in run_python("-S", path, "--help", cwd=tmp_path).stdout
    damaged_directory = shutil.copytree(path.parent, tmp_path / "damaged")
    (damaged_directory / "subwords.model").unlink()
    with Path("/dev/full").open("wb") as full_disk:
        failures = {
            "700": run_python(path, "700", cwd=tmp_path),
            "wide": run_python(path, "wide", cwd=tmp_path),
            "input is closed": run_python(path, *arguments, cwd=tmp_path, closed=[0]),
            "line 2: not UTF-8": run_python(path, *arguments, cwd=tmp_path, stdin=b"a\n\xe9\n"),
            "No space": run_python(path, *arguments, cwd=tmp_path, stdin=b"a\n", stdout=full_disk),
            "No module named": run_python("-S", path, *arguments, cwd=tmp_path),
            "subwords.model": run_python(damaged_directory / path.name, *arguments, cwd=tmp_path),
        }
    for cause, result in failures.items():
        (message,) = result.stderr.splitlines()
        assert result.returncode and cause in message
