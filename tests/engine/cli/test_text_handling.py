"""Edge-case text on the command line, from the input files to the exports and reports."""

import gzip
from collections import Counter

import pytest

from engine.neural.model_config import ModelSpec
from engine.neural.search.translator import NeuralTranslator
from engine.text.pretokenizer import split_words
from engine.text.subwords import SubwordTokenizer, train_subwords
from tests.support.engine_runner import SAMPLE_DIRECTORY, build_tagged_corpus, read_file_lines, write_lines

EDGE_CASE_LINES = [
    "a\x85b\u2028c\u2029d\x0ce\rf",
    "one\ttab",
    "[sic] [/b] \x1b[31m <script>x</script> =1+1 100% a_b",
    "=1+1 @@ <unk> </s> ▁ 𓂀 é",
    "long " * 599 + "line",
]
RUN_NAME = "=1+1 [b]<script>%_"


def test_edge_case_lines_stay_aligned_and_are_escaped(engine):
    config = engine.write_tagging_config(translation={"shard_lines": 100})
    english = [*EDGE_CASE_LINES, *engine.english]
    unnormalized_text = "\ufeff" + "\r\n\r\n".join([*english[:9], "held out"]).replace("é", "e\u0301")
    (engine.directory / "1.part.gz").write_bytes(gzip.compress(unnormalized_text.encode()))
    write_lines(engine.directory / "2.part", english[9:])
    (engine.directory / "en.sgm").write_text('<seg id="1"> held out </seg>')
    (engine.directory / "fr.sgm").write_text('<seg id="1">mis de côté</seg>', encoding="utf-8")
    config.write_bytes(b"\xef\xbb\xbf" + config.read_bytes().replace(b"\n", b"\r\n"))
    overrides = ["--set", 'data.mono=["*.part*", "mono.fr"]', "--set", 'data.tests.news=["en.sgm", "fr.sgm"]']
    engine("run", config, "--name", RUN_NAME, "--until", "corpus", *overrides)

    assert engine.export_corpus(RUN_NAME) == build_tagged_corpus(english, engine.french, n=2, k=2)
    counts = engine.run_json("report", RUN_NAME)["inputs"]["mono/en"]
    assert (counts["lines"], counts["blank_lines"], counts["held_out_lines"]) == (len(english), 9, 1)
    pairs_output = engine("pairs", RUN_NAME, "--search", "[/b]").stdout
    assert "[sic] [/b] ␛[31m <script>x</script> =1+1 100% a_b" in pairs_output
    html, latex = (engine("report", RUN_NAME, "--format", name).stdout for name in ("html", "latex"))
    assert "<script>" not in html
    assert "&lt;script&gt;" in html
    assert r"\%\_" in latex

    translate_arguments = ("translate", RUN_NAME, "--from", "en", "--to", "fr", "--model", "A")
    output = engine(*translate_arguments, stdin="\n".join(["", " \t", *EDGE_CASE_LINES, "", "last"]).encode()).stdout
    assert output.split("\n") == ["", "", *(f"A>fr {line}" for line in EDGE_CASE_LINES), "", "A>fr last", ""]


def test_a_decoding_error_is_reported_before_any_task_starts(engine):
    config = engine.write_tagging_config()
    (engine.directory / "mono.fr").write_bytes("bonjour\nété\n".encode("latin-1"))
    message = engine("run", config, status=2).stderr
    assert "mono.fr, line 2: not utf-8 text" in message
    assert not engine.read_calls()
    assert engine.run_json("plan", config, "--set", "data.encoding=latin-1")["roots"] == {"en": 23, "fr": 2}


class IdentityDecoder:
    def __init__(self):
        self.max_source_length = 0

    def decode(self, sources, language, beam):
        self.max_source_length = max(map(len, sources))
        return sources


@pytest.mark.parametrize(
    "line",
    [
        " ".join(["The cat, NATO's dog (no. 7) sees it."] * 50),
        " ".join(["the man &apos;s dog , too ."] * 90),
        "威尔士的议员说，他有3个名字。" * 40,
        "x" * 2000,
    ],
    ids=["cased", "tokenised", "unspaced", "one word"],
)
def test_a_long_line_is_split_for_decoding_and_rejoined(line):
    counts = Counter(word for text in read_file_lines(SAMPLE_DIRECTORY / "mono.en")[:200] for word in split_words(text))
    subwords = SubwordTokenizer(train_subwords(counts, 500))
    decoder = IdentityDecoder()
    spec = ModelSpec(["en", "fr"], len(subwords), [], 1, 1, 8, 1, 8, max_length=40)
    assert NeuralTranslator(spec, subwords, decoder).translate([line, "Short."], "en", "fr", 1) == [line, "Short."]
    assert decoder.max_source_length <= 40
