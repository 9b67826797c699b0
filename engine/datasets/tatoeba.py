"""Tatoeba sentences, in the archive format of OPUS or of manythings.org."""

import re
from pathlib import Path

from engine.datasets.archives import extract_members, read_parallel_sets
from engine.datasets.dataset import Dataset, Splits
from engine.datasets.download import Fetcher, RemoteFile
from engine.datasets.splitting import split_parallel
from engine.errors import UserError
from engine.text.reading import read_lines

HOST = "https://object.pouta.csc.fi/OPUS-Tatoeba/v2023-04-12/moses"
MAX_HELD_OUT_PAIRS = 1000
_MAX_HELD_OUT_FRACTION = 0.05
_TABLE_NAME = re.compile(r"[a-z]{3}\.txt")


def _read_table(path: Path, first: str, second: str) -> list[list[str]]:
    """Read a manythings.org table, whose columns are English, the other language and the attribution."""
    if "en" not in (first, second):
        raise UserError(f"{path} pairs English with one other language, so --pair must include en.")
    columns: list[list[str]] = [[], []]
    for line_number, line in enumerate(read_lines(path), 1):
        if not line:
            continue
        if "\t" not in line:
            raise UserError(f"{path}, line {line_number}: expected English, a tab, and its translation.")
        for column, sentence in zip(columns, line.split("\t"), strict=False):
            column.append(sentence.strip())
    return columns if first == "en" else columns[::-1]


def _read_pairs(archive: Path, first: str, second: str) -> list[list[str]]:
    if archive.suffix.lower() != ".zip":
        return _read_table(archive, first, second)
    with extract_members(archive, _TABLE_NAME.fullmatch) as directory:
        for table in directory.iterdir():
            return _read_table(table, first, second)
    return read_parallel_sets(archive, [[f"Tatoeba.{first}-{second}.{language}" for language in (first, second)]])[0]


def _read_splits(fetcher: Fetcher, first: str, second: str) -> Splits:
    archive = fetcher.fetch_single_archive(RemoteFile(HOST, f"{first}-{second}.txt.zip"))
    texts = _read_pairs(archive, first, second)
    held_out_size = min(MAX_HELD_OUT_PAIRS, int(_MAX_HELD_OUT_FRACTION * len(texts[0])))
    splits = split_parallel(*texts, test=held_out_size, valid=held_out_size)
    # A sentence has one row per translation, so the monolingual files are deduplicated.
    return {**splits, "mono": [dict.fromkeys(half) for half in splits["mono"]]}


DATASET = Dataset(
    title="Tatoeba",
    credit="Sentences by the contributors to https://tatoeba.org, under CC BY 2.0 FR.\n"
    "The monolingual files are disjoint halves of the pairs that are in neither the valid nor the test set.",
    preset="small",
    pairs=("en-fr",),
    read_splits=_read_splits,
    allows_any_pair=True,
)
