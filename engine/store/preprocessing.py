"""Validating and cleaning a run's input files into content-keyed texts, before any training."""

import glob
import hashlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from engine.config.data import Data, resolve_path
from engine.errors import UserError
from engine.plan.corpus_metadata import TextMetadata
from engine.plan.labels import TaskKind
from engine.plan.task import compute_content_key
from engine.roles import DICTIONARY, MONO, TextSet
from engine.store.artifacts import Artifact
from engine.text.indexed import write_indexed_text
from engine.text.language_id import LanguageIdentifier
from engine.text.reading import read_dictionary, read_lines, read_parallel
from engine.text.sampling import sample_evenly, sample_stream

_MIN_TSV_LINE_FRACTION = 0.9
"""A file is taken to be tab-separated if at least this fraction of its lines contain a tab."""
_SAMPLE_LINE_COUNT = 2000
_MIN_SWAPPED_PAIR_COUNT = 20
_MIN_SWAPPED_RATIO = 5
_MIN_LOG_ODDS_MARGIN = 1.0

_ParallelLines = list[list[str]]
"""The aligned lines of each language, in the order of `data.languages`."""


def read_texts(data: Data, config_directory: Path, staging_directory: Path | None = None) -> dict[str, TextMetadata]:
    """Return each text's metadata by role. Given `staging_directory`, also write each text there under its key."""
    for path in data.list_files(config_directory):
        _check_is_file(path)
    parallel_sets = {
        text_set: _read_parallel_set(text_set, paths, data)
        for text_set, paths in data.list_parallel_files(config_directory).items()
    }
    readers = []
    for language_index, (language, paths) in enumerate(data.list_mono_files(config_directory).items()):
        held_out_lines = {line for parallel_lines in parallel_sets.values() for line in parallel_lines[language_index]}
        readers.append(_MonolingualReader(paths, data.encoding, language, held_out_lines))
    if data.dictionary:
        dictionary_path = resolve_path(config_directory, data.dictionary)
        parallel_sets[DICTIONARY] = read_dictionary(dictionary_path, data.encoding, data.languages)

    texts = {}
    for text_set, parallel_lines in parallel_sets.items():
        for language, lines in zip(data.languages, parallel_lines, strict=True):
            texts[text_set.get_role(language)] = _store_text(lines, staging_directory)
    for reader in readers:
        texts[MONO.get_role(reader.language)] = _store_monolingual_text(reader, data, staging_directory)
    _check_texts_differ(*readers)
    _check_language_order(parallel_sets, *readers)
    return texts


def _check_is_file(path: Path) -> None:
    try:
        if path.is_file():
            return
        if path.is_dir():
            raise UserError(f"{path} is a directory. Name its files, or for data.mono a glob such as {path / '*.txt'}")
        if path.exists():
            raise UserError(f"{path} is not a regular file. Save its text to one")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    cause = "no file matches" if glob.has_magic(str(path)) else "no such file"
    raise UserError(f"cannot read {path}: {cause}. Paths are relative to the experiment's file")


def _read_parallel_set(text_set: TextSet, paths: Sequence[Path], data: Data) -> _ParallelLines:
    parallel_lines = read_parallel(paths, data.encoding, data.languages)
    if parallel_lines[0] == parallel_lines[1]:
        raise UserError(f"{text_set.config_key} gives the same text for both languages: {paths[0]} and {paths[1]}")
    for path, lines in zip(paths, parallel_lines, strict=True):
        if not any(lines):
            raise UserError(f"{path} has no sentences")
    return parallel_lines


class _MonolingualReader:
    """Iterates over the lines of `paths`, except blank lines and `held_out_lines`. Each pass resets the counts."""

    def __init__(self, paths: Sequence[Path], encoding: str, language: str, held_out_lines: set[str]) -> None:
        self.language = language
        self._paths = paths
        self._encoding = encoding
        self._held_out_lines = held_out_lines
        self.blank_count = self.held_out_count = self.line_count = 0
        self.paths_by_digest: dict[bytes, Path] = {}
        self.sample_lines: list[str] = []
        """Evenly spaced lines, for language identification."""

    def __iter__(self) -> Iterator[str]:
        self.blank_count = self.held_out_count = self.line_count = 0
        self.sample_lines = []
        sample_stride = 1
        for path in self._paths:
            for line in self._read_sentences(path):
                if line in self._held_out_lines:
                    self.held_out_count += 1
                    continue
                if self.line_count % sample_stride == 0:
                    self.sample_lines.append(line)
                    if len(self.sample_lines) == 2 * _SAMPLE_LINE_COUNT:
                        self.sample_lines = self.sample_lines[::2]
                        sample_stride *= 2
                self.line_count += 1
                yield line
        if not self.line_count:
            file_names = ", ".join(map(str, self._paths))
            qualifier = " outside the valid and test sets" if self.held_out_count else ""
            raise UserError(f"{file_names} has no sentences{qualifier}")

    def _read_sentences(self, path: Path) -> Iterator[str]:
        sentence_count = tab_line_count = 0
        digest = hashlib.sha256()
        for line in read_lines(path, self._encoding, self.language):
            if not line:
                self.blank_count += 1
                continue
            sentence_count += 1
            if "\t" in line:
                tab_line_count += 1
            digest.update(f"{line}\n".encode())
            yield line
        if not sentence_count:
            return
        if tab_line_count >= _MIN_TSV_LINE_FRACTION * sentence_count:
            raise UserError(
                f"{path} looks like a tab-separated parallel file: {tab_line_count} of {sentence_count} lines have a "
                "tab. Give one language, one sentence a line; `cut -f1` extracts a column"
            )
        self.paths_by_digest[digest.digest()] = path


def _store_monolingual_text(reader: _MonolingualReader, data: Data, staging_directory: Path | None) -> TextMetadata:
    lines: Iterable[str] = reader
    if data.max_lines:
        # Counting first takes a second pass, but needs no memory or disk space for the discarded lines.
        # Each language has a separate seed, or line-aligned files would keep the same rows.
        line_count = sum(1 for _ in reader)
        lines = sample_stream(reader, line_count, data.max_lines, f"{data.sample_seed}/{reader.language}")
    text = _store_text(lines, staging_directory)
    return replace(
        text,
        blank_lines=reader.blank_count,
        held_out_lines=reader.held_out_count,
        capped_lines=reader.line_count - text.lines,
    )


def _check_texts_differ(first: _MonolingualReader, second: _MonolingualReader) -> None:
    for digest, first_path in first.paths_by_digest.items():
        second_path = second.paths_by_digest.get(digest)
        if second_path == first_path:
            raise UserError(f"data.mono gives the same file for both languages: {first_path}")
        if second_path:
            raise UserError(f"data.mono gives the same text for both languages: {first_path} and {second_path}")


def _check_language_order(
    parallel_sets: dict[TextSet, _ParallelLines], first: _MonolingualReader, second: _MonolingualReader
) -> None:
    """Reject a set whose languages are swapped, which would otherwise show only in final scores near zero."""
    if not parallel_sets:
        return
    identifier = LanguageIdentifier(first.sample_lines, second.sample_lines)
    for text_set, parallel_lines in parallel_sets.items():
        first_lines, second_lines = (sample_evenly(lines, _SAMPLE_LINE_COUNT) for lines in parallel_lines)
        margins = [
            identifier.compute_log_odds(first_line) - identifier.compute_log_odds(second_line)
            for first_line, second_line in zip(first_lines, second_lines, strict=True)
        ]
        ordered_count = sum(margin > _MIN_LOG_ODDS_MARGIN for margin in margins)
        swapped_count = sum(margin < -_MIN_LOG_ODDS_MARGIN for margin in margins)
        if swapped_count >= _MIN_SWAPPED_PAIR_COUNT + _MIN_SWAPPED_RATIO * ordered_count:
            raise UserError(
                f"{text_set.config_key} and data.mono have their languages in opposite orders. "
                f"Give {first.language} first and {second.language} second in both"
            )


def _store_text(lines: Iterable[str], staging_directory: Path | None) -> TextMetadata:
    digest = hashlib.sha256()
    line_count = byte_count = 0

    def encode_lines() -> Iterator[bytes]:
        nonlocal line_count, byte_count
        for line in lines:
            encoded_line = f"{line}\n".encode()
            digest.update(encoded_line)
            line_count += 1
            byte_count += len(encoded_line)
            yield encoded_line

    if staging_directory is None:
        deque(encode_lines(), maxlen=0)  # consume the iterator
    else:
        write_indexed_text(staging_directory / "unnamed", encode_lines())
    key = compute_content_key(TaskKind.TEXT, digest.hexdigest())
    if staging_directory and not (staging_directory / key).exists():
        text_directory = (staging_directory / "unnamed").rename(staging_directory / key)
        Artifact(text_directory).write_manifest({}, {"lines": line_count})
    return TextMetadata(key, line_count, byte_count)
