"""Each variant of an input file gives the lines of the canonical file, or an error that names the cause."""

import csv
import io
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xopen import xopen

from engine.api.results.translate import score_files
from engine.errors import UserError
from engine.text.reading import MAX_LINE_CHARACTERS, clean_line, read_dictionary, read_lines, read_parallel, read_stream

LINES = ["Où est l'été ?", "a\x85b\u2028c\u2029d\x0ce\rf\x1cg", "[sic] <script> &amp; =1+1 @@ ▁", "Ünï\u202f!"]
CANONICAL_TEXT = "".join(f"{line}\n" for line in LINES)
VARIANTS = {
    "byte-order mark": "\ufeff" + CANONICAL_TEXT,
    "concatenated": CANONICAL_TEXT.replace("\n", "\n\ufeff"),
    "CRLF": CANONICAL_TEXT.replace("\n", "\r\n"),
    "CRLF converted twice": CANONICAL_TEXT.replace("\n", "\r\r\n"),
    "no final newline": CANONICAL_TEXT[:-1],
    "decomposed": unicodedata.normalize("NFD", CANONICAL_TEXT),
    "padded": " " + CANONICAL_TEXT[:-1].replace("\n", " \t\n\xa0"),
}


@pytest.fixture
def write_file(tmp_path):
    def write_file(content, name="text.txt"):
        with xopen(tmp_path / name, "wb", threads=0) as file:
            file.write(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_file


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_reads_as_the_canonical_file(write_file, variant):
    assert list(read_lines(write_file(VARIANTS[variant]))) == LINES


@pytest.mark.parametrize("suffix", [".gz", ".xz", ".bz2", ".zst"])
def test_compressed_file_is_read_unless_truncated(write_file, suffix):
    path = write_file(CANONICAL_TEXT * 50, f"text{suffix}")
    assert list(read_lines(path)) == LINES * 50
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(UserError, match=f"cannot read .*text{suffix}"):
        list(read_lines(path))
    assert list(read_lines(write_file("<seg>a</seg>", f"set.SGM{suffix}"))) == ["a"]


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.text(st.sampled_from(" \ufeff\x85\u2000e\u0301") | st.characters(codec="utf-8")), max_size=4))
def test_cleaned_lines_pass_through_a_stream_unchanged(texts):
    lines = [clean_line(text.replace("\0", "")) for text in texts]
    assert list(read_stream(io.BytesIO("".join(f"{line}\n" for line in lines).encode()), "stream")) == lines


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("one\ntwo\ncafé\n".encode("latin-1"), 'line 3: not utf-8 text.*data.encoding = "latin-1"'),
        ("one\ntwo\n".encode("utf-16"), 'line 1: not utf-8 text.*"utf-16"'),
        ("one\ntwo\n".encode("utf-16-le"), "line 1: not utf-8 text"),
        (b"PK\x03\x04\x00\x00", "line 1: not utf-8 text: it has NUL bytes"),
        (b"one\n\xed\xa0\x80\n", "line 2: not utf-8 text"),
        (b"one\rtwo\r", "line 1: .*carriage returns.*LF"),
        (b"one\r" * 30 + b"\n", "line 1: .*carriage returns"),
        (b"title\n" + b"one\r" * 30, "line 2: .*carriage returns"),
        (b"one\n" + b"x" * (MAX_LINE_CHARACTERS + 1), "line 2: over 1,000,000 characters"),
    ],
    ids=range(9),
)
def test_error_names_the_file_the_line_and_the_fix(write_file, content, message):
    with pytest.raises(UserError, match=f"text.txt, {message}"):
        list(read_lines(write_file(content)))


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "utf-16"])
def test_explicit_encoding_is_applied_and_rejects_utf8_files(write_file, encoding):
    assert list(read_lines(write_file("café\r\nß\n".encode(encoding)), encoding)) == ["café", "ß"]
    with pytest.raises(UserError, match=r"is UTF-8, but data\.encoding"):
        list(read_lines(write_file("café\n"), encoding))


def test_markup_is_removed_and_empty_segments_are_preserved(write_file):
    document = """<refset><DOC docid="a&b"><title>Not a sentence</title>
        <seg id="1"> R&reg &amp;lt; &#233;&quot; 1 < 2 </seg><!-- <seg>old</seg> -->
        <SEG id=2>two\r\nlines</SEG><seg id="3"/><seg id="4"></seg><seg><![CDATA[a &amp; b]]></seg></DOC></refset>"""
    assert list(read_lines(write_file(document, "set.sgm"))) == [
        'R&reg &lt; é" 1 < 2',
        "two lines",
        "",
        "",
        "a &amp; b",
    ]


@pytest.mark.parametrize(
    ("document", "message"),
    [("<seg>a\n<seg>b</seg>", "line 1: .*no </seg>"), ("<seg>a</seg>\n<seg>b", "line 2: "), ("plain\n", "no <seg>")],
)
def test_malformed_segments_are_rejected(write_file, document, message):
    with pytest.raises(UserError, match=message):
        list(read_lines(write_file(document, "set.xml")))


def test_wmt_xml_section_is_selected_by_language(write_file):
    path = write_file(
        """<dataset><doc id="1"><src lang="de"><p><seg id="1">Hund</seg></p></src>
        <hyp system="x" lang="en"><seg>cat</seg></hyp>
        <ref lang="en" translator="A"><seg>dog</seg></ref><ref lang="en" translator="B"><seg>hound</seg></ref></doc>
        <doc id="2" testsuite="s"><src lang="de"><seg>Probe</seg></src></doc>
        <doc id="3"><src lang="de"><seg>Haus</seg></src><ref lang="en"><seg>house</seg></ref></doc></dataset>""",
        "wmttest.xml",
    )
    assert read_parallel([path, path], languages=["en", "de"]) == [["dog", "house"], ["Hund", "Haus"]]
    assert list(read_lines(path)) == ["dog", "house"]
    with pytest.raises(UserError, match="no <seg> sentences in fr"):
        list(read_lines(path, language="fr"))


def test_file_name_determines_whether_talk_metadata_is_removed(write_file):
    lines = ["<url>http://a</url>", "<talkid>1</talkid>", "<keywords>a</keywords>", "<title>A talk</title>", "Hello."]
    assert list(read_lines(write_file("\n".join(lines), "train.tags.de-en.en.gz"))) == ["A talk", "Hello."]
    assert list(read_lines(write_file("\n".join(lines)))) == lines


def test_parallel_files_preserve_inner_blank_lines_and_require_equal_lengths(write_file):
    assert read_parallel([write_file("a\n\nc\n\n\n", "en"), write_file("x\ny\n\n", "fr")]) == [
        ["a", "", "c"],
        ["x", "y", ""],
    ]
    with pytest.raises(UserError, match=r"en has 3 and .*fr has 2"):
        read_parallel([write_file("a\n\nc\n", "en"), write_file("x\ny\n", "fr")])


def test_dictionary_accepts_tabs_or_spaces(write_file):
    path = write_file('\ufeffEN\tFR\r\ndog  chien\r\n\r\n"ice cream"\t glace\t\r\ndog\tchien\r\ndog\xa0chienne')
    assert read_dictionary(path, "utf-8", ["en", "fr"]) == [["dog", "ice cream", "dog"], ["chien", "glace", "chienne"]]


@pytest.mark.parametrize("line", ["cat,chat", "ice cream glace", "cat\tchat\t0.9", "cat\t"])
def test_dictionary_line_without_two_columns_is_rejected(write_file, line):
    with pytest.raises(UserError, match="line 2: a dictionary needs two columns"):
        read_dictionary(write_file(f"dog chien\n{line}\n"), "utf-8", ["en", "fr"])


@pytest.mark.parametrize(
    ("names", "line_count", "prefix"),
    [
        (["nel.newssyscomb2009.en", "nel.newssyscomb2009.de"], 502, "Right-wing populists"),
        (["IWSLT14.TED.dev2010.de-en.en.xml", "IWSLT14.TED.dev2010.de-en.de.xml"], 887, "You know,"),
        (["test-ref.en.sgm", "test-src.fr.sgm"], 85, "Illhaeusern... finally"),
        (["crlf.ntrex.fra.txt"], 1997, "Des membres"),
        (["u2028.ted.fr-ca.excerpt.txt"], 135, "Vous serez"),
    ],
)
def test_real_noisy_files_are_cleaned(real_data, names, line_count, prefix):
    texts = read_parallel([real_data / "messy" / name for name in names])
    for lines in texts:
        assert len(lines) == line_count
        assert not [line for line in lines if line != line.strip() or re.search("</?(seg|doc|p|url)|\r", line)]
    assert texts[0][0].startswith(prefix)


@pytest.mark.parametrize(("system", "references"), [("LT22", "A"), ("LT22", "B"), ("Online-W", "all")])
def test_scores_match_the_published_values(real_data, engine, system, references):
    directory = real_data / "scored"
    with (directory / "published.tsv").open() as file:
        published = {(row["system"], row["metric"]): row["score"] for row in csv.DictReader(file, delimiter="\t")}
    hypothesis = directory / f"de-en.hyp.{system}.en"
    if references == "all":
        scores = engine.run_json("score", hypothesis, directory / "de-en.ref.A.en", directory / "de-en.ref.B.en")
    else:
        scores = score_files(hypothesis, [directory / f"de-en.ref.{references}.en"], "13a")
    for metric in ("bleu", "chrf"):
        assert scores[metric] == pytest.approx(float(published[system, f"{metric}-{references}"]), abs=1e-6)
