"""A trained phrase-based system: its files, and the translation of lines of text."""

import json
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from engine.files import open_atomic, write_json
from engine.statistical.arrays import Array
from engine.statistical.decoder.beam_search import MAX_SENTENCE_LENGTH
from engine.statistical.decoder.phrase_decoder import FeatureWeights, PhraseDecoder
from engine.statistical.language_model.target_models import TargetLanguageModels
from engine.statistical.phrases.table import PhraseTable
from engine.statistical.truecasing import NO_MARK, Truecaser, extract_case_marks, remove_case_marks
from engine.statistical.vocabulary import END, END_WORD, UNKNOWN, Vocabulary, concatenate_sentences
from engine.text.pretokenizer import join_words, split_words

MIN_STACK_SIZE = 5
"""The stack size at beam 1. Reordering needs competing hypotheses even then."""

_SENTENCE_TERMINATORS = ".!?。"
_LANGUAGES_FILE = "languages.json"
_LANGUAGE_MODELS_FILE = "language-models.npz"
_PHRASE_TABLES_FILE = "phrase-tables.npz"


class MonolingualModels(NamedTuple):
    """The models that back-translation does not change. The lists are in the order of `languages`."""

    languages: list[str]
    vocabulary: Vocabulary
    truecasers: list[Truecaser]
    language_models: Sequence[TargetLanguageModels]

    def save(self, directory: Path) -> None:
        fields = {"names": self.languages, "words": list(self.vocabulary.word_ids), "casings": self.truecasers}
        write_json(directory / _LANGUAGES_FILE, fields)
        _save_model_pair(directory / _LANGUAGE_MODELS_FILE, [models.to_arrays() for models in self.language_models])

    @classmethod
    def load(cls, directory: Path) -> "MonolingualModels":
        fields = json.loads((directory / _LANGUAGES_FILE).read_bytes())
        return cls(
            languages=fields["names"],
            vocabulary=Vocabulary(fields["words"]),
            truecasers=[Truecaser(*truecaser) for truecaser in fields["casings"]],
            language_models=_LazyModelPair(directory / _LANGUAGE_MODELS_FILE, TargetLanguageModels.from_arrays),
        )


def save_tables(directory: Path, tables: Sequence[PhraseTable]) -> None:
    _save_model_pair(directory / _PHRASE_TABLES_FILE, tables)


def load_tables(directory: Path) -> Sequence[PhraseTable]:
    return _LazyModelPair(directory / _PHRASE_TABLES_FILE, PhraseTable._make)


def _save_model_pair(path: Path, arrays_by_language: Sequence[Sequence[Array]]) -> None:
    with open_atomic(path) as file:
        np.savez(file, *arrays_by_language[0], *arrays_by_language[1])


class _LazyModelPair[Model](Sequence[Model]):
    """The two models in the file `path`. Each loads on first use, because one direction needs only one of them."""

    def __init__(self, path: Path, build_model: Callable[[list[Array]], Model]) -> None:
        self._path = path
        self._build_model = build_model
        self._models: dict[int, Model] = {}

    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: int) -> Model:  # type: ignore[override]
        index = range(2)[index]  # Normalizes a negative index, or raises IndexError.
        if index not in self._models:
            with np.load(self._path) as archive:
                array_count = len(archive.files) // 2
                names = archive.files[index * array_count : (index + 1) * array_count]
                self._models[index] = self._build_model([archive[name] for name in names])
        return self._models[index]


def split_segments(words: Sequence[str]) -> Iterator[Sequence[str]]:
    """Split `words` into segments of at most MAX_SENTENCE_LENGTH.

    A segment ends at its last sentence terminator if it has one, or else at its last punctuation mark.
    """

    def rank_boundary(index: int) -> tuple[bool, bool, int]:
        character = words[index][-1]
        return character in _SENTENCE_TERMINATORS, unicodedata.category(character).startswith("P"), index

    start = 0
    while len(words) - start > MAX_SENTENCE_LENGTH:
        end = 1 + max(range(start + MAX_SENTENCE_LENGTH // 4, start + MAX_SENTENCE_LENGTH), key=rank_boundary)
        yield words[start:end]
        start = end
    yield words[start:]


class PhraseSystem:
    def __init__(self, models: MonolingualModels, tables: Sequence[PhraseTable], threads: int = 1) -> None:
        """`tables` is indexed by source language, in the order of `models.languages`."""
        self._models = models
        self._tables = tables
        self._threads = threads
        self._words = list(models.vocabulary.word_ids)
        self._decoders: dict[int, PhraseDecoder] = {}

    def translate(self, lines: Sequence[str], source: str, target: str, beam: int) -> list[str]:
        source_index = self._models.languages.index(source)
        target_index = self._models.languages.index(target)
        tokenized_lines = [split_words(line) for line in lines]
        segments_by_line = [list(split_segments(remove_case_marks(tokens))) for tokens in tokenized_lines]
        segments = list(chain.from_iterable(segments_by_line))
        decoder = self._get_decoder(source_index, target_index)
        stack_size = MIN_STACK_SIZE + 2 * (beam - 1)
        translation = decoder.translate(self._models.vocabulary.encode_sentences(segments), stack_size)

        # Both lists are indexed by position in the encoded source.
        source_words = list(concatenate_sentences(segments))
        word_marks = chain.from_iterable(map(extract_case_marks, tokenized_lines))
        source_marks = [NO_MARK if word == END_WORD else next(word_marks) for word in source_words]

        word_ids = translation.text.tolist()
        source_positions = translation.source_starts.tolist()
        segment_spans = pairwise(np.flatnonzero(translation.text == END).tolist())
        truecaser = self._models.truecasers[target_index]
        outputs = []
        for line_segments in segments_by_line:
            words, fallback_marks = [], []
            for previous_end, end in islice(segment_spans, len(line_segments)):
                for index in range(previous_end + 1, end):
                    position = source_positions[index]
                    word = source_words[position] if word_ids[index] == UNKNOWN else self._words[word_ids[index]]
                    words.append(word)
                    # Only a copied word inherits the case of its source.
                    fallback_marks.append(source_marks[position] if word == source_words[position] else NO_MARK)
            outputs.append(join_words(list(truecaser.restore_case(words, fallback_marks))))
        return outputs

    def _get_decoder(self, source_index: int, target_index: int) -> PhraseDecoder:
        if source_index not in self._decoders:
            table = self._tables[source_index]
            language_models = self._models.language_models[target_index]
            self._decoders[source_index] = PhraseDecoder(table, language_models, FeatureWeights(), self._threads)
        return self._decoders[source_index]
