import gzip
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from engine.statistical.lexicon.induction import Lexicon, induce_lexicons
from engine.text.pretokenizer import CAPITAL, CASE_MARKS, UPPER, split_words
from tests.support.paths import PROJECT_DIRECTORY

Corpus = list[list[str]]

ROOT = PROJECT_DIRECTORY
OTHER_SCRIPT = {code: code + 0x4E00 for code in range(0x250) if chr(code).isalpha()}

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def induce_lexicon_pair(first, second, size):
    return induce_lexicons(first, second, size).lexicons


def read_sample_corpus(name: str) -> Corpus:
    return [split_words(line) for line in (ROOT / "sample_data" / name).read_text("utf-8").splitlines()]


def convert_to_other_script(corpus: Corpus) -> Corpus:
    return [[word.translate(OTHER_SCRIPT) for word in sentence] for sentence in corpus]


def get_best_translation(lexicon: Lexicon, word: str) -> str:
    return lexicon[word][0][0] if word in lexicon else word


def compute_precision(lexicon: Lexicon, sources: Corpus, references: Corpus) -> float:
    """Return the unigram precision of the word-for-word translation of `sources`, excluding case marks."""
    match_count = token_count = 0
    for source, reference in zip(sources, references, strict=True):
        output = Counter(get_best_translation(lexicon, word) for word in source if word not in CASE_MARKS)
        match_count += (output & Counter(reference)).total()
        token_count += output.total()
    return match_count / token_count


def assert_well_formed(lexicon: Lexicon, targets: Corpus) -> None:
    vocabulary = {word for sentence in targets for word in sentence} - set(CASE_MARKS)
    for mark in CASE_MARKS:
        assert lexicon[mark] == [(mark, 1.0)]
    for word in lexicon.keys() - CASE_MARKS:
        translations, probabilities = zip(*lexicon[word], strict=True)
        assert len(set(translations)) == len(translations) <= 5
        assert set(translations) <= vocabulary
        assert list(probabilities) == sorted(probabilities, reverse=True)
        assert probabilities[-1] > 0
        assert sum(probabilities) == pytest.approx(1)


@pytest.fixture(scope="module")
def lexicons() -> tuple[Lexicon, Lexicon]:
    return induce_lexicon_pair(read_sample_corpus("mono.en"), read_sample_corpus("mono.fr"), 2500)


def test_entries_are_well_formed(lexicons: tuple[Lexicon, Lexicon]) -> None:
    assert_well_formed(lexicons[0], read_sample_corpus("mono.fr"))
    assert_well_formed(lexicons[1], read_sample_corpus("mono.en"))


def test_translates_the_sample_corpus(lexicons: tuple[Lexicon, Lexicon]) -> None:
    assert compute_precision(lexicons[0], read_sample_corpus("valid.en"), read_sample_corpus("valid.fr")) > 0.7
    assert compute_precision(lexicons[1], read_sample_corpus("valid.fr"), read_sample_corpus("valid.en")) > 0.88


def test_distribution_is_peaked_for_unambiguous_words_and_flat_for_ambiguous_ones(
    lexicons: tuple[Lexicon, Lexicon],
) -> None:
    assert dict(lexicons[0]["dog"])["chien"] > 0.8
    articles = dict(lexicons[0]["the"])
    assert min(articles["le"], articles["la"]) > 0.15


def test_inflected_forms_have_the_same_translation(lexicons: tuple[Lexicon, Lexicon]) -> None:
    assert get_best_translation(lexicons[1], "petit") == get_best_translation(lexicons[1], "petite") == "small"


def test_induction_works_across_scripts() -> None:
    french = convert_to_other_script(read_sample_corpus("mono.fr"))
    _, backward = induce_lexicon_pair(read_sample_corpus("mono.en"), french, 2500)
    sources = convert_to_other_script(read_sample_corpus("valid.fr"))
    assert compute_precision(backward, sources, read_sample_corpus("valid.en")) > 0.7


def test_words_ranked_beyond_size_are_translated_by_spelling() -> None:
    first = [*read_sample_corpus("mono.en"), ["photosynthesis", "journalistic", "zanzibar", "qwxzzk"]]
    second = [*read_sample_corpus("mono.fr"), ["photosynthèse", "zanzibar"]]
    forward, _ = induce_lexicon_pair(first, second, 300)
    assert get_best_translation(forward, "photosynthesis") == "photosynthèse"
    assert get_best_translation(forward, "journalistic") == "journaliste"
    assert not {"zanzibar", "qwxzzk"} & forward.keys()


def test_does_not_depend_on_the_hash_seed() -> None:
    script = (
        "from engine.statistical.lexicon.induction import induce_lexicons\n"
        "files = [open(f'sample_data/valid.{language}', encoding='utf-8') for language in ('en', 'fr')]\n"
        "print(ascii(induce_lexicons(*[[line.split() for line in file] for file in files], 100)))"
    )
    outputs = {
        subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    }
    assert len(outputs) == 1


@pytest.mark.parametrize("size", [0, 1, 3, 2500])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        pytest.param([], [], id="empty"),
        pytest.param([[], []], [["x"]], id="one corpus blank"),
        pytest.param([[CAPITAL], [UPPER]], [[CAPITAL, "x"]], id="only case marks"),
        pytest.param([["a"]], [["x"]], id="one word"),
        pytest.param([["a"], ["b"], ["c"]], [["x"], ["y"]], id="one word a line"),
        pytest.param([["same"] * 500], [["same"] * 3], id="one word repeated"),
        pytest.param([[f"w{number}" for number in range(200)]], [["x", "y"]], id="unequal vocabularies"),
    ],
)
def test_degenerate_corpora_give_well_formed_lexicons(first: Corpus, second: Corpus, size: int) -> None:
    forward, backward = induce_lexicon_pair(first, second, size)
    assert_well_formed(forward, second)
    assert_well_formed(backward, first)


@pytest.mark.parametrize("seed", range(20))
def test_ten_random_lines_give_well_formed_lexicons(seed: int) -> None:
    rng = random.Random(seed)
    words = [*CASE_MARKS, ".", "7", "a", "\u0301", "alpha", "alphas", "alphabet", "beta", "слово", "字"]
    first, second = ([rng.choices(words, k=rng.randrange(6)) for _ in range(10)] for _ in range(2))
    forward, backward = induce_lexicon_pair(first, second, rng.randrange(1, 12))
    assert_well_formed(forward, second)
    assert_well_formed(backward, first)


def read_captions(name: str) -> Corpus:
    directory = os.environ.get("MACD_TEST_DATA")
    if not directory:
        pytest.skip("MACD_TEST_DATA does not name a directory of real corpora")
    with gzip.open(Path(directory, "m30k", f"{name}.gz"), "rt", encoding="utf-8") as lines:
        return [split_words(line.strip()) for line in lines]


@pytest.mark.parametrize(
    ("language", "min_forward_precision", "min_backward_precision"), [("fr", 0.56, 0.59), ("de", 0.45, 0.57)]
)
def test_translates_real_captions(language: str, min_forward_precision: float, min_backward_precision: float) -> None:
    forward, backward = induce_lexicon_pair(read_captions("mono.en"), read_captions(f"mono.{language}"), 2500)
    english, foreign = read_captions("valid.en"), read_captions(f"valid.{language}")
    assert compute_precision(forward, english, foreign) > min_forward_precision
    assert compute_precision(backward, foreign, english) > min_backward_precision
