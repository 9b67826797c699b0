"""Whole runs of the other methods, kinds and presets."""

import shutil

import pytest
from safetensors.numpy import load_file

from engine.api.runs.experiments import Experiment
from engine.api.runs.sweep import expand_grid
from engine.errors import UserError
from tests.support.engine_runner import TINY_MODEL, read_file_lines, wait_until

ONE_CORE = {"translation": {}, "compute": {"cores": 1, "device": "cpu"}}
SHORT_STUDENT = ("--set", "student.steps=10")


@pytest.fixture
def engine_with_trained_run(engine, trained):
    """A copy of the finished run's directory, which the test may change."""
    shutil.copytree(trained.directory, engine.directory, dirs_exist_ok=True)
    return engine


def list_redone_tasks(engine, name):
    return {task.id for task in engine.get_status(name).tasks if not task.reused}


@pytest.mark.xdist_group("trained")
def test_ensemble_distillation_reuses_the_agents(engine_with_trained_run):
    engine = engine_with_trained_run
    engine("run", "config.toml", "--name", "distilled", "--set", "method=ensemble-distillation", *SHORT_STUDENT)
    assert {"en/ensemble", "fr/ensemble"} <= list_redone_tasks(engine, "distilled")
    assert list_redone_tasks(engine, "distilled").isdisjoint({"agent:A", "agent:B", "ensemble"})
    comparison = engine.run_json("compare", "trained", "distilled")
    assert comparison["settings"]["method"] == ["macd", "ensemble-distillation"]
    assert [run["corpus"]["pairs"] for run in comparison["runs"]] == [8000, 2000]


@pytest.mark.xdist_group("trained")
def test_a_second_round_continues_from_the_finished_students(engine_with_trained_run):
    engine = engine_with_trained_run
    engine("run", "config.toml", "--name", "twice", "--set", "student.second_round=0.2")
    assert list_redone_tasks(engine, "twice") == {"student:en-fr", "student:fr-en", "score:student", "significance"}
    before, after = (engine.run_json("report", name) for name in ("trained", "twice"))
    assert after["training"]["student:en-fr"]["started_from"] == "its draft"
    assert after["training"]["draft:en-fr"] == before["training"]["student:en-fr"]
    assert after["scores"][-1]["chrf"] > before["scores"][-1]["chrf"] - 3
    assert "second round" in " ".join(after["departures"])
    text = (engine.directory / "test.en").read_bytes()
    first_round, only_round = (
        engine("translate", name, "--from", "en", "--to", "fr", "--model", model, stdin=text).stdout
        for name, model in (("twice", "draft"), ("trained", "student"))
    )
    assert first_round == only_round


@pytest.mark.xdist_group("trained")
def test_models_continue_in_another_run_and_outlive_the_first(engine_with_trained_run):
    engine = engine_with_trained_run
    agents = {
        "A": {"init": "run:trained/A", "steps": 10, "warmup_steps": 5, "learning_rate": 1e-5},
        "B": {"kind": "trained", "run": "trained"},
    }
    student = {"init": "run:trained/student", "steps": 10, "warmup_steps": 5, "learning_rate": 1e-5}
    config = engine.write_neural_config(agent={}, agents=agents, student=student, k=1)
    engine("run", config, "--name", "further")
    before, after = (
        {(score["model"], score["direction"]): score["chrf"] for score in engine.run_json("report", name)["scores"]}
        for name in ("trained", "further")
    )
    for direction in ("en-fr", "fr-en"):
        assert after["B", direction] == before["student", direction]
        assert after["A", direction] == pytest.approx(before["A", direction], abs=2)
        assert after["student", direction] == pytest.approx(before["student", direction], abs=2)
    refused = engine("run", config, "--set", "agents.A.init=run:trained/student", status=2)
    assert 'Use kind = "trained"' in refused.stderr
    engine("delete", "trained")
    assert "already done" in engine("resume", "further").stdout


@pytest.mark.parametrize(("preset", "kind"), [("paper-iwslt", "nmt"), ("paper-wmt", "xlm")])
def test_the_paper_presets_train_for_a_few_steps(engine, preset, kind):
    short_training = TINY_MODEL | {"steps": 40, "warmup_steps": 20, "batch_size": 8, "learning_rate": 1e-2}
    agent = short_training | {"kind": kind} | ({"pretraining_steps": 20} if kind == "xlm" else {"embedding_epochs": 1})
    data = {"languages": ["fr", "en"], "mono": ["mono.fr", "mono.en"]}
    config = engine.write_neural_config(
        preset=preset, n=1, k=1, data=data, agent=agent, student=short_training, **ONE_CORE
    )
    engine("run", config, "--name", "paper")
    report = engine.run_json("report", "paper")
    assert report["departures"] == []
    assert report["lexicons"] == {}
    assert report["agent_checks"]["A"]["measure"] == "round-trip"
    engine("export", "paper", "metrics", "--out", "out")
    metrics = {row.split(",")[1] for row in read_file_lines(engine.directory / "out" / "metrics.csv")}
    assert {"loss/denoising", "loss/back-translation", "loss/translation", "round-trip/en-fr"} <= metrics
    assert ("loss/masked-lm" in metrics) == (kind == "xlm")


def test_an_xlm_agent_resumes_exactly_in_either_phase(engine):
    agent = TINY_MODEL | {"kind": "xlm", "pretraining_steps": 300, "steps": 150, "pretraining_batch_size": 8}
    config = engine.write_neural_config(
        n=1, k=1, agent=agent | {"batch_size": 8, "lexicon": False, "embedding_epochs": 0}, **ONE_CORE
    )
    weights = []
    for name, stops in (("uninterrupted", ()), ("resumed", (1, 301))):
        engine("run", config, "--name", name, "--until", "agents", "--detach")
        for step in stops:
            wait_until(lambda name=name, step=step: engine.get_tasks(name)["agent:A"].done >= step)
            engine("stop", name)
            engine("resume", name, "--detach")
        task = wait_until(
            lambda name=name: (task := engine.get_tasks(name)["agent:A"]).state in ("done", "failed") and task
        )
        weights.append((engine.workspace.get_artifact(task.key).path / "weights.safetensors").read_bytes())
        engine("stop", name)
        engine("delete", name)
    assert task.resumed_from
    assert weights[0] == weights[1]


def test_a_sweep_skips_impossible_cells(engine):
    output = engine(
        "sweep", engine.write_tagging_config(), "--grid", "n=1,2", "--grid", "k=1,2", "--until", "corpus"
    ).stdout
    assert "skipped n=1 k=2: k (2) must be at most n (1)" in output
    assert {run["name"] for run in engine.run_json("list")} == {"config-n1-k1", "config-n2-k1", "config-n2-k2"}
    assert engine.export_corpus("config-n2-k2") == engine.build_expected_corpus()
    assert len(engine.read_calls()) == 4 * (4 + 3)  # each node once


def test_a_sweep_over_seeds_gives_mean_and_spread(engine):
    data = {"languages": ["en", "fr"], "mono": ["mono.en", "mono.fr"], "test": ["test.en", "test.fr"]}
    (engine.directory / "test.en").write_text("one two three four\n")
    (engine.directory / "test.fr").write_text("one two three four five\n")
    output = engine(
        "sweep", engine.write_tagging_config(n=1, k=1, data=data), "--grid", "seed=1,2", "--until", "agents"
    )
    assert "± 0.00" in output.stdout
    comparison = engine.run_json("compare", "config-seed1", "config-seed2")
    assert comparison["settings"] == {"seed": [1, 2]}
    assert [row["mean"] for row in comparison["over_seeds"]] == [s["bleu"] for s in comparison["runs"][0]["scores"]]


def test_grids_take_any_value_and_refuse_invalid_ones():
    demo = Experiment.load_demo()
    assert [cell.experiment.config.method for cell in expand_grid(demo, ["method=macd,mad"])] == ["macd", "mad"]
    ramps = expand_grid(demo, ["agent.back_translation_ramp=[0, 0.5],[0.2, 1]"])
    assert [cell.experiment.config.agents["A"].back_translation_ramp for cell in ramps] == [(0, 0.5), (0.2, 1)]
    for grids, message in ((["sede=1,2"], "did you mean seed"), (["k=3,4"], "no cell"), (["k"], "key=value")):
        with pytest.raises(UserError, match=message):
            expand_grid(demo, grids)


def test_two_processes_train_the_model_that_one_does(engine):
    short_training = TINY_MODEL | {"steps": 12, "warmup_steps": 2, "batch_size": 8, "round_steps": 4, "dropout": 0.0}
    agent = short_training | {"kind": "xlm", "pretraining_steps": 4, "lexicon": False, "embedding_epochs": 0}
    config = engine.write_neural_config(n=1, k=1, agent=agent | {"learning_rate": 1e-3}, **ONE_CORE)
    weights = []
    for world_size in (1, 2):
        engine.start_run(
            config, "r", f"compute.processes_per_model={world_size}", "compute.precision=float32", until="agents"
        )
        # The agent may fail its check after so few steps, which this test ignores.
        wait_until(lambda: engine.get_status("r").state in ("done", "failed"), poll_interval=0.2)
        weights.append(
            load_file(engine.workspace.get_artifact(engine.get_tasks("r")["agent:A"].key).path / "weights.safetensors")
        )
        engine("delete", "r")
    # Another summation order changes the rounding, by far less than one step changes a weight.
    assert 0 < abs(weights[0]["embeddings"] - weights[1]["embeddings"]).mean() < 1e-5
    engine.wait_for_processes_to_exit()
