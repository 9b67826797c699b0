"""A training batch as one array of a bucketed shape, which a CUDA graph can read."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from engine.neural.data.examples import Examples
from engine.neural.data.ragged import IntArray, Ragged, compute_offsets, expand_ranges
from engine.neural.gpu.attention import Segments
from engine.neural.gpu.device import round_up_to_bucket
from engine.neural.gpu.model import add_source_special_tokens
from engine.neural.model_config import ModelSpec
from engine.text.subwords import BOS, EOS, PAD

_MIN_TOKEN_STEP = 128
_MIN_SENTENCE_STEP = 64
_BUCKETS_PER_OCTAVE = 16
_TOKENS_PER_FILLER = 512
"""Padding rows are grouped into filler sentences, one for this many tokens, so that each filler is short."""


class BatchShape(NamedTuple):
    source_rows: int
    target_rows: int
    sentence_count: int
    is_masked: bool

    @property
    def section_sizes(self) -> list[int]:
        """The length of each tensor of a `PackedBatch`, in field order."""
        return [self.source_rows] * 2 + [self.target_rows] * 5 + [self.sentence_count] * 4 + [1]


class PackedBatch(NamedTuple):
    source_tokens: Tensor
    source_positions: Tensor
    target_tokens: Tensor
    """The decoder's input or, for masked language modelling, the source rows to score."""
    target_positions: Tensor
    labels: Tensor
    """The output layer's column of each target token, or -1 for padding."""
    languages: Tensor
    objectives: Tensor
    source_segments: Segments
    target_segments: Segments
    target_token_count: Tensor

    @staticmethod
    def from_buffer(buffer: Tensor, shape: BatchShape) -> "PackedBatch":
        sections = buffer.split(shape.section_sizes)
        *token_sections, source_starts, source_lengths, target_starts, target_lengths, target_token_count = sections
        source_segments = Segments(source_starts, source_lengths)
        target_segments = Segments(target_starts, target_lengths)
        return PackedBatch._make([*token_sections, source_segments, target_segments, target_token_count])


def _pad_array(values: IntArray, size: int, padding: int = 0) -> IntArray:
    return np.concatenate([values, np.full(size - len(values), padding)])


def _pack_sentences(
    sentences: Ragged, row_count: int, filler_count: int, sentence_count: int
) -> tuple[list[IntArray], ...]:
    """Return [tokens, positions] padded to `row_count`, and the [starts, lengths] of sentences that cover every row."""
    filler_ends = (row_count - len(sentences.values)) * np.arange(filler_count + 1) // filler_count
    lengths = _pad_array(np.concatenate([sentences.lengths, np.diff(filler_ends)]), sentence_count)
    tokens = [_pad_array(sentences.values, row_count, PAD), _pad_array(expand_ranges(0, sentences.lengths), row_count)]
    return tokens, [compute_offsets(lengths)[:-1], lengths]


def pack_batch(
    batch: Examples, spec: ModelSpec, column_by_token: IntArray, target_token_count: int
) -> tuple[BatchShape, IntArray]:
    """Return the shape of `batch`, and the array that `PackedBatch.from_buffer` reads."""
    sources = add_source_special_tokens(batch.sources, spec)
    if batch.is_masked:
        is_scored = batch.targets.values != PAD
        source_rows = expand_ranges(sources.offsets[:-1] + spec.source_bos, batch.targets.lengths)
        targets = Ragged.from_lengths(source_rows[is_scored], batch.target_token_counts)
        labels = batch.targets.values[is_scored]
    else:
        targets, labels = batch.targets.prepend(BOS), batch.targets.append(EOS).values
    filler_count = 1 + max(len(sources.values), len(labels)) // _TOKENS_PER_FILLER
    shape = BatchShape(
        round_up_to_bucket(len(sources.values) + filler_count, _MIN_TOKEN_STEP, _BUCKETS_PER_OCTAVE),
        round_up_to_bucket(len(labels) + filler_count, _MIN_TOKEN_STEP, _BUCKETS_PER_OCTAVE),
        round_up_to_bucket(len(batch) + filler_count, _MIN_SENTENCE_STEP, buckets_per_octave=1),
        batch.is_masked,
    )
    source_tokens, source_segments = _pack_sentences(sources, shape.source_rows, filler_count, shape.sentence_count)
    target_tokens, target_segments = _pack_sentences(targets, shape.target_rows, filler_count, shape.sentence_count)
    label_sections = [
        _pad_array(column_by_token[labels], shape.target_rows, -1),
        _pad_array(np.repeat(batch.languages, targets.lengths), shape.target_rows, batch.languages[0]),
        _pad_array(np.repeat(batch.objectives, targets.lengths), shape.target_rows),
    ]
    sections = [*source_tokens, *target_tokens, *label_sections, *source_segments, *target_segments]
    return shape, np.concatenate([*sections, [target_token_count]])
