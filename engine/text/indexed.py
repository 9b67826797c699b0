"""A text file with an index of line offsets, for random access to its lines."""

import os
import struct
import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from pathlib import Path
from typing import overload

from engine.errors import CorruptArtifactError

TEXT_FILE = "text.txt"
_INDEX_FILE = "offsets.bin"
_OFFSET_BYTES = 8
_BLOCK_LINES = 1000


def write_indexed_text(directory: Path, lines: Iterable[bytes]) -> None:
    """Write `lines`, each of which must end with a line feed, and their index into `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    remaining_lines = iter(lines)
    with (directory / TEXT_FILE).open("wb") as text_file, (directory / _INDEX_FILE).open("wb") as index_file:
        index_file.write(bytes(_OFFSET_BYTES))
        while block := list(islice(remaining_lines, _BLOCK_LINES)):
            _, *end_offsets = accumulate(map(len, block), initial=text_file.tell())
            index_file.write(struct.pack(f"<{len(end_offsets)}Q", *end_offsets))
            text_file.write(b"".join(block))


class _RandomAccessFile:
    """Uses pread rather than mmap: mapped pages count towards a job's memory limit, and grow with the corpus."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self.size = os.fstat(self._descriptor).st_size

    def read_range(self, start: int, stop: int) -> bytes:
        if not start <= stop <= self.size:
            raise CorruptArtifactError(self.path)
        data = os.pread(self._descriptor, stop - start, start)
        if len(data) < stop - start:
            raise CorruptArtifactError(self.path)
        return data


class IndexedText(Sequence[str]):
    def __init__(self, directory: Path) -> None:
        self._text_file = _RandomAccessFile(directory / TEXT_FILE)
        self._index_file = _RandomAccessFile(directory / _INDEX_FILE)
        self._line_indices = range(self._index_file.size // _OFFSET_BYTES - 1)

    def __len__(self) -> int:
        return len(self._line_indices)

    def __iter__(self) -> Iterator[str]:
        for start in self._line_indices[::_BLOCK_LINES]:
            yield from self[start : start + _BLOCK_LINES]

    def read_bytes(self, start: int, stop: int) -> bytes:
        """Return the lines from index `start` up to `stop`, with their line feeds."""
        start, stop = min(start, len(self)), min(stop, len(self))
        offsets = self._index_file.read_range(start * _OFFSET_BYTES, (stop + 1) * _OFFSET_BYTES)
        start_offset = int.from_bytes(offsets[:_OFFSET_BYTES], "little")
        stop_offset = int.from_bytes(offsets[-_OFFSET_BYTES:], "little")
        return self._text_file.read_range(start_offset, stop_offset)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        selection = self._line_indices[index]
        if not isinstance(selection, range):
            return self.read_bytes(selection, selection + 1)[:-1].decode()
        if selection and selection.step == 1:
            return self.read_bytes(selection.start, selection.stop).decode().split("\n")[:-1]
        return [self[line_index] for line_index in selection]
