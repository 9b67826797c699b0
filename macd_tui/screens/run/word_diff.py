"""Highlights the words in which one sentence differs from another."""

import re
from difflib import SequenceMatcher

from rich.text import Text

from engine.api.corpus.pair_search import WORD_PATTERN
from macd_tui.text import render_literal
from macd_tui.theme import MUTED

CHANGED_STYLE = "underline yellow"
_MAX_CHARACTERS = 2000
"""Longer sentences are truncated, because the comparison takes quadratic time."""
_CAPTURED_WORD_PATTERN = re.compile(rf"({WORD_PATTERN})")


def render_sentence(sentence: str | None, original: str | None = None) -> Text:
    """Render `sentence`, which is None if its shard is not translated yet.

    Words that `original` lacks are underlined, and a caret marks where words of `original` were deleted.
    """
    if not sentence:
        return Text("(not translated yet)" if sentence is None else "(empty)", f"italic {MUTED}")
    ellipsis = "…" if len(sentence) > _MAX_CHARACTERS else ""
    sentence = sentence[:_MAX_CHARACTERS]
    if original is None:
        return render_literal(sentence + ellipsis)
    parts = _CAPTURED_WORD_PATTERN.split(sentence)
    separators, words = parts[::2], parts[1::2]
    original_words = _CAPTURED_WORD_PATTERN.findall(original[:_MAX_CHARACTERS])
    result = Text()
    for operation, _, _, start, stop in SequenceMatcher(None, original_words, words, autojunk=False).get_opcodes():
        if operation == "delete":
            result.append("‸", "yellow")
        else:
            result += render_literal(separators[start])
            span = "".join(parts[2 * start + 1 : 2 * stop])
            result += render_literal(span, "" if operation == "equal" else CHANGED_STYLE)
    return result.append(ellipsis)
