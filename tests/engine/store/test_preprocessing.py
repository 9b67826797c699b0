"""From the [data] table to a run's cleaned texts."""

import gzip
import tracemalloc

import pytest

from engine.config.loading import resolve_config
from engine.errors import UserError
from engine.store.preprocessing import read_texts
from engine.text.indexed import IndexedText
from tests.support.engine_runner import SAMPLE_DIRECTORY, read_file_lines, write_lines

ENGLISH = [f"english sentence {number}" for number in range(40)]
FRENCH = [f"phrase française {number}" for number in range(40)]


def build_data_settings(**overrides):
    return resolve_config({"data": {"languages": ["en", "fr"], "mono": ["mono.en", "mono.fr"]} | overrides}).data


@pytest.fixture
def data_directory(tmp_path):
    """A directory whose name contains glob characters, which must be taken literally."""
    data_directory = tmp_path / "corpus [v1]"
    data_directory.mkdir()
    write_lines(data_directory / "mono.en", ENGLISH)
    write_lines(data_directory / "mono.fr", FRENCH)
    return data_directory


@pytest.fixture
def preprocess(data_directory, tmp_path_factory):
    """Takes settings of [data], and returns the metadata and the lines of each text, by role."""

    def preprocess(**overrides):
        staging_directory = tmp_path_factory.mktemp("staging")
        texts = read_texts(build_data_settings(**overrides), data_directory, staging_directory)
        assert read_texts(build_data_settings(**overrides), data_directory) == texts
        return texts, {role: list(IndexedText(staging_directory / text.key)) for role, text in texts.items()}

    return preprocess


def test_a_resaved_corpus_has_the_same_key(data_directory, preprocess):
    clean = preprocess()[0]["mono/fr"]
    messy = "\ufeff" + "\r\n \r\n".join(FRENCH).replace("ç", "c\u0327")
    (data_directory / "messy.gz").write_bytes(gzip.compress(messy.encode()))
    text = preprocess(mono=["mono.en", "messy.gz"])[0]["mono/fr"]
    assert (text.key, text.lines, text.blank_lines) == (clean.key, 40, 39)


def test_sentences_of_every_held_out_set_are_left_out_and_counted(data_directory, preprocess):
    write_lines(data_directory / "mono.en", [*ENGLISH, ENGLISH[0]])
    for row, name in enumerate(["valid", "test", "news"]):
        write_lines(data_directory / f"{name}.en", [ENGLISH[row], "", "unseen"])
        write_lines(data_directory / f"{name}.fr", [" " + FRENCH[row].replace("ç", "c\u0327"), "", "inédit"])
    texts, lines = preprocess(
        valid=["valid.en", "valid.fr"], test=["test.en", "test.fr"], tests={"news-1.b": ["news.en", "news.fr"]}
    )
    assert (lines["mono/en"], lines["mono/fr"]) == (ENGLISH[3:], FRENCH[3:])
    assert (texts["mono/en"].held_out_lines, texts["mono/fr"].held_out_lines) == (4, 3)
    assert lines["test:news-1.b/fr"] == [FRENCH[2], "", "inédit"]


def test_files_and_globs_join_in_order_with_no_file_twice(data_directory, preprocess):
    (data_directory / "parts" / "deep.en").mkdir(parents=True)
    for name, part in {"b.en": ENGLISH[9:20], "a.en": ENGLISH[5:9], "deep.en/c.en": ENGLISH[20:], "0.en": []}.items():
        (data_directory / "parts" / name).write_text("\n".join(part))
    write_lines(data_directory / "first[1].txt", ENGLISH[:5])
    write_lines(data_directory / "first1.txt", ["not named"])
    mono = [["first[1].txt", "parts/**/*.en", "parts/../parts/a.en"], "*.fr"]
    lines = preprocess(mono=mono)[1]
    assert (lines["mono/en"], lines["mono/fr"]) == (ENGLISH, FRENCH)
    files = build_data_settings(mono=mono, tests={"x": ["gone.en", "mono.fr"]}, dictionary="words").list_files(
        data_directory
    )
    assert [path.name for path in files] == [
        "first[1].txt",
        "0.en",
        "a.en",
        "b.en",
        "c.en",
        "mono.fr",
        "gone.en",
        "words",
    ]
    assert all(path.is_relative_to(data_directory.resolve()) for path in files)


def test_max_lines_sampling_is_seeded_and_follows_cleaning(data_directory, preprocess):
    write_lines(data_directory / "mono.en", ["", *ENGLISH])
    write_lines(data_directory / "test.en", ENGLISH[:5])
    write_lines(data_directory / "test.fr", FRENCH[:5])
    common = {"test": ["test.en", "test.fr"], "max_lines": 20}
    texts, lines = preprocess(**common)
    text = texts["mono/en"]
    assert (text.lines, text.blank_lines, text.held_out_lines, text.capped_lines) == (20, 1, 5, 15)
    rows = [ENGLISH.index(line) for line in lines["mono/en"]]
    assert rows == sorted(set(rows) - set(range(5)))
    assert rows != [FRENCH.index(line) for line in lines["mono/fr"]]
    assert preprocess(**common, sample_seed=2)[1]["mono/en"] != lines["mono/en"]
    assert preprocess(max_lines=40)[0] == preprocess()[0]


def test_memory_does_not_grow_with_the_corpus(data_directory, tmp_path):
    write_lines(data_directory / "mono.en", (f"{number} " + "word " * 100 for number in range(20_000)))
    tracemalloc.start()
    try:
        text = read_texts(build_data_settings(max_lines=19_000), data_directory, tmp_path)["mono/en"]
        assert tracemalloc.get_traced_memory()[1] < text.size / 2
    finally:
        tracemalloc.stop()


def test_dictionary_is_stored_as_two_aligned_texts(data_directory, preprocess):
    write_lines(data_directory / "words", ["english française", "sentence\tphrase"])
    lines = preprocess(dictionary="words")[1]
    assert (lines["dictionary/en"], lines["dictionary/fr"]) == (["english", "sentence"], ["française", "phrase"])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"mono": ["mono.en", "mono.en"]}, "same file for both languages"),
        ({"mono": ["mono.*", "mono.fr"]}, "same file for both languages: .*mono.fr"),
        ({"mono": ["mono.en", "copy"]}, "same text for both languages: .*mono.en and .*copy"),
        ({"mono": [["mono.en", "pairs.tsv"], "mono.fr"]}, "pairs.tsv looks like a tab-separated parallel file"),
        ({"mono": ["blank", "mono.fr"]}, "blank has no sentences"),
        ({"mono": ["*.txt", "mono.fr"]}, r"\*.txt: no file matches"),
        ({"mono": ["~nobody-at-all", "mono.fr"]}, "cannot read .*~nobody-at-all"),
        ({"mono": [".", "mono.fr"]}, "is a directory"),
        ({"mono": [[], "mono.fr"]}, "^data.mono: each language needs a file, a glob, or a list of them$"),
        ({"mono": [3, "mono.fr"]}, "^data.mono: each language needs"),
        ({"mono": "mono.*"}, "data.mono: must be a list of two"),
        ({"test": ["mono.en", "mono.fr"]}, "no sentences outside the valid and test sets"),
        ({"valid": ["mono.en", "copy"]}, "data.valid gives the same text"),
        ({"tests": {"news": ["mono.en", "pairs.tsv"]}}, "mono.en has 40 and .*pairs.tsv has 3"),
        ({"tests": {"news": ["pairs.tsv", "blank"]}}, "blank has no sentences"),
        ({"tests": {"../x": ["mono.en", "mono.fr"]}}, "data.tests: '../x' cannot name a test set"),
        ({"tests": {"news": "mono.en"}}, "data.tests.news: must be a list of two"),
        ({"dictionary": "blank"}, "blank has no entries"),
        ({"encoding": "base64"}, "data.encoding: 'base64' is no text encoding"),
        ({"max_lines": 0}, "data.max_lines"),
    ],
)
def test_invalid_input_is_rejected(data_directory, overrides, message):
    (data_directory / "copy").write_bytes("\r\n".join(ENGLISH).encode())
    write_lines(data_directory / "pairs.tsv", ["a\tb"] * 3)
    write_lines(data_directory / "blank", [" "] * 3)
    with pytest.raises(UserError, match=message):
        read_texts(build_data_settings(**overrides), data_directory)


def test_occasional_tabs_are_preserved(data_directory, preprocess):
    write_lines(data_directory / "mono.en", ["a\ttab", *ENGLISH])
    assert preprocess()[1]["mono/en"][0] == "a\ttab"


def test_a_set_in_the_wrong_order_is_refused():
    assert read_texts(build_data_settings(valid=["valid.en", "valid.fr"]), SAMPLE_DIRECTORY)["valid/en"].lines == len(
        read_file_lines(SAMPLE_DIRECTORY / "valid.en")
    )
    with pytest.raises(UserError, match=r"data\.tests\.x and data\.mono have their languages in opposite orders"):
        read_texts(build_data_settings(tests={"x": ["valid.fr", "valid.en"]}), SAMPLE_DIRECTORY)


def test_real_files(real_data):
    mono = ["m30k/mono.en.gz", "m30k/mono.de.gz"]
    common = {"languages": ["en", "de"], "dictionary": "dictionaries/en-de.txt.gz"}
    assert read_texts(build_data_settings(**common, mono=mono), real_data)["dictionary/de"].lines > 100_000
    with pytest.raises(UserError, match=r"data\.dictionary and data\.mono have their languages in opposite orders"):
        read_texts(build_data_settings(**common, mono=mono[::-1]), real_data)
    with pytest.raises(UserError, match="200 of 200 lines have a tab"):
        read_texts(build_data_settings(mono=["messy/tatoeba-3col.ron.head200.tsv", mono[1]]), real_data)
