"""Training examples for a student: the sentence pairs of the corpus D, shuffled and filtered while streaming."""

import random
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress, count, islice
from typing import NamedTuple, Protocol

import numpy as np

from engine.errors import TaskError
from engine.neural.data.examples import Examples
from engine.neural.data.noise import LIGHT_NOISE
from engine.neural.data.sentences import SentenceEncoder
from engine.neural.model_config import SequenceGenerator
from engine.neural.training.distributed import ProcessGroup
from engine.neural.training.sampling import ExampleBuilder, SamplingWindow
from engine.plan.tree import Node
from engine.store.corpus import Corpus
from engine.students.filters import (
    compute_median_length_ratio,
    find_skip_reason,
    has_authentic_target,
    is_training_node,
)
from engine.students.native.spec import NativeStudent
from engine.text.subwords import SubwordTokenizer

_SHUFFLE_BUFFER_PAIRS = 400_000
_RETRANSLATED_FRACTION = 0.5


class Retranslate(Protocol):
    def __call__(self, lines: Sequence[str], source: str, target: str) -> list[str]: ...


class _Pair(NamedTuple):
    source: str
    target: str
    is_target_authentic: bool
    median_length_ratio: float
    is_duplicate: bool
    is_first_epoch: bool
    """Skipped pairs are counted only in the first epoch, so that each is counted once."""


class PairSampler:
    def __init__(
        self,
        corpus: Corpus,
        target: str,
        subwords: SubwordTokenizer,
        max_length: int,
        settings: NativeStudent,
        seed: int,
        retranslate: Retranslate | None = None,
    ) -> None:
        self._corpus = corpus
        self._language = corpus.languages.index(target)
        self._source = corpus.languages[1 - self._language]
        self._target = target
        self._encoder = SentenceEncoder(subwords)
        self._max_length = max_length
        self._settings = settings
        self._seed = seed
        self._retranslate = retranslate
        self._nodes = [node for node in corpus.nodes if is_training_node(node, target, settings)]
        self._shards = [(node, index) for node in self._nodes for index in range(corpus.count_shards(node))]
        self._epoch_size = sum(self._count_epoch_pairs(*shard) for shard in self._shards)
        self._stream: Iterator[_Pair] | None = None
        self._consecutive_skipped_count = 0

    def _get_sampling_fraction(self, node: Node) -> float:
        return 1.0 if has_authentic_target(node, self._target) else self._settings.synthetic_share

    def _count_epoch_pairs(self, node: Node, index: int) -> int:
        """Return the number of pairs that one epoch samples from shard `index` of `node`."""
        shard_size = self._corpus.shard_lines[node.root]
        line_count = min(shard_size, self._corpus.count_lines(node) - index * shard_size)
        return round(self._get_sampling_fraction(node) * line_count)

    def _load_parallel_lines(self, node: Node, index: int) -> tuple[list[str], list[str]]:
        edge = self._corpus.load_edge(node, index)
        return edge[self._source].lines, edge[self._target].lines

    def _sample_shard(self, node: Node, index: int, epoch: int, generator: random.Random) -> Iterator[_Pair]:
        sources, targets = self._load_parallel_lines(node, index)
        median_length_ratio = compute_median_length_ratio(sources, targets)
        is_target_authentic = has_authentic_target(node, self._target)
        earlier_nodes = self._nodes[: self._nodes.index(node)] if self._settings.skip_duplicates else []
        earlier_shards = [self._load_parallel_lines(other, index) for other in earlier_nodes if other.root == node.root]
        for line_index in generator.sample(range(len(sources)), self._count_epoch_pairs(node, index)):
            source, target = sources[line_index], targets[line_index]
            is_duplicate = bool(earlier_shards) and any(
                earlier_sources[line_index] == source and earlier_targets[line_index] == target
                for earlier_sources, earlier_targets in earlier_shards
            )
            yield _Pair(source, target, is_target_authentic, median_length_ratio, is_duplicate, epoch == 0)

    def _iterate_pairs(self, position: int) -> Iterator[_Pair]:
        """Yield pairs indefinitely, starting at `position`.

        Each epoch shuffles the shards, groups them into buffers that fit in memory, and shuffles each buffer.
        """
        first_epoch, skip_count = divmod(position, self._epoch_size)
        shards_per_buffer = max(1, _SHUFFLE_BUFFER_PAIRS // max(self._corpus.shard_lines.values()))
        for epoch in count(first_epoch):
            shards = random.Random(f"{self._seed}/{epoch}").sample(self._shards, len(self._shards))
            for start in range(0, len(shards), shards_per_buffer):
                buffer_shards = shards[start : start + shards_per_buffer]
                pair_count = sum(self._count_epoch_pairs(*shard) for shard in buffer_shards)
                if skip_count < pair_count:
                    generator = random.Random(f"{self._seed}/{epoch}/{start}")
                    buffer = [pair for shard in buffer_shards for pair in self._sample_shard(*shard, epoch, generator)]
                    generator.shuffle(buffer)
                    yield from buffer[skip_count:]
                skip_count = max(0, skip_count - pair_count)

    def _retranslate_pairs(
        self, pairs: list[_Pair], retranslate: Retranslate, process_group: ProcessGroup
    ) -> list[_Pair]:
        """Regenerate the source of each pair with an authentic target, and the target of every other pair."""
        translate_backward = partial(retranslate, source=self._target, target=self._source)
        translate_forward = partial(retranslate, source=self._source, target=self._target)
        sources = iter(
            process_group.map_items(translate_backward, [pair.target for pair in pairs if pair.is_target_authentic])
        )
        targets = iter(
            process_group.map_items(translate_forward, [pair.source for pair in pairs if not pair.is_target_authentic])
        )
        return [
            pair._replace(source=next(sources)) if pair.is_target_authentic else pair._replace(target=next(targets))
            for pair in pairs
        ]

    def _find_skip_reason(self, pair: _Pair) -> str | None:
        if pair.is_duplicate:
            return "duplicate"
        return find_skip_reason(
            pair.source, pair.target, pair.is_target_authentic, self._settings, pair.median_length_ratio
        )

    def _encode_pairs(self, pairs: list[_Pair], window: SamplingWindow) -> Examples:
        """Encode the `pairs` that pass the filters, and count the others in `window.skipped`."""
        filtered_pairs = []
        for pair in pairs:
            if reason := self._find_skip_reason(pair):
                window.skipped[reason] += pair.is_first_epoch
            else:
                filtered_pairs.append(pair)
        sentences = self._encoder.encode([pair.source for pair in filtered_pairs])
        targets = self._encoder.encode([pair.target for pair in filtered_pairs]).to_tokens()
        is_too_long = np.maximum(sentences.to_tokens().lengths, targets.lengths) > self._max_length
        sources = LIGHT_NOISE.apply(sentences, window.generator) if self._settings.noise else sentences.to_tokens()
        examples = Examples.create(sources, targets, self._language, "translation")
        if not is_too_long.any():
            return examples
        window.skipped["too long"] += sum(filtered_pairs[index].is_first_epoch for index in np.flatnonzero(is_too_long))
        return examples.take(np.flatnonzero(~is_too_long))

    def __call__(self, window: SamplingWindow) -> ExampleBuilder:
        self._stream = self._stream or self._iterate_pairs(window.first_sentence)
        pairs = list(islice(self._stream, window.sentence_count))
        retranslated_fraction = _RETRANSLATED_FRACTION if self._retranslate else 0
        is_retranslated = window.generator.random(len(pairs)) < retranslated_fraction
        unchanged_examples = self._encode_pairs(list(compress(pairs, ~is_retranslated)), window)

        def build_examples(_generator: SequenceGenerator, process_group: ProcessGroup) -> Examples:
            examples = unchanged_examples
            if self._retranslate:
                retranslated_pairs = self._retranslate_pairs(
                    list(compress(pairs, is_retranslated)), self._retranslate, process_group
                )
                examples = Examples.concatenate([unchanged_examples, self._encode_pairs(retranslated_pairs, window)])
            if examples:
                self._consecutive_skipped_count = 0
            else:
                self._consecutive_skipped_count += window.sentence_count
            if self._consecutive_skipped_count >= min(self._epoch_size, window.sentence_count * 10):
                raise TaskError(f"the student has no usable pairs; all are skipped as: {', '.join(window.skipped)}")
            return examples

        return build_examples
