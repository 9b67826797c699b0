"""Train the phrase-based system: monolingual models, induced phrase tables, then iterative back-translation."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from engine.statistical.decoder.phrase_decoder import FeatureWeights, PhraseDecoder
from engine.statistical.language_model.target_models import train_target_models
from engine.statistical.lexicon.induction import Lexicon
from engine.statistical.lexicon.orthographic_similarity import find_word_families
from engine.statistical.phrase_system import MIN_STACK_SIZE, MonolingualModels, split_segments
from engine.statistical.phrases.alignment import AlignedCorpus, align_words
from engine.statistical.phrases.induction import add_inflections, build_translation_matrix, induce_phrase_pairs
from engine.statistical.phrases.scoring import build_phrase_table
from engine.statistical.phrases.table import PhraseTable
from engine.statistical.truecasing import remove_case_marks, train_truecaser
from engine.statistical.vocabulary import END, Vocabulary, WordIds
from engine.text.pretokenizer import split_words
from engine.text.sampling import sample_evenly

MAX_FAMILY_WORDS = 100_000
TRUECASER_LINES = 200_000
CALIBRATION_LINES = 500
CALIBRATION_STEPS = 5
INITIAL_WORD_BONUS = 0.5
# The range is narrow because two corpora can differ in line length for reasons other than their languages.
MIN_WORD_BONUS = -0.2
MAX_WORD_BONUS = 0.9


class TrainingConfig(Protocol):
    sample_lines: int
    language_model_lines: int
    language_model_order: int
    max_phrase_length: int
    distortion_limit: int


def _sample_segments(lines: Sequence[str], max_lines: int, seed: Sequence[int]) -> Iterator[Sequence[str]]:
    indices = np.random.default_rng(seed).choice(len(lines), min(max_lines, len(lines)), replace=False)
    for index in np.sort(indices).tolist():
        yield from split_segments(remove_case_marks(split_words(lines[index])))


def train_monolingual_models(
    languages: list[str],
    corpora: Sequence[Sequence[str]],
    lexicons: Sequence[Lexicon],
    settings: TrainingConfig,
    seed: int,
) -> MonolingualModels:
    vocabulary = Vocabulary(word for lexicon in lexicons for word in remove_case_marks(list(lexicon)))
    texts = [
        vocabulary.add_sentences(_sample_segments(lines, settings.language_model_lines, [seed])) for lines in corpora
    ]
    language_models = [
        train_target_models(text, len(vocabulary), settings.language_model_order, seed) for text in texts
    ]
    truecasers = [train_truecaser(map(split_words, sample_evenly(lines, TRUECASER_LINES))) for lines in corpora]
    return MonolingualModels(languages, vocabulary, truecasers, language_models)


class PhraseTableTrainer:
    """Trains both directions. `corpora`, `lexicons` and the lists of tables are indexed by source language.

    The result of a round depends only on `seed` and the previous tables, so training can resume from any round.
    """

    def __init__(
        self,
        corpora: Sequence[Sequence[str]],
        lexicons: Sequence[Lexicon],
        models: MonolingualModels,
        settings: TrainingConfig,
        seed: int,
        threads: int = 1,
    ) -> None:
        self._corpora = corpora
        self._models = models
        self._settings = settings
        self._seed = seed
        self._threads = threads
        self._encoded_corpora: dict[int, WordIds] = {}

        first = self._sample_text(0, settings.sample_lines, round_number=0)
        second = self._sample_text(1, settings.sample_lines, round_number=0)
        forward = build_translation_matrix(lexicons[0], models.vocabulary, first, second)
        backward = build_translation_matrix(lexicons[1], models.vocabulary, second, first)
        families = find_word_families(list(models.vocabulary.word_ids)[:MAX_FAMILY_WORDS])
        families.resize(forward.shape)
        forward = add_inflections(forward, families, second)
        backward = add_inflections(backward, families, first)
        pairs = induce_phrase_pairs(forward, backward, first, second, settings.max_phrase_length)
        self._induced_pairs = pairs, pairs.reverse_direction()

        first_mean_length, second_mean_length = (
            _count_words(text) / min(len(lines), settings.sample_lines)
            for text, lines in zip((first, second), corpora, strict=True)
        )
        self._length_ratios = second_mean_length / first_mean_length, first_mean_length / second_mean_length

    def induce_tables(self) -> list[PhraseTable]:
        """Build the initial tables from the induced phrase pairs alone."""
        empty_text = np.array([END], np.int32)
        end_positions = np.array([0], np.int32)
        empty_corpus = AlignedCorpus(empty_text, empty_text, end_positions, end_positions)
        return [self._train_table(source_index, empty_corpus, reverse_table=None) for source_index in (0, 1)]

    def refine_tables(self, tables: Sequence[PhraseTable], round_number: int) -> list[PhraseTable]:
        """Retrain each table on authentic target text and its back-translation by the other table."""
        tables = list(tables)
        first_index = self._seed % 2
        for source_index in (first_index, 1 - first_index):
            target_index = 1 - source_index
            reverse_table = tables[target_index]
            target = self._sample_text(target_index, self._settings.sample_lines, round_number)
            synthetic = self._create_decoder(target_index, reverse_table).translate(target, MIN_STACK_SIZE)
            corpus = align_words(synthetic.text, target, synthetic.source_starts, synthetic.source_ends)
            tables[source_index] = self._train_table(source_index, corpus, reverse_table)
        return tables

    def _sample_text(self, language_index: int, max_lines: int, round_number: int) -> WordIds:
        lines = self._corpora[language_index]
        is_entire_corpus = len(lines) <= max_lines
        if is_entire_corpus and language_index in self._encoded_corpora:
            return self._encoded_corpora[language_index]
        text = self._models.vocabulary.encode_sentences(_sample_segments(lines, max_lines, [self._seed, round_number]))
        if is_entire_corpus:
            self._encoded_corpora[language_index] = text
        return text

    def _create_decoder(self, source_index: int, table: PhraseTable) -> PhraseDecoder:
        return PhraseDecoder(table, self._models.language_models[1 - source_index], FeatureWeights(), self._threads)

    def _train_table(self, source_index: int, corpus: AlignedCorpus, reverse_table: PhraseTable | None) -> PhraseTable:
        vocabulary_size = len(self._models.vocabulary)
        table = build_phrase_table(corpus, self._induced_pairs[source_index], reverse_table, vocabulary_size)
        table = table._replace(
            word_bonus=np.array(INITIAL_WORD_BONUS), distortion_limit=np.array(self._settings.distortion_limit)
        )
        decoder = self._create_decoder(source_index, table)
        word_bonus = INITIAL_WORD_BONUS + self._tune_extra_word_bonus(source_index, decoder)
        return table.select_rows(decoder.retained_rows)._replace(word_bonus=np.array(word_bonus))

    def _tune_extra_word_bonus(self, source_index: int, decoder: PhraseDecoder) -> float:
        """Find, by bisection, the addition to INITIAL_WORD_BONUS that gives translations their expected length."""
        text = self._sample_text(source_index, CALIBRATION_LINES, round_number=0)
        expected_length = self._length_ratios[source_index] * _count_words(text)
        low = MIN_WORD_BONUS - INITIAL_WORD_BONUS
        high = MAX_WORD_BONUS - INITIAL_WORD_BONUS
        for _ in range(CALIBRATION_STEPS):
            middle = (low + high) / 2
            if _count_words(decoder.translate(text, MIN_STACK_SIZE, middle).text) < expected_length:
                low = middle
            else:
                high = middle
        return (low + high) / 2


def _count_words(text: WordIds) -> int:
    return int(np.count_nonzero(text != END))
