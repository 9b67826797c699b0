"""Detection of degenerate translations: copies, empty lines, repetitions and the wrong language."""

import re
from collections.abc import Iterable, Sequence

from engine.text.language_id import LanguageIdentifier
from engine.text.pretokenizer import has_unspaced_script, split_words

# The leading literal lets the regex engine skip from space to space.
_TRIPLED_WORD = re.compile(r" ([^ ]++) \1 \1(?![^ ])")
_MIN_SOURCE_LANGUAGE_LOG_ODDS = 3.0
_MAX_DEGENERATE_FRACTION = 0.5


def has_repetition(line: str) -> bool:
    """Return whether a word occurs three times in a row. In scripts without spaces, each character is a word."""
    words = " ".join(split_words(line)) if has_unspaced_script(line) else line
    return _TRIPLED_WORD.search(f" {words}") is not None


def is_copy(source: str, hypothesis: str) -> bool:
    return bool(source) and hypothesis == source


def count_degenerate_lines(sources: Sequence[str], hypotheses: Sequence[str]) -> dict[str, int]:
    return {
        "lines": len(hypotheses),
        "empty": hypotheses.count(""),
        "copies": sum(is_copy(source, hypothesis) for source, hypothesis in zip(sources, hypotheses, strict=True)),
        "repetitions": sum(map(has_repetition, hypotheses)),
    }


def detect_degeneration(
    sources: Sequence[str], hypotheses: Sequence[str], source_text: Iterable[str], target_text: Iterable[str]
) -> str | None:
    """Describe the degeneration that affects most of `hypotheses`, or return None.

    `source_text` and `target_text` are authentic samples of the two languages, which train the language identifier.
    """
    max_count = _MAX_DEGENERATE_FRACTION * len(hypotheses)
    counts = count_degenerate_lines(sources, hypotheses)
    if counts["copies"] > max_count:
        return "copies its input"
    if counts["empty"] > max_count:
        return "writes empty lines"
    identifier = LanguageIdentifier(source_text, target_text)
    untranslated_count = sum(identifier.compute_log_odds(line) > _MIN_SOURCE_LANGUAGE_LOG_ODDS for line in hypotheses)
    return "answers in the wrong language" if untranslated_count > max_count else None
