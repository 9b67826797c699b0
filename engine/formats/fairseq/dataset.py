"""Writing the data directory that fairseq-preprocess would, one shard at a time and without fairseq.

The joint dictionary lists our subwords in order, so from FIRST_TOKEN_ID on fairseq's token ids equal ours.
"""

import struct
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from engine.errors import TaskError
from engine.files import open_atomic, write_atomic
from engine.formats.fairseq.tokenizer import FIRST_TOKEN_ID
from engine.store.corpus import Corpus
from engine.text.subwords import EOS, SubwordTokenizer

_FAIRSEQ_EOS = 2
_DTYPE_CODES = {"uint16": 8, "int32": 4}
_CHUNK_BYTES = 1 << 22
_MAX_VALID_PAIR_COUNT = 1000
_VALID_PAIR_INTERVAL = 100
_SPLITS = ("train", "valid")

type _EncodedPair = tuple[list[int], ...]


@dataclass
class DataSummary:
    paths: list[Path]
    skip_counts: dict[str, int]
    """The number of pairs left out, by reason."""
    target_vocabulary_ids: list[list[int]]
    """For each language, EOS and the ids of the tokens that occur in it."""


class _DatasetWriter:
    """Writes one language of one split in the format of fairseq's MMapIndexedDataset."""

    def __init__(self, token_file: IO[bytes], length_file: IO[bytes], dtype: str) -> None:
        self._token_file = token_file
        self._length_file = length_file
        self._dtype = np.dtype(dtype)
        self.line_count = 0

    def write_sentences(self, sentences: list[list[int]]) -> NDArray[np.integer]:
        """Append `sentences`, each followed by EOS, and return the ids written."""
        token_ids = np.fromiter(chain.from_iterable((*sentence, _FAIRSEQ_EOS) for sentence in sentences), self._dtype)
        self._token_file.write(token_ids.tobytes())
        self._length_file.write(np.array([len(sentence) + 1 for sentence in sentences], np.int32).tobytes())
        self.line_count += len(sentences)
        return token_ids

    def _read_length_chunks(self) -> Iterator[NDArray[np.int32]]:
        self._length_file.seek(0)
        while chunk := self._length_file.read(_CHUNK_BYTES):
            yield np.frombuffer(chunk, np.int32)

    def write_index(self, index_file: IO[bytes]) -> None:
        """Write the header, then every sentence's length, then every sentence's byte offset."""
        index_file.write(b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, _DTYPE_CODES[self._dtype.name], self.line_count))
        for lengths in self._read_length_chunks():
            index_file.write(lengths.tobytes())
        token_count = 0
        for lengths in self._read_length_chunks():
            end_offsets = token_count + np.cumsum(lengths, dtype=np.int64)
            index_file.write(((end_offsets - lengths) * self._dtype.itemsize).tobytes())
            token_count = end_offsets[-1]


@contextmanager
def _open_dataset(prefix: Path, vocabulary_size: int) -> Iterator[_DatasetWriter]:
    with open_atomic(Path(f"{prefix}.bin")) as token_file, tempfile.TemporaryFile(dir=prefix.parent) as length_file:
        writer = _DatasetWriter(token_file, length_file, "uint16" if vocabulary_size < 2**16 else "int32")
        yield writer
        with open_atomic(Path(f"{prefix}.idx")) as index_file:
            writer.write_index(index_file)


def list_dictionary_tokens(subwords: SubwordTokenizer) -> list[str]:
    return [subwords.get_token_name(token_id) for token_id in range(FIRST_TOKEN_ID, len(subwords))]


def iterate_corpus_shards(corpus: Corpus) -> Iterator[list[list[str]]]:
    """Yield the aligned lines of each shard, in the order of `corpus.languages`."""
    for _, edge in corpus.iterate_edges():
        yield [edge[language].lines for language in corpus.languages]


def _select_split(pair_index: int) -> str:
    """fairseq requires a valid split, so the first pair of every hundred is held out, up to a thousand pairs."""
    block_index, offset = divmod(pair_index, _VALID_PAIR_INTERVAL)
    return "valid" if offset == 0 and block_index < _MAX_VALID_PAIR_COUNT else "train"


def _write_dictionaries(paths: Sequence[Path], subwords: SubwordTokenizer, token_counts: NDArray[np.int64]) -> None:
    entries = zip(list_dictionary_tokens(subwords), token_counts[FIRST_TOKEN_ID:], strict=True)
    content = "".join(f"{token} {count}\n" for token, count in entries).encode()
    for path in paths:
        write_atomic(path, content)


def write_data_directory(
    directory: Path,
    languages: Sequence[str],
    shards: Iterable[Sequence[list[str]]],
    subwords: SubwordTokenizer,
    max_length: int,
) -> DataSummary:
    """Binarize `shards`, each of which holds aligned lines for each language. Both directions read the same files."""
    vocabulary_size = len(subwords)
    language_pair = "-".join(languages)
    token_counts = np.zeros((len(languages), vocabulary_size), np.int64)
    skip_counts: Counter[str] = Counter()
    dataset_paths = []
    with ExitStack() as stack:
        writers: dict[str, list[_DatasetWriter]] = {split: [] for split in _SPLITS}
        for split, language in product(_SPLITS, languages):
            prefix = directory / f"{split}.{language_pair}.{language}"
            writers[split].append(stack.enter_context(_open_dataset(prefix, vocabulary_size)))
            dataset_paths += [Path(f"{prefix}.bin"), Path(f"{prefix}.idx")]
        pair_count = 0
        for shard in shards:
            pairs_by_split: dict[str, list[_EncodedPair]] = {split: [] for split in _SPLITS}
            for pair in zip(*(map(subwords.encode, lines) for lines in shard), strict=True):
                if not all(pair):
                    skip_counts["empty"] += 1
                elif max(map(len, pair)) > max_length:
                    skip_counts["too long"] += 1
                else:
                    pairs_by_split[_select_split(pair_count)].append(pair)
                    pair_count += 1
            for split, pairs in pairs_by_split.items():
                for language_index, writer in enumerate(writers[split]):
                    token_ids = writer.write_sentences([pair[language_index] for pair in pairs])
                    token_counts[language_index] += np.bincount(token_ids, minlength=vocabulary_size)
        if not writers["train"][0].line_count:
            raise TaskError(f"the corpus has no usable pairs: all are {' or '.join(skip_counts) or 'held out'}")

    dictionary_paths = [directory / f"dict.{language}.txt" for language in languages]
    _write_dictionaries(dictionary_paths, subwords, token_counts.sum(axis=0))
    target_vocabulary_ids = []
    for language_counts in token_counts:
        used_ids = np.flatnonzero(language_counts[FIRST_TOKEN_ID:]) + FIRST_TOKEN_ID
        target_vocabulary_ids.append([EOS, *used_ids.tolist()])
    return DataSummary(dictionary_paths + dataset_paths, dict(skip_counts), target_vocabulary_ids)
