"""Inducing the lexicons that agents share, seeded by the user's dictionary if there is one."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from engine.agents.lexicons import save_lexicons
from engine.job import Job
from engine.plan.task_results import LexiconResult
from engine.plan.task_settings import LexiconSettings
from engine.roles import DICTIONARY
from engine.statistical.lexicon.induction import induce_lexicons
from engine.statistical.truecasing import remove_case_marks
from engine.text.pretokenizer import JOINER, split_words
from engine.text.sampling import sample_evenly

_MAX_LINES = 200_000


def induce_run_lexicons(job: Job[LexiconSettings]) -> LexiconResult:
    first, second = (
        [split_words(line) for line in sample_evenly(text, _MAX_LINES)] for text in job.open_monolingual_texts()
    )
    word_counts = [Counter(chain.from_iterable(corpus)) for corpus in (first, second)]
    has_dictionary = bool(DICTIONARY.select_members(job.inputs))
    dictionary = []
    if has_dictionary:
        dictionary = _select_word_pairs(*(job.open_text(DICTIONARY, language) for language in job.languages))
    seed_pairs = [
        (_select_corpus_form(word, word_counts[0]), _select_corpus_form(translation, word_counts[1]))
        for word, translation in dictionary
    ]
    lexicons, confidence = induce_lexicons(first, second, job.settings["size"], job.settings["romanise"], seed_pairs)
    save_lexicons(job.output, lexicons)

    result = LexiconResult(entries=[len(lexicon) for lexicon in lexicons], confidence=confidence)
    if has_dictionary:
        coverage = [_compute_coverage({pair[index] for pair in seed_pairs}, word_counts[index]) for index in (0, 1)]
        result["dictionary"] = {"entries": len(dictionary), "coverage": coverage}
    return result


def _select_word_pairs(first_column: Sequence[str], second_column: Sequence[str]) -> list[tuple[str, str]]:
    """Return the distinct entries that have one word in each column. A lexicon cannot hold phrases."""
    pairs = []
    for entry in zip(first_column, second_column, strict=True):
        words, translations = (remove_case_marks(split_words(text)) for text in entry)
        if len(words) == len(translations) == 1:
            pairs.append((words[0], translations[0]))
    if phrase_count := len(first_column) - len(pairs):
        logging.warning("left out %d dictionary entries of more than one word a side", phrase_count)
    return list(dict.fromkeys(pairs))


def _select_corpus_form(word: str, word_counts: Counter[str]) -> str:
    """In text without spaces, a word usually carries the joiner prefix."""
    return JOINER + word if word_counts[JOINER + word] > word_counts[word] else word


def _compute_coverage(dictionary_words: set[str], word_counts: Counter[str]) -> float:
    """Return the fraction of running words, punctuation aside, that are in `dictionary_words`."""
    running_words = Counter({word: count for word, count in word_counts.items() if word.strip(JOINER)[:1].isalnum()})
    return sum(running_words[word] for word in dictionary_words) / max(running_words.total(), 1)
