"""Searching, sampling and filtering the pairs of a node.

A `PairFilter` yields after each shard, so that its caller can show partial results and cancel it.
"""

import heapq
import random
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

from engine.analysis.degeneration import has_repetition, is_copy
from engine.api.corpus.corpus_reader import CorpusReader, Node
from engine.errors import UserError
from engine.text.reading import clean_line

_UNSPACED_CHARACTERS = "\u3040-\u30ff\u3400-\u9fff"
_PUNCTUATION = r""".,;:!?"'()«»“”’،؟।、。，！？"""
WORD_PATTERN = rf"[{_UNSPACED_CHARACTERS}{_PUNCTUATION}]|[^\s{_UNSPACED_CHARACTERS}{_PUNCTUATION}]+"
"""Matches a word, for comparing sentences. In Chinese and Japanese, each character is a word."""
_WORD_REGEX = re.compile(WORD_PATTERN)

_MAX_MATCHES = 10_000
_MAX_ROUND_TRIP_MATCHES = 500
_SAMPLE_SIZE = 100


class PairMatch(NamedTuple):
    line: int
    """The line index, starting at 0."""
    source: str
    target: str
    note: str = ""


@dataclass(frozen=True)
class SearchProgress:
    matches: list[PairMatch]
    match_count: int
    """Exceeds `len(matches)` if `matches` is truncated."""
    fraction_read: float


PairFilter = Callable[[CorpusReader, Node], Iterator[SearchProgress]]


def search_shard(reader: CorpusReader, node: Node, shard_index: int, text: str) -> list[PairMatch]:
    """Return the pairs whose source or target contains `text`, ignoring case."""
    query = clean_line(text).casefold()
    return [
        PairMatch(line_index, source, target)
        for line_index, source, target in _read_pairs(reader, node, shard_index)
        if query in source.casefold() or query in target.casefold()
    ]


def sample_line_indices(
    reader: CorpusReader, nodes: Iterable[Node], count: int, seed: int | None = None
) -> dict[tuple[Node, int], list[int]]:
    """Sample up to `count` lines uniformly from the completed shards of `nodes`. Group them by node and shard index."""
    shards = [(node, shard_index) for node in nodes for shard_index in reader.list_completed_shards(node)]
    line_ranges = [reader.get_line_indices(*shard) for shard in shards]
    offsets = list(accumulate(map(len, line_ranges), initial=0))
    line_count = offsets[-1]
    sample = defaultdict(list)
    for position in sorted(random.Random(seed).sample(range(line_count), min(count, line_count))):
        index = bisect_right(offsets, position) - 1
        sample[shards[index]].append(line_ranges[index][position - offsets[index]])
    return dict(sample)


def search_pairs(reader: CorpusReader, node: Node, text: str) -> Iterator[SearchProgress]:
    return _scan_shards(reader, node, partial(search_shard, reader, node, text=text))


def sample_pairs(reader: CorpusReader, node: Node) -> Iterator[SearchProgress]:
    sample = sample_line_indices(reader, [node], _SAMPLE_SIZE)

    def find_matches(shard_index: int) -> Iterator[PairMatch]:
        for line_index in sample.get((node, shard_index), ()):
            source = reader.read_line(node.parent, line_index) or ""
            target = reader.read_line(node, line_index) or ""
            yield PairMatch(line_index, source, target)

    return _scan_shards(reader, node, find_matches)


def find_copies(reader: CorpusReader, node: Node) -> Iterator[SearchProgress]:
    return _filter_pairs(reader, node, is_copy)


def find_repetitions(reader: CorpusReader, node: Node) -> Iterator[SearchProgress]:
    return _filter_pairs(reader, node, lambda source, target: has_repetition(target))


def find_duplicates(reader: CorpusReader, node: Node) -> Iterator[SearchProgress]:
    """Find the pairs that another node also derives from the same line of the root."""
    other_nodes = [other for other in reader.nodes.values() if other.root == node.root and other != node]

    def find_matches(shard_index: int) -> list[PairMatch]:
        pairs = _read_pairs(reader, node, shard_index)
        unmatched_pairs = {line_index: (source, target) for line_index, source, target in pairs}
        matches = []
        for other in other_nodes:
            if not unmatched_pairs or not reader.has_shard(other, shard_index):
                continue
            is_reversed = other.language != node.language
            for line_index, source, target in _read_pairs(reader, other, shard_index):
                pair = (target, source) if is_reversed else (source, target)
                if unmatched_pairs.get(line_index) == pair:
                    del unmatched_pairs[line_index]
                    matches.append(PairMatch(line_index, *pair, f"= {other.id}"))
        return sorted(matches)

    return _scan_shards(reader, node, find_matches)


def find_worst_round_trips(reader: CorpusReader, node: Node) -> Iterator[SearchProgress]:
    """Find the lines that overlap least with the root's, lowest first. `node` must be in the language of its root."""
    worst_pairs: list[tuple[float, tuple[int, str, str]]] = []
    match_count = 0
    shard_indices = reader.list_completed_shards(node)
    for read_count, shard_index in enumerate(shard_indices, 1):
        root_lines = reader.read_shard_lines(node.chain[0], shard_index)
        changed_pairs = []
        for root_line, pair in zip(root_lines, _read_pairs(reader, node, shard_index), strict=True):
            _, _, target = pair
            overlap = _compute_overlap(root_line, target)
            if overlap < 1:
                changed_pairs.append((overlap, pair))
        match_count += len(changed_pairs)
        worst_pairs = heapq.nsmallest(_MAX_ROUND_TRIP_MATCHES, worst_pairs + changed_pairs)
        matches = [PairMatch(*pair, f"{overlap:.0%} kept") for overlap, pair in worst_pairs]
        yield SearchProgress(matches, match_count, read_count / len(shard_indices))


def find_skipped_pairs(reader: CorpusReader, node: Node) -> Iterator[SearchProgress]:
    """Find the pairs that the student's filters reject, in either direction."""
    from engine.students.filters import PairFilters, compute_median_length_ratio, find_skip_reason, is_training_node

    student = dict(reader.config["student"])
    if not student.keys() >= PairFilters.model_fields.keys():
        raise UserError(f"a student of kind {student['kind']} has no pair filters")
    filters = PairFilters.model_validate({name: student[name] for name in PairFilters.model_fields})
    trains_forward = is_training_node(node, node.language, filters)
    trains_backward = is_training_node(node, node.parent.language, filters)
    is_parent_authentic = node.level == 1

    def find_matches(shard_index: int) -> Iterator[PairMatch]:
        sources = reader.read_shard_lines(node.parent, shard_index)
        targets = reader.read_shard_lines(node, shard_index)
        forward_ratio = compute_median_length_ratio(sources, targets)
        backward_ratio = compute_median_length_ratio(targets, sources)

        def describe_skip(source: str, target: str) -> str | None:
            if not trains_forward and not trains_backward:
                return "node not read"
            if trains_forward and (reason := find_skip_reason(source, target, False, filters, forward_ratio)):
                return f"{reason}, into {node.language}"
            if trains_backward and (
                reason := find_skip_reason(target, source, is_parent_authentic, filters, backward_ratio)
            ):
                return f"{reason}, into {node.parent.language}"
            return None

        line_indices = reader.get_line_indices(node, shard_index)
        for line_index, source, target in zip(line_indices, sources, targets, strict=True):
            if note := describe_skip(source, target):
                yield PairMatch(line_index, source, target, note)

    return _scan_shards(reader, node, find_matches)


PAIR_FILTERS: dict[str, PairFilter] = {
    "sample": sample_pairs,
    "duplicates": find_duplicates,
    "repetitions": find_repetitions,
    "copies": find_copies,
    "worst round trips": find_worst_round_trips,
    "skipped by the student": find_skipped_pairs,
}


def _read_pairs(reader: CorpusReader, node: Node, shard_index: int) -> Iterator[tuple[int, str, str]]:
    """Yield the line index, the line of `node.parent` and the line of `node`."""
    sources = reader.read_shard_lines(node.parent, shard_index)
    targets = reader.read_shard_lines(node, shard_index)
    return zip(reader.get_line_indices(node, shard_index), sources, targets, strict=True)


def _scan_shards(
    reader: CorpusReader, node: Node, find_matches: Callable[[int], Iterable[PairMatch]]
) -> Iterator[SearchProgress]:
    """Accumulate the results of `find_matches` for the index of each completed shard."""
    matches: list[PairMatch] = []
    match_count = 0
    shard_indices = reader.list_completed_shards(node)
    for read_count, shard_index in enumerate(shard_indices, 1):
        new_matches = list(find_matches(shard_index))
        # A new list, because the caller may still be using the previous `SearchProgress`.
        matches = matches + new_matches[: _MAX_MATCHES - len(matches)]
        match_count += len(new_matches)
        yield SearchProgress(matches, match_count, read_count / len(shard_indices))


def _filter_pairs(reader: CorpusReader, node: Node, predicate: Callable[[str, str], bool]) -> Iterator[SearchProgress]:
    def find_matches(shard_index: int) -> Iterator[PairMatch]:
        for line_index, source, target in _read_pairs(reader, node, shard_index):
            if predicate(source, target):
                yield PairMatch(line_index, source, target)

    return _scan_shards(reader, node, find_matches)


def _compute_overlap(first_line: str, second_line: str) -> float:
    """Return the Dice coefficient of the unigrams and bigrams of two lines."""
    if first_line == second_line:
        return 1.0
    first_ngrams = _extract_ngrams(first_line)
    second_ngrams = _extract_ngrams(second_line)
    return 2 * len(first_ngrams & second_ngrams) / max(1, len(first_ngrams) + len(second_ngrams))


def _extract_ngrams(line: str) -> set[str | tuple[str, str]]:
    words = _WORD_REGEX.findall(line.lower())
    return {*words, *pairwise(words)}
