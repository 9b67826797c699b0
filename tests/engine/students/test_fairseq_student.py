"""The fairseq student, and the exports for fairseq and CTranslate2."""

import sys

import pytest

from engine.agents.fairseq.conversion import import_direction
from engine.agents.fairseq.spec import FairseqAgent
from engine.api.results.curves import load_curves
from engine.api.runs.experiments import Experiment
from engine.errors import UserError
from engine.formats.fairseq.converted_model import load_direction
from tests.support.engine_runner import TINY_MODEL, EngineRunner, read_file_lines, wait_until, write_lines
from tests.support.fairseq_commands import generate_translations, needs_fairseq, run_standalone, train_tiny_model

STUDENT = TINY_MODEL | {"kind": "fairseq", "steps": 100, "warmup_steps": 10, "batch_size": 16, "dropout": 0.1}
STUDENT |= {"learning_rate": 1e-2}


def write_config_arguments(runner):
    runner.english += ["a\u2028b <unk> </s> @@ \u00a0x\ty", "long " * 200]
    config = runner.write_tagging_config(n=1, k=1, student=STUDENT, compute={"device": "cpu", "cores": 1})
    write_lines(runner.directory / "valid.en", ["english sentence 30", "english sentence 31"])
    write_lines(runner.directory / "valid.fr", ["A>fr english sentence 30", "A>fr english sentence 31"])
    return config, "--set", 'data.valid=["valid.en", "valid.fr"]'


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    with EngineRunner(tmp_path_factory.mktemp("fairseq-student")) as runner:
        runner("run", *write_config_arguments(runner), "--name", "run")
        yield runner


@needs_fairseq
def test_the_student_learns_and_reports_curves(finished_run):
    curves = {
        curve.name: curve for curve in load_curves(finished_run.workspace, "run") if curve.task == "student:en-fr"
    }
    assert curves["loss/translation"].values[-1] < curves["loss/translation"].values[0] / 3
    assert list(curves["bleu/en-fr"].steps) == list(range(5, 101, 5))
    output = finished_run("translate", "run", "--from", "en", "--to", "fr", stdin=b"english sentence 7\n").stdout
    assert output.startswith("A>fr english sentence")


@needs_fairseq
def test_a_stopped_student_resumes_to_the_same_weights(finished_run, engine):
    engine("run", *write_config_arguments(engine), "--name", "run", "--detach")

    def list_started_students():
        return [task for task in engine.get_tasks("run").values() if task.kind == "student" and task.done]

    (task, *_) = wait_until(list_started_students)
    engine("stop", "run")
    engine.wait_for_state("run", "stopped")
    stopped_at = engine.get_tasks("run")[task.id].done
    engine("resume", "run")
    assert stopped_at == 100 or engine.get_tasks("run")[task.id].resumed_from == stopped_at

    def read_weights(runner):
        return {path.parent.name: path.read_bytes() for path in runner.workspace.path.glob("artifacts/*/*.safetensors")}

    assert sorted(read_weights(engine).values()) == sorted(read_weights(finished_run).values()) != []


@needs_fairseq
def test_fairseq_trains_on_the_exported_corpus_and_its_model_imports_as_an_agent(finished_run, engine):
    data = engine.directory / "data"
    finished_run("export", "run", "corpus", "--format", "fairseq", "--out", data)
    assert (data / "skipped.json").read_text() == '{"too long": 1}'
    special_text = finished_run.english[-2] + "\n"
    tokens = run_standalone(data / "pieces.py", "encode", text=special_text)
    assert set(tokens.split()) <= {line.split(" ")[0] for line in read_file_lines(data / "dict.en.txt")}
    assert run_standalone(data / "pieces.py", "decode", text=tokens) == special_text

    checkpoint = train_tiny_model(data, engine.directory / "model", "en", "fr", 60, "--share-all-embeddings")
    outputs = generate_translations(data, checkpoint, "en", "fr", "--gen-subset", "valid")
    expected = run_standalone(data / "pieces.py", "decode", text=outputs[0])
    assert expected.startswith("A>fr english sentence")

    settings = FairseqAgent(
        checkpoints=[str(checkpoint)] * 2, dictionaries=["dict.en.txt", "dict.fr.txt"], subwords="subwords.model"
    )
    import_direction(settings, data, ["en", "fr"], 0, engine.directory / "agent")
    (output,) = load_direction(engine.directory / "agent", "cpu", 1).translate(
        finished_run.english[:1], "en", "fr", beam=1
    )
    assert output.startswith("A>fr english sentence")


@pytest.mark.parametrize("model", ["student", "B"])
def test_an_exported_model_translates_without_this_package(trained, tmp_path, model):
    trained("export", "trained", "model", "--model", model, "--out", tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"{model}-en-fr", f"{model}-fr-en"]
    text = "\n".join([*read_file_lines(trained.directory / "valid.fr")[:5], "", ""])
    expected = trained(
        "translate", "trained", "--from", "fr", "--to", "en", "--model", model, "--beam", 1, stdin=text.encode()
    )
    assert run_standalone(tmp_path / f"{model}-fr-en" / "translate.py", 1, text=text) == expected.stdout


@needs_fairseq
def test_setup_skips_an_installed_package_and_refuses_an_unknown_one(engine):
    assert "already installed" in engine("setup", "fairseq").stdout
    assert "choose from fairseq" in engine("setup", "moses", status=2).stderr


def test_without_fairseq_the_student_says_what_to_run(engine, monkeypatch):
    monkeypatch.setitem(sys.modules, "fairseq", None)
    with pytest.raises(UserError, match="engine setup fairseq"):
        Experiment.from_file(engine.write_tagging_config(student=STUDENT)).check_requirements()
