"""Induce a bilingual lexicon: self-learning, then decipherment, then spelling and the seed dictionary."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from engine.statistical.lexicon.cooccurrence import Cooccurrence
from engine.statistical.lexicon.decipherment import estimate_translation_weights
from engine.statistical.lexicon.orthographic_similarity import find_most_similar
from engine.statistical.lexicon.self_learning import match_words
from engine.statistical.matrices import Matrix, normalize_rows, select_top_columns
from engine.text.pretokenizer import CASE_MARKS

Corpus = Sequence[Sequence[str]]
Lexicon = dict[str, list[tuple[str, float]]]
"""The (translation, probability) pairs of each word, best first."""

MAX_TRANSLATIONS = 5
MIN_FRACTION_OF_BEST_WEIGHT = 0.03
MAX_SPELLING_RANK = 20_000
MIN_SPELLING_LENGTH = 5
MIN_COGNATE_SIMILARITY = 0.6
MIN_INFLECTION_SIMILARITY = 0.6
MIN_SPELLING_RELIABILITY = 0.5
DICTIONARY_WEIGHT = 1.0


class InductionResult(NamedTuple):
    lexicons: tuple[Lexicon, Lexicon]
    """First language to second, then second to first. Keys are in descending order of frequency."""
    confidence: float
    """From 0 to 1."""


def induce_lexicons(
    first: Corpus, second: Corpus, size: int, romanize: bool = True, dictionary: Sequence[tuple[str, str]] = ()
) -> InductionResult:
    """Induce a lexicon in each direction from the tokenized monolingual corpora `first` and `second`.

    Each entry has up to MAX_TRANSLATIONS translations, whose probabilities sum to one. The `size` most frequent
    words of each language are matched by context. A rarer word has an entry only if its spelling or the seed
    `dictionary` suggests a translation; otherwise the caller should copy it.
    """
    source = Cooccurrence(first, size, romanize)
    target = Cooccurrence(second, size, romanize)
    if not source.words or not target.words:
        return InductionResult((_build_case_mark_entries(), _build_case_mark_entries()), 0.0)
    ranked_pairs = sorted(
        (source.ranks[word], target.ranks[translation])
        for word, translation in dictionary
        if word in source.ranks and translation in target.ranks
    )
    matching = match_words(source, target, np.array(ranked_pairs, np.intp).reshape(-1, 2))
    weights = estimate_translation_weights(matching.scores, source, target)
    use_cognates = matching.spelling_reliability >= MIN_SPELLING_RELIABILITY
    reversed_dictionary = [(translation, word) for word, translation in dictionary]
    forward = _build_lexicon(weights, source, target, use_cognates, dictionary)
    backward = _build_lexicon(weights.T, target, source, use_cognates, reversed_dictionary)
    return InductionResult((forward, backward), matching.confidence)


def _build_case_mark_entries() -> Lexicon:
    return {mark: [(mark, 1.0)] for mark in CASE_MARKS}


def _build_entry(weights: Mapping[str, float]) -> list[tuple[str, float]]:
    top_translations = sorted(weights.items(), key=lambda pair: -pair[1])[:MAX_TRANSLATIONS]
    _, best_weight = top_translations[0]
    threshold = MIN_FRACTION_OF_BEST_WEIGHT * best_weight
    translations = [(word, weight) for word, weight in top_translations if weight >= threshold]
    total = sum(weight for _, weight in translations)
    return [(word, weight / total) for word, weight in translations]


def _build_lexicon(
    weights: Matrix,
    source: Cooccurrence,
    target: Cooccurrence,
    use_cognates: bool,
    dictionary: Sequence[tuple[str, str]],
) -> Lexicon:
    entries: Lexicon = {}
    top_columns = select_top_columns(weights, MAX_TRANSLATIONS)
    for word, probabilities, columns in zip(source.words, normalize_rows(weights), top_columns, strict=True):
        entries[word] = _build_entry({target.words[column]: float(probabilities[column]) for column in sorted(columns)})
    entries |= _translate_rare_words(entries, source, target, use_cognates)

    dictionary_translations = defaultdict(list)
    for word, translation in dictionary:
        dictionary_translations[word].append(translation)
    for word, translations in dictionary_translations.items():
        # A dictionary lists only lemmas, so it is interpolated with the induced entry, which has inflected forms.
        entry_weights = dict(entries.get(word, []))
        for translation in translations:
            entry_weights[translation] = entry_weights.get(translation, 0) + DICTIONARY_WEIGHT / len(translations)
        entries[word] = _build_entry(entry_weights)

    ordered_words = (*source.vocabulary, *dictionary_translations)
    return _build_case_mark_entries() | {word: entries[word] for word in ordered_words if word in entries}


def _translate_rare_words(matched: Lexicon, source: Cooccurrence, target: Cooccurrence, use_cognates: bool) -> Lexicon:
    """Translate a word that `matched` lacks as its cognate, or else like the matched word that it inflects."""
    target_vocabulary = set(target.vocabulary)
    rare_spellings = {}
    for word, spelling in islice(zip(source.vocabulary, source.spellings, strict=True), MAX_SPELLING_RANK):
        # A rare string that occurs in both corpora is usually a name, which should be copied.
        needs_entry = word not in matched and word not in target_vocabulary
        if needs_entry and len(spelling) >= MIN_SPELLING_LENGTH and spelling.isalpha():
            rare_spellings[word] = spelling
    cognates = find_most_similar(list(rare_spellings.values()), target.spellings[:MAX_SPELLING_RANK])
    inflections = find_most_similar(list(rare_spellings), source.words)
    entries: Lexicon = {}
    for word, cognate, inflection in zip(rare_spellings, cognates, inflections, strict=True):
        cognate_rank, cognate_similarity = cognate
        inflection_rank, inflection_similarity = inflection
        if use_cognates and cognate_similarity >= max(MIN_COGNATE_SIMILARITY, inflection_similarity):
            entries[word] = [(target.vocabulary[cognate_rank], 1.0)]
        elif inflection_similarity >= MIN_INFLECTION_SIMILARITY:
            entries[word] = list(matched[source.words[inflection_rank]])
    return entries
