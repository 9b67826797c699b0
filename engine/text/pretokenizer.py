"""Reversible tokenization of any line into lower-case words and symbols.

Case and spacing are encoded as marks, so that "The", "the" and "(the" count as one word in a small corpus.
A script that is written without spaces is split into units: characters with their vowel signs and tone marks.

    L'Europe, NATO.   <->   ⇧ l ￭'￭ ⇧ europe ￭, ⇪ nato ￭.
    我有3个。          <->   ￭我 ￭有 ￭ 3 ￭个 ￭。
"""

import re
import sys
from collections.abc import Callable
from typing import TypeVar

import regex

JOINER = "￭"
CAPITAL = "⇧"
UPPER = "⇪"
CASE_MARKS = (CAPITAL, UPPER)

_ESCAPE = "␛"
# The marks themselves, SentencePiece's two reserved characters, and the empty chunk between consecutive spaces.
_RESERVED = (JOINER, CAPITAL, UPPER, _ESCAPE, "▁", "▅", "")
_ESCAPED = {text: f"{_ESCAPE}{index}" for index, text in enumerate(_RESERVED)}
_UNESCAPED = {code: text for text, code in _ESCAPED.items()}
_ESCAPE_CODE = re.compile("|".join(_UNESCAPED))

# Line-break class SA is Thai, Lao, Khmer, Myanmar and related scripts. A run of katakana is nearly always one word.
_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Yi}\p{Line_Break=SA}]&&[\p{L}\p{Nl}]]"
_LEADING_VOWEL = r"\p{Logical_Order_Exception}"
_UNIT = (
    rf"\p{{Katakana}}(?<=\p{{L}})[\p{{Katakana}}\p{{M}}ーｰﾞﾟ]*|{_LEADING_VOWEL}?{_UNSPACED}"
    rf"(?:\p{{InSC=Invisible_Stacker}}{_UNSPACED}|[[\p{{M}}\p{{InSC=Vowel_Dependent}}ー]--{_LEADING_VOWEL}])*"
)
# Entities count as letters because Moses-tokenized corpora escape the apostrophe as `&apos;`.
_TOKEN = regex.compile(
    rf"(?V1s)((?:[a-zA-Z0-9]+|[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--{_UNSPACED}]+|&[a-z]+;)+)|({_UNIT})|(.)"
)
_UNSPACED_LETTER = regex.compile(f"(?V1){_UNSPACED}")
_FIRST_UNSPACED = "\u0e00"
# A fast filter: no unspaced letter precedes the Thai block, or is in the punctuation and symbol blocks.
_MAYBE_UNSPACED = re.compile(f"[{_FIRST_UNSPACED}-\u1cff\u2e80-\U0010ffff]")
_MAX_SEGMENTED_WORD_UNITS = 4

_MAX_CACHED_CHUNKS = 2**17
_MAX_CACHED_CHUNK_LENGTH = 24

Token = TypeVar("Token")
Tokens = TypeVar("Tokens")


def has_unspaced_script(text: str) -> bool:
    if text.isascii():
        return False
    candidate = _MAYBE_UNSPACED.search(text)
    return candidate is not None and _UNSPACED_LETTER.search(text, candidate.start()) is not None


def _capitalize_word(word: str) -> str:
    return word[:1].upper() + word[1:]


def _split_case_mark(word: str) -> tuple[str, ...]:
    """Return a case mark and the lower-case form of `word`, or `word` alone if it is lower-case or mixed-case."""
    lowercase = word.lower()
    if lowercase == word:
        return (word,)
    if _capitalize_word(lowercase) == word:
        return CAPITAL, lowercase
    if lowercase.upper() == word:
        return UPPER, lowercase
    return (word,)


def split_chunk(chunk: str) -> tuple[str, ...]:
    """Tokenize `chunk`, which is the text between two spaces."""
    if chunk.isalnum() and not has_unspaced_script(chunk):
        return _split_case_mark(chunk)
    if not chunk:
        return (_ESCAPED[""],)
    matches = _TOKEN.findall(chunk)
    tokens: list[str] = []
    prefix = ""
    previous_is_unit = False
    unit_count = 0
    for word, unit, symbol in matches:
        if not word:
            tokens.append(sys.intern(prefix + (unit or _ESCAPED.get(symbol, symbol))))
        else:
            if previous_is_unit:
                tokens.append(JOINER)  # A separate token, so that the unit has a single form.
            elif prefix:
                tokens[-1] += JOINER
            tokens += _split_case_mark(word)
        prefix = JOINER
        previous_is_unit = bool(unit)
        unit_count += previous_is_unit
    # A chunk of only a few units is a word of text that is already segmented.
    if unit_count == len(matches) and unit_count <= _MAX_SEGMENTED_WORD_UNITS:
        return (chunk,)
    return tuple(tokens)


class ChunkCache(dict[str, Tokens]):
    """A bounded cache of the results of `tokenize_chunk`."""

    def __init__(self, tokenize_chunk: Callable[[str], Tokens]) -> None:
        self._tokenize_chunk = tokenize_chunk

    def __missing__(self, chunk: str) -> Tokens:
        tokens = self._tokenize_chunk(chunk)
        if len(chunk) <= _MAX_CACHED_CHUNK_LENGTH:
            if len(self) >= _MAX_CACHED_CHUNKS:
                self.clear()
            self[chunk] = tokens
        return tokens

    def tokenize_line(self: "ChunkCache[tuple[Token, ...]]", line: str) -> list[Token]:
        tokens: list[Token] = []
        for chunk in line.split(" ") if line else ():
            tokens += self[chunk]
        return tokens


_chunk_cache = ChunkCache(split_chunk)


def split_words(line: str) -> list[str]:
    tokens = _chunk_cache.tokenize_line(line)
    # The comparison is a fast filter for the regular expression.
    starts_with_unit = line >= _FIRST_UNSPACED and _UNSPACED_LETTER.match(line)
    if starts_with_unit and len(tokens) > 1 and tokens[1].startswith(JOINER):
        tokens[0] = JOINER + tokens[0]  # The same form as in the middle of a line.
    return tokens


def _uppercase_first_word(text: str) -> str:
    word, space, remainder = text.partition(" ")
    return word.upper() + space + remainder


_RECASING_RULES = ((CAPITAL, f" {CAPITAL} ", _capitalize_word), (UPPER, f" {UPPER} ", _uppercase_first_word))


def join_words(tokens: list[str]) -> str:
    """Invert `split_words`. A model can generate marks at any position, so marks that apply to no word are removed."""
    line = " ".join(tokens)
    for mark, spaced_mark, recase in _RECASING_RULES:
        if mark in line:
            prefix, *marked_spans = f" {line}".split(spaced_mark)
            line = " ".join([prefix, *map(recase, marked_spans)])[1:]
    if CAPITAL in line or UPPER in line:
        line = " ".join(filter(None, line.replace(CAPITAL, "").replace(UPPER, "").split(" ")))
    if JOINER in line:
        line = line.replace(f" {JOINER}", JOINER).replace(f"{JOINER} ", "").replace(JOINER, "")
    if _ESCAPE in line:
        line = _ESCAPE_CODE.sub(lambda match: _UNESCAPED[match[0]], line)
    return line
