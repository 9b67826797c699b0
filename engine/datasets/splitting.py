"""Splitting a parallel corpus so that no monolingual line has its translation in the other language's file."""

import random
from collections.abc import Sequence

from engine.errors import UserError

SPLIT_SEED = 1
_MAX_HELD_OUT_GROUP_SIZE = 10


def split_parallel(
    first: Sequence[str], second: Sequence[str], **held_out_sizes: int
) -> dict[str, tuple[list[str], list[str]]]:
    """Return a parallel set for each of `held_out_sizes`, and under "mono" one half of the other rows per language."""
    groups = _group_connected_rows(first, second)
    random.Random(SPLIT_SEED).shuffle(groups)
    splits: dict[str, tuple[list[str], list[str]]] = {name: ([], []) for name in (*held_out_sizes, "mono")}
    first_mono, second_mono = splits["mono"]
    for rows in groups:
        incomplete_names = [name for name, size in held_out_sizes.items() if len(splits[name][0]) < size]
        if incomplete_names and len(rows) <= _MAX_HELD_OUT_GROUP_SIZE:
            # The group's other rows are discarded, because they would leak the held-out pair.
            first_held_out, second_held_out = splits[incomplete_names[0]]
            first_held_out.append(first[rows[0]])
            second_held_out.append(second[rows[0]])
        elif len(first_mono) <= len(second_mono):
            first_mono.extend(first[row] for row in rows)
        else:
            second_mono.extend(second[row] for row in rows)
    if not all(first_lines and second_lines for first_lines, second_lines in splits.values()):
        raise UserError(f"{len(first):,} sentence pairs are too few, or have too many duplicates, to split.")
    return splits


def _group_connected_rows(first: Sequence[str], second: Sequence[str]) -> list[list[int]]:
    """Return the connected components (by union-find) of the rows that have a sentence in common in either language."""
    parents = list(range(len(first)))

    def find_root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    for sentences in (first, second):
        first_rows: dict[str, int] = {}
        for row, sentence in enumerate(sentences):
            # Some duplicates differ only in case, spacing or punctuation.
            normalized = "".join(filter(str.isalnum, sentence.casefold()))
            parents[find_root(row)] = find_root(first_rows.setdefault(normalized, row))
    groups: dict[int, list[int]] = {}
    for row in range(len(first)):
        if first[row] and second[row]:
            groups.setdefault(find_root(row), []).append(row)
    return list(groups.values())
