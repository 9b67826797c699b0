"""Renders untrusted text literally, and in the number of terminal cells that Rich expects."""

import re
import unicodedata

from rich.cells import cell_len
from rich.text import Text

from engine.api import escape_control_characters

# Rich gives the spacing vowel signs of Indic scripts zero width, whereas tmux and most terminals give each one cell.
# Such a word is padded to the larger width, and the terminal driver moves the cursor to the column that Rich expects.
_PADDING = "\u2800"
_INDIC_WORD = "[\u0900-\u1cff\ua800-\uabff\u200c\u200d]+"
_INDIC_WORD_PATTERN = re.compile(_INDIC_WORD)
_PADDED_WORD_PATTERN = re.compile(f"({_INDIC_WORD})({_PADDING}+|(?=…))")


def _pad_word(match: re.Match[str]) -> str:
    spacing_mark_count = sum(unicodedata.category(character) == "Mc" for character in match[0])
    return match[0] + _PADDING * spacing_mark_count


def _anchor_word(match: re.Match[str]) -> str:
    width = cell_len(match[0])
    # Erase `width` cells, save the cursor, write the word, restore the cursor, and advance by `width`.
    return f"\x1b[{width}X\x1b7{match[1]}\x1b8\x1b[{width}C" if width else ""


def anchor_padded_words(output: str) -> str:
    """Replace the padding that `render_literal` added to `output` with cursor movements."""
    return _PADDED_WORD_PATTERN.sub(_anchor_word, output)


def render_literal(text: str, style: str = "") -> Text:
    """Render `text` on one line, without interpreting markup or escape sequences."""
    padded = _INDIC_WORD_PATTERN.sub(_pad_word, escape_control_characters(text))
    return Text.assemble((padded, style), end="")


def render_multiline(text: str, style: str = "") -> Text:
    """Render `text` as `render_literal` does, but keep its line breaks."""
    return Text("\n").join(render_literal(line, style) for line in text.split("\n"))


def format_size(byte_count: float) -> str:
    if byte_count >= 1e9:
        value, unit = byte_count / 1e9, "GB"
    elif byte_count >= 1e6:
        value, unit = byte_count / 1e6, "MB"
    else:
        value, unit = byte_count / 1e3, "kB"
    return f"{value:,.1f} {unit}" if value < 10 else f"{value:,.0f} {unit}"


def format_progress(fraction: float) -> str:
    """Round `fraction` down to a percentage, so that only a finished run shows 100%."""
    return f"{int(fraction * 100 + 1e-6)}%"


def format_synthetic_suffix(is_synthetic: bool) -> str:
    return " (synthetic)" if is_synthetic else ""
