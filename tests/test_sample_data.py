import re
import tomllib
from collections import Counter
from pathlib import Path

import pytest

from engine.statistical.lexicon.induction import induce_lexicons
from engine.text.pretokenizer import split_words
from sample_data import generate
from sample_data.vocabulary import ADJECTIVES, ADVERBS, NOUNS, TIMES, VERBS

SAMPLE_DIRECTORY = Path(generate.__file__).parent


def read_sample_lines(name):
    return (SAMPLE_DIRECTORY / name).read_text(encoding="utf-8").splitlines()


def read_all_splits(language):
    return "\n".join(
        line for split in ("mono", "valid", "test") for line in read_sample_lines(f"{split}.{language}")
    ).lower()


def list_content_words():
    return [
        *((noun.english, noun.french) for noun in NOUNS.values()),
        *((adjective.english.lower(), adjective.masculine) for adjective in ADJECTIVES.values()),
        *((verb.english[0], verb.french[0]) for verb in VERBS),
        *ADVERBS.items(),
        *TIMES.items(),
    ]


def test_committed_files_are_what_the_generator_writes():
    for name, text in generate.generate_corpus_files().items():
        assert (SAMPLE_DIRECTORY / name).read_bytes() == text.encode(), name


def test_experiment_lists_the_files_and_marks_them_as_synthetic():
    experiment = tomllib.loads((SAMPLE_DIRECTORY / "experiment.toml").read_text(encoding="utf-8"))
    assert experiment["preset"] == "demo"
    assert experiment["data"]["synthetic"] is True
    for split, size in {"mono": 6000, "valid": 200, "test": 300}.items():
        assert [len(read_sample_lines(name)) for name in experiment["data"][split]] == [size, size]


def test_no_sentence_is_in_two_splits_in_either_language():
    pairs = [pair for split in generate.draw_splits().values() for pair in split]
    assert len({pair.english for pair in pairs}) == len({pair.french for pair in pairs}) == 12_500


def test_each_word_has_one_translation():
    english, french = zip(*list_content_words(), strict=True)
    assert len(set(english)) == len(set(french)) == len(english)


@pytest.mark.parametrize("language", ["en", "fr"])
def test_nearly_every_form_is_common_enough_to_learn(language):
    counts = Counter(word for line in read_sample_lines(f"mono.{language}") for word in split_words(line))
    assert sum(count >= 15 for count in counts.values()) > 0.95 * len(counts)
    assert all(word in counts for line in read_sample_lines(f"test.{language}") for word in split_words(line))


def test_french_elides_and_contracts():
    text = read_all_splits("fr")
    assert not re.search(r"\b(le|la|de|ce|ma|beau|nouveau) [aeiouéœh]", text)
    assert not re.search(r"('|\b(cet|vieil|bel|nouvel) )[^aeiouéœh]", text)
    assert not re.search(r"\b(de|à) les?\b", text)
    for expected in ("l'homme", "de l'", "à l'", " du ", " au ", "cet ", "vieil "):
        assert expected in text


def test_english_chooses_between_a_and_an():
    assert not re.search(r"\ba (?!university)[aeiou]|\ban ([^aeiou]|university)", read_all_splits("en"))


def test_french_articles_and_adjectives_agree_with_their_noun():
    text = read_all_splits("fr")
    bigrams = set(re.findall(r"(?=\b(\w+) (\w+))", text))
    for noun in NOUNS.values():
        incorrect_articles = ("le", "un", "ce", "du", "au") if noun.is_feminine else ("la", "une", "cette")
        for article in (*incorrect_articles, "les", "deux"):
            assert (article, noun.french) not in bigrams or noun.french.endswith("s")
        for adjective in ADJECTIVES.values():
            correct_form, incorrect_form = adjective.masculine, adjective.feminine
            if noun.is_feminine:
                correct_form, incorrect_form = incorrect_form, correct_form
            if incorrect_form != correct_form:
                assert bigrams.isdisjoint({(incorrect_form, noun.french), (noun.french, incorrect_form)})
            assert (
                (noun.french, correct_form) if adjective.precedes_noun else (correct_form, noun.french)
            ) not in bigrams
    for expected in ("une pomme rouge", "la petite fille", "les petits lapins", "les enfants mangent"):
        assert expected in text


def test_lexicon_can_be_induced_from_the_monolingual_files():
    english, french = (
        [split_words(line) for line in read_sample_lines(f"mono.{language}")] for language in ("en", "fr")
    )
    lexicon, _ = induce_lexicons(english, french, 1000).lexicons
    accepted = {word: {translation} for word, translation in list_content_words()}
    for adjective in ADJECTIVES.values():
        accepted[adjective.english.lower()].add(adjective.feminine)
    is_correct = [lexicon[word][0][0] in forms for word, forms in accepted.items() if word in lexicon]
    assert len(is_correct) > 250
    assert sum(is_correct) > 0.9 * len(is_correct)
