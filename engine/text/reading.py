"""Reading and validating input text files. The file name determines the format and the compression."""

import io
import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO

from xopen import xopen

from engine.errors import UserError
from engine.text.sgml import extract_segments, strip_talk_markup

MAX_LINE_CHARACTERS = 1_000_000
MAX_INNER_CARRIAGE_RETURNS = 10

_COMPRESSION_SUFFIXES = {".gz", ".xz", ".bz2", ".zst"}
_SGML_SUFFIXES = {".sgm", ".sgml", ".xml"}
_BYTE_ORDER_MARK = "\ufeff"


def clean_line(line: str) -> str:
    """Strip `line`, replace its line feeds with spaces and normalize it to NFC. The function is idempotent."""
    line = line.strip()
    # A byte-order mark can start any line of files that were concatenated.
    while line.startswith(_BYTE_ORDER_MARK):
        line = line.lstrip(_BYTE_ORDER_MARK).lstrip()
    return unicodedata.normalize("NFC", line.replace("\n", " "))


def _is_valid_text(text: str) -> bool:
    """Check that `text` has no NUL and no surrogates, which represent the bytes that could not be decoded."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return "\0" not in text


def find_line_error(line: str, encoding: str = "utf-8", *, is_only_line: bool = False) -> str | None:
    """Return the reason why `line`, decoded with surrogateescape, is not a valid sentence, or None."""
    if not _is_valid_text(line):
        cause = ": it has NUL bytes, as UTF-16, archives and other binary files do" if "\0" in line else ""
        return (
            f"not {encoding} text{cause}. Save it as UTF-8, or for a corpus name its encoding, "
            'as in data.encoding = "latin-1" or "utf-16"'
        )
    if "\r" in line and line.strip().count("\r") > (0 if is_only_line else MAX_INNER_CARRIAGE_RETURNS):
        return "lines end with carriage returns (CR) alone. Save it with LF or CRLF line ends"
    if len(line) > MAX_LINE_CHARACTERS:
        return f"over {MAX_LINE_CHARACTERS:,} characters. Put one sentence on each line"
    return None


def read_stream(stream: IO[bytes], name: str, encoding: str = "utf-8") -> Iterator[str]:
    """Yield the cleaned lines of `stream`, including blank ones. Only a line feed ends a line."""
    text = io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="\n")
    read_line = partial(text.readline, MAX_LINE_CHARACTERS + 1)
    for line_number, line in enumerate(iter(read_line, ""), 1):
        is_only_line = line_number == 1 and not line.endswith("\n")
        if error := find_line_error(line, encoding, is_only_line=is_only_line):
            raise UserError(f"{name}, line {line_number}: {error}")
        if line != _BYTE_ORDER_MARK:
            yield clean_line(line)


def _reject_utf8_file(path: Path, encoding: str) -> None:
    """Raise if `path` is non-ASCII UTF-8, which an `encoding` such as Latin-1 would decode wrongly without an error."""
    with xopen(path, "rb", threads=0) as stream:
        prefix = (stream.read(2**20) + stream.readline(MAX_LINE_CHARACTERS)).decode(errors="surrogateescape")
    if not prefix.isascii() and _is_valid_text(prefix):
        raise UserError(
            f'{path} is UTF-8, but data.encoding = "{encoding}" applies to every file. '
            "Save all the files as UTF-8, and remove the setting"
        )


def read_lines(path: Path, encoding: str = "utf-8", language: str | None = None) -> Iterator[str]:
    uncompressed_path = path.with_suffix("") if path.suffix.lower() in _COMPRESSION_SUFFIXES else path
    try:
        if not encoding.startswith("utf-8"):
            _reject_utf8_file(path, encoding)
        with xopen(path, "rb", threads=0) as stream:
            lines = read_stream(stream, str(path), encoding)
            if uncompressed_path.suffix.lower() in _SGML_SUFFIXES:
                lines = map(clean_line, extract_segments("\n".join(lines), str(path), language))
            elif ".tags." in path.name:
                lines = map(clean_line, strip_talk_markup(lines))
            yield from lines
    except UserError:
        raise
    except Exception as error:  # Each decompressor and codec raises a different class.
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def read_parallel(
    paths: Sequence[Path], encoding: str = "utf-8", languages: Sequence[str] | None = None
) -> list[list[str]]:
    """Read the line-aligned files `paths`. Blank lines are preserved, except after the last non-blank line of any."""
    texts = [
        list(read_lines(path, encoding, languages[index] if languages else None)) for index, path in enumerate(paths)
    ]
    line_count = max((line_number for lines in texts for line_number, line in enumerate(lines, 1) if line), default=0)
    if not line_count:
        raise UserError(f"{paths[0]} has no sentences")
    if any(len(lines) < line_count for lines in texts):
        counts = " and ".join(f"{path} has {len(lines)}" for path, lines in zip(paths, texts, strict=True))
        raise UserError(f"parallel files need the same number of lines, but {counts}")
    return [lines[:line_count] for lines in texts]


def _parse_field(text: str) -> str:
    """Clean `text`, and remove the CSV quoting that a spreadsheet adds."""
    text = clean_line(text)
    is_quoted = len(text) > 2 and text[0] == text[-1] == '"'
    return clean_line(text[1:-1].replace('""', '"')) if is_quoted else text


def read_dictionary(path: Path, encoding: str, languages: Sequence[str]) -> list[list[str]]:
    """Return the two columns of `path`, without duplicate entries. Tab-separated fields may have several words."""
    entries: dict[tuple[str, ...], None] = {}
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        fields = line.split("\t") if "\t" in line else line.split()
        entry = tuple(filter(None, map(_parse_field, fields)))
        if not entry:
            continue
        if len(entry) != 2:
            raise UserError(
                f"{path}, line {line_number}: a dictionary needs two columns, but {line[:80]!r} has {len(entry)}. "
                f"Write the {languages[0]} word, a tab, then the {languages[1]} word"
            )
        is_header = not entries and " ".join(entry).lower() == " ".join(languages).lower()
        if not is_header:
            entries[entry] = None
    if not entries:
        raise UserError(f"{path} has no entries")
    return [list(column) for column in zip(*entries, strict=True)]
