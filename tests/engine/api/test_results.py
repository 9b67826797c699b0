"""The report, translations, pairs, metrics and lexicon of a finished run of neural models."""

import csv
import json
import struct
from itertools import product

import pytest
from tensorboardX.proto.event_pb2 import Event

from tests.support.engine_runner import read_file_lines

pytestmark = pytest.mark.xdist_group("trained")


def test_the_report_scores_every_model_and_the_gain(trained):
    report = trained.run_json("report", "trained")
    bleu = {(score["model"], score["direction"]): score["bleu"] for score in report["scores"]}
    assert set(bleu) == set(product(["A", "B", "ensemble", "student"], ["en-fr", "fr-en"]))
    assert all("tok:13a" in score["signature"] for score in report["scores"])
    valid_bleu = {name: sum(row["bleu"] for row in report["valid_scores"] if row["model"] == name) for name in "AB"}
    best_agent = report["comparison"]["best_agent"]
    assert best_agent == max(valid_bleu, key=valid_bleu.get)
    for gain in report["comparison"]["gains"]:
        if gain["set"] == "test":
            assert gain["gain"] == pytest.approx(
                bleu["student", gain["direction"]] - bleu[best_agent, gain["direction"]]
            )
    assert report["corpus"]["pairs"] == 8000
    assert report["corpus"]["duplicates"] == 8000 - len(trained.export_corpus("trained"))


@pytest.mark.parametrize("format_name", [None, "markdown", "latex", "html"])
def test_every_format_labels_synthetic_scores(trained, format_name):
    options = ["--format", format_name] if format_name else []
    text = trained("report", "trained", *options).stdout
    assert "Test scores (synthetic data)" in text
    assert ("<polyline" in text) == (format_name == "html")


@pytest.mark.parametrize("model", ["student", "A", "ensemble"])
def test_translate_reproduces_the_scored_hypotheses(trained, tmp_path, model):
    trained("export", "trained", "hypotheses", "--out", tmp_path)
    sources = tmp_path / "test.fr-en.src"
    scored_hypotheses = tmp_path / f"test.fr-en.hyp.{model}"
    output = trained("translate", "trained", "--from", "fr", "--to", "en", "--model", model, stdin=sources.read_bytes())
    assert output.stdout == scored_hypotheses.read_text()
    assert read_file_lines(tmp_path / "test.fr-en.ref") == read_file_lines(trained.directory / "test.en")


def test_translate_is_line_for_line(trained):
    text = "The cat sleeps.\n\n  \n" + "the dog sees the cat , " * 100 + "\n猫 \u2028 </s>\nThe cat sleeps."
    lines = trained("translate", "trained", "--from", "en", "--to", "fr", stdin=text.encode()).stdout.split("\n")
    first, blank, spaces, long, _, last, end = lines
    assert first and long and (blank, spaces, last, end) == ("", "", first, "")
    assert "choose from A, B" in trained("translate", "trained", "--from=en", "--to=fr", "--model=Z", status=2).stderr
    assert "between en and fr" in trained("translate", "trained", "--from=en", "--to=de", status=2).stderr


def test_pairs_and_jsonl_contain_the_same_chains(trained, tmp_path):
    trained("export", "trained", "corpus", "--format", "jsonl", "--out", tmp_path)
    records = {
        (record["node"], record["line"]): record
        for record in map(json.loads, read_file_lines(tmp_path / "corpus.jsonl"))
    }
    assert len(records) == 8000
    pairs = trained.run_json("pairs", "trained", "--node", "en/A/B", "--limit", "3")
    assert len(pairs) == 3
    for pair in pairs:
        assert [link["text"] for link in pair["chain"]] == records["en/A/B", pair["line"]]["chain"]
        assert pair["chain"][0]["text"] in read_file_lines(trained.directory / "mono.en")


def read_events(path):
    data = path.read_bytes()
    while data:
        (size,) = struct.unpack_from("<Q", data)
        yield Event.FromString(data[12 : 12 + size])
        data = data[16 + size :]


def test_tensorboard_export_contains_each_csv_point_once(trained, tmp_path):
    for format_name in ("csv", "tensorboard", "tensorboard"):
        trained("export", "trained", "metrics", "--format", format_name, "--out", tmp_path)
    rows = [row for row in csv.DictReader(read_file_lines(tmp_path / "metrics.csv")) if row["task"] == "agent:A"]
    (event_file,) = (tmp_path / "agent-A").iterdir()
    assert event_file.name.startswith("events.out.tfevents.")
    points = [(value.tag, event.step) for event in read_events(event_file) for value in event.summary.value]
    assert sorted(points) == sorted((row["metric"], int(row["step"])) for row in rows)
    assert {"loss/back-translation", "bleu/en-fr"} <= {tag for tag, _ in points}


def test_the_lexicon_can_be_read(trained):
    lexicon = trained.run_json("lexicon", "trained", "--from", "en", "--to", "fr", "--search", "the")
    assert 0 <= lexicon["confidence"] <= 1
    assert dict(lexicon["entries"])["the"][0][0] in ("le", "la", "les", "l")
