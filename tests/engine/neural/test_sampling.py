"""Tests of the vectorized example sampling, against list-based reference computations."""

import threading
from collections import Counter
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.agents.nmt.spec import NmtAgent
from engine.neural.data.noise import WordNoise
from engine.neural.data.ragged import Ragged
from engine.neural.data.sentences import SentenceEncoder, Sentences
from engine.neural.training.distributed import ProcessGroup
from engine.neural.training.masked_lm import MaskedLmSampler
from engine.neural.training.monolingual import MonolingualCorpus
from engine.neural.training.sampling import SamplingWindow, prefetch_examples
from engine.neural.training.unsupervised_sampler import UnsupervisedSampler
from engine.text.pretokenizer import split_words
from engine.text.subwords import MASK, PAD, SubwordTokenizer, train_subwords
from engine.text.table_tokenizer import serialize_token_table

SUBWORDS = SubwordTokenizer(train_subwords(Counter(["the", "cat", "dog", "le", "chat", "chien", "minou"] * 3), 330))
LEXICONS = [{"the": [("le", 1.0)], "cat": [("chat", 0.75), ("minou", 0.25)]}, {"le": [("the", 1.0)]}]
fast_hypothesis_settings = settings(derandomize=True, deadline=None, max_examples=60)


def create_window(sentence_count, first_step=0):
    return SamplingWindow(first_step, 0, sentence_count, np.random.default_rng(0))


@fast_hypothesis_settings
@given(st.lists(st.lists(st.integers(0, 9), max_size=5), min_size=1, max_size=6))
def test_ragged_operations_match_lists(rows):
    ragged = Ragged.from_rows(rows)
    assert list(ragged) == [ragged[index] for index in range(-len(rows), 0)] == rows
    assert list(ragged[::-2]) == rows[::-2]
    assert list(ragged.truncate(2)) == [row[:2] for row in rows]
    assert list(ragged.prepend(7).append(8)) == [[7, *row, 8] for row in rows]
    assert list(Ragged.concatenate([ragged, ragged[:0], ragged])) == rows + rows
    assert ragged.count_per_row(ragged.values > 4).tolist() == [sum(value > 4 for value in row) for row in rows]
    assert ragged.to_matrix(-1).tolist() == [row + [-1] * (max(map(len, rows)) - len(row)) for row in rows]


@fast_hypothesis_settings
@given(st.lists(st.text("the catDog,▁é我有  ", max_size=12), max_size=4))
def test_sentence_encoder_matches_the_subword_tokenizer(lines):
    encoder = SentenceEncoder(SUBWORDS)
    sentences = encoder.encode(lines)
    words = [SUBWORDS.encode_words(split_words(line)) for line in lines]
    assert list(sentences.to_tokens()) == list(map(SUBWORDS.encode, lines))
    for actual in (sentences, encoder.split_tokens(sentences.to_tokens())):
        assert list(actual.words) == list(map(list, chain(*words)))
        assert actual.word_counts.tolist() == list(map(len, words))


@pytest.mark.parametrize("word_template", [" {}", "{} "])
def test_split_tokens_recovers_word_boundaries_of_a_pretrained_vocabulary(word_template):
    encoder = SentenceEncoder(
        SubwordTokenizer(
            serialize_token_table(["a", "b", word_template.format("a"), word_template.format("b")], word_template, {})
        )
    )
    sentences = encoder.encode(["ab a bba", "b"])
    assert list(encoder.split_tokens(sentences.to_tokens()).words) == list(sentences.words)


def test_noise_preserves_word_and_sentence_boundaries():
    word_counts = np.array([0, *[1] * 50, *[10] * 500])
    word_ids = np.arange(10, 10 + word_counts.sum())
    sentences = Sentences(Ragged.from_rows([[word, word] for word in word_ids]), word_counts, word_ids * 0)
    original_rows = list(sentences.to_tokens())
    generator = np.random.default_rng(0)

    shuffled = list(WordNoise(3, 0, 0).apply(sentences, generator))
    assert list(map(sorted, shuffled)) == original_rows
    assert all(row[::2] == row[1::2] for row in shuffled)
    assert np.abs(np.array(list(chain(*shuffled)))[::2] - word_ids).max() == 2

    dropped = list(WordNoise(0, 0.5, 0).apply(sentences, generator))
    assert dropped[:51] == original_rows[:51]  # dropping never empties a sentence
    assert all(set(row) <= set(original) for row, original in zip(dropped, original_rows, strict=True))
    assert np.mean(list(map(len, dropped[51:]))) == pytest.approx(10, abs=0.5)

    masked = WordNoise(0, 0, 0.2).apply(sentences, generator).values
    mask_count = np.count_nonzero(masked == MASK)
    assert mask_count / len(word_ids) == pytest.approx(0.2, abs=0.02)
    assert len(masked) == 2 * len(word_ids) - mask_count


def create_corpora():
    lines_by_language = [["the cat dog"], ["le chien"]]
    return [
        MonolingualCorpus(lines, lexicon, SUBWORDS, "seed")
        for lines, lexicon in zip(lines_by_language, LEXICONS, strict=True)
    ]


@pytest.mark.parametrize("fraction", [1.0, 0.4])
def test_words_are_translated_with_the_probabilities_of_the_lexicon(fraction):
    corpus, _ = create_corpora()
    translated = corpus.translate_words(
        corpus.encoder.encode(["the cat dog"] * 4000), np.random.default_rng(0), fraction
    )
    counts = Counter(word for tokens in translated.to_tokens() for word in SUBWORDS.decode_words(tokens))
    expected = {"le": fraction, "chat": 0.75 * fraction, "minou": 0.25 * fraction, "dog": 1, "cat": 1 - fraction}
    assert {word: counts[word] / 4000 for word in expected} == pytest.approx(expected, abs=0.03)


def test_unsupervised_examples_have_authentic_targets_in_the_configured_fractions():
    config = NmtAgent(back_translation_noise=False, denoising=[(0, 0.5)], word_for_word_share=0.25)
    sequence_generator = SimpleNamespace(decode=lambda sources, language, beam: [[100 + language]] * len(sources))
    build_examples = UnsupervisedSampler(create_corpora(), 20, config)(create_window(4000, first_step=config.steps - 1))
    records = build_examples(sequence_generator, ProcessGroup()).to_records()
    assert {(SUBWORDS.decode(target), language) for _, target, language, _ in records} == {
        ("the cat dog", 0),
        ("le chien", 1),
    }
    fractions = {name: count / 4000 for name, count in Counter(record[3] for record in records).items()}
    assert fractions == pytest.approx({"denoising": 0.5, "word-for-word": 0.25, "back-translation": 0.75}, abs=0.03)
    assert all(source == [101 - language] for source, _, language, name in records if name == "back-translation")


def test_masked_labels_stay_aligned_when_other_words_are_translated():
    spec = SimpleNamespace(max_length=20, target_pieces=[[MASK], [MASK]])
    examples = MaskedLmSampler(create_corpora(), spec, 0.15)(create_window(8000))(None, ProcessGroup())
    restored = np.where(examples.targets.values == PAD, examples.sources.values, examples.targets.values)
    lines = {SUBWORDS.decode(tokens) for tokens in Ragged(restored, examples.sources.offsets)[:4000]}
    assert lines == {f"{article} {noun} dog" for article in ("the", "le") for noun in ("cat", "chat", "minou")}


def test_exactly_one_window_is_prefetched():
    sampled_events = [threading.Event() for _ in range(3)]

    def sample_window(window):
        sampled_events[window.first_step].set()
        return lambda sequence_generator, process_group: (window.first_step, sequence_generator)

    windows = (create_window(1, step) for step in range(3))
    sequence_generators = iter("abc")
    prefetched = prefetch_examples(sample_window, windows, lambda: next(sequence_generators), ProcessGroup())
    assert next(prefetched)[1] == (0, "a")
    assert sampled_events[1].wait(timeout=60)
    assert not sampled_events[2].is_set()
    assert [examples for _, examples in prefetched] == [(1, "b"), (2, "c")]
