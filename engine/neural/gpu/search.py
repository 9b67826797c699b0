"""Greedy and beam search on a GPU: one graph replay for each token, over a preallocated key-value cache."""

import logging
import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from engine.neural.data.ragged import IntArray, Ragged, compute_offsets, expand_ranges
from engine.neural.gpu import device
from engine.neural.gpu.attention import AttentionLayout, Segments
from engine.neural.gpu.beams import Beams
from engine.neural.gpu.model import OutputVocabulary, PackedKVCache, PackedTransformer, add_source_special_tokens
from engine.neural.model.transformer import Transformer
from engine.neural.model_config import compute_max_output_length
from engine.neural.search.torch_generator import average_distributions
from engine.text.subwords import BOS

_STEPS_PER_SYNCHRONIZATION = 4
_MIN_SENTENCE_STEP = 64
_FREE_MEMORY_FRACTION = 0.25
_MAX_BATCH_BYTES = 8 << 30
"""A larger batch is no faster, and other tasks may be using the same GPU."""
_OVERALLOCATION_FACTOR = 1.2
"""Buffers are larger than required, because reallocating them discards their graphs."""

_OutputLayer = tuple[Tensor, Tensor]
"""The weight [V, D] and the bias [V]."""


def _round_up_sentence_count(sentence_count: int) -> int:
    return device.round_up_to_bucket(sentence_count, _MIN_SENTENCE_STEP, buckets_per_octave=4)


class _Capacity(NamedTuple):
    sentence_count: int
    source_rows: int
    cache_rows: int
    position_count: int


class _BeamSearch:
    """The buffers and graphs for one beam size."""

    def __init__(self, models: Sequence[PackedTransformer], beam_size: int, capacity: _Capacity) -> None:
        self.beam_size = beam_size
        self.capacity = capacity
        self._models = models
        self._device = models[0].model.embeddings.device
        self._beams = Beams.allocate(capacity.sentence_count, beam_size, capacity.position_count, self._device)
        self._position = torch.zeros(1, dtype=torch.int64, device=self._device)
        self._source_tables = [self._allocate_tables(model, capacity.source_rows) for model in models]
        self._cache_tables = [self._allocate_tables(model, capacity.cache_rows) for model in models]
        self._graphs = device.GraphCache()

    def _allocate_tables(self, model: PackedTransformer, row_count: int) -> list[Tensor]:
        """Allocate keys and values [`row_count`, 2 * D] for each decoder layer of `model`."""
        shape = (row_count, 2 * model.spec.width)
        return [torch.empty(shape, dtype=model.dtype, device=self._device) for _ in model.model.decoder_layers]

    def _upload_array(self, array: IntArray) -> Tensor:
        return device.upload_array(array, torch.empty(array.shape, dtype=torch.int64, device=self._device))

    def _encode_sources(self, sources: Ragged) -> Segments:
        # The members of an ensemble share a vocabulary, and therefore their special tokens.
        inputs = add_source_special_tokens(sources, self._models[0].spec)
        tokens = self._upload_array(inputs.values)
        positions = self._upload_array(expand_ranges(0, inputs.lengths))
        segments = Segments(self._upload_array(inputs.offsets[:-1]), self._upload_array(inputs.lengths))
        for model, tables in zip(self._models, self._source_tables, strict=True):
            model.project_source(model.encode(tokens, positions, segments), [table[: len(tokens)] for table in tables])
        return segments

    def _reset_beams(self, source_segments: Segments, max_lengths: IntArray) -> None:
        sentence_count = len(max_lengths)
        self._position.zero_()
        self._beams.finished_counts.fill_(self.beam_size)  # marks the unused slots as finished
        beams = self._beams.get_first_sentences(sentence_count)
        torch.arange(sentence_count, out=beams.sentence_indices)
        beams.source_starts.copy_(source_segments.starts)
        beams.source_lengths.copy_(source_segments.lengths)
        # The first `beam_size` cache rows are never read: finished sentences write to them.
        device.upload_array(self.beam_size * (1 + compute_offsets(max_lengths)[:-1]), beams.cache_starts)
        device.upload_array(max_lengths, beams.max_lengths)
        beams.finished_counts.zero_()
        beams.scores.fill_(-torch.inf)
        beams.scores[:, 0].zero_()
        beams.tokens[:, :, 0].fill_(BOS)
        beams.best_scores.fill_(-torch.inf)
        beams.best_lengths.zero_()

    def decode_batch(
        self, sources: Ragged, language: int, vocabulary: OutputVocabulary, output_layers: Sequence[_OutputLayer]
    ) -> Ragged:
        max_lengths = compute_max_output_length(sources.lengths)
        self._reset_beams(self._encode_sources(sources), max_lengths)
        slot_count = _round_up_sentence_count(len(sources))
        while slot_count:
            beams = self._beams.get_first_sentences(slot_count)
            run_step = partial(self._run_step, beams, language, vocabulary, output_layers)
            for _ in range(_STEPS_PER_SYNCHRONIZATION):
                self._graphs.capture_or_replay((slot_count, language), run_step)
            required_slot_count = _round_up_sentence_count(int(beams.compute_active_mask().sum()))
            if 0 < required_slot_count < slot_count:
                beams.move_active_to_front()
            slot_count = required_slot_count

        beams = self._beams.get_first_sentences(len(sources))
        order = beams.sentence_indices.argsort()
        lengths = beams.best_lengths[order]
        tokens = beams.best_tokens[order, 1 : 1 + max_lengths.max()]
        is_token = torch.arange(tokens.shape[1], device=self._device) < lengths[:, None]
        return Ragged.from_lengths(tokens[is_token].long().cpu().numpy(), lengths.cpu().numpy())

    def _run_step(
        self, beams: Beams, language: int, vocabulary: OutputVocabulary, output_layers: Sequence[_OutputLayer]
    ) -> None:
        beam_size = self.beam_size
        position = self._position
        is_active = beams.compute_active_mask()
        beam_indices = torch.arange(beam_size, device=self._device)
        beams.ancestors.index_copy_(2, position, beam_indices.byte()[None, :, None].expand(len(is_active), -1, -1))

        # Multiplying by `is_active` leaves a finished sentence with no keys, and redirects its writes to row 0 onward.
        query_starts = torch.arange(0, len(is_active) * beam_size, beam_size, device=self._device)
        queries = Segments(query_starts, torch.full_like(query_starts, beam_size))
        cached_count = position * beam_size
        target_keys = Segments(beams.cache_starts, is_active * (cached_count + beam_size))
        ancestors = beams.ancestors if beam_size > 1 else None
        self_layout = AttentionLayout(queries, target_keys, beam_size=beam_size, ancestors=ancestors)
        source_keys = Segments(beams.source_starts, is_active * beams.source_lengths)
        cross_layout = AttentionLayout(queries, source_keys, beam_size=beam_size)
        first_cache_rows = is_active * (beams.cache_starts + cached_count)
        cache_rows = (first_cache_rows[:, None] + beam_indices).flatten()

        last_tokens = beams.tokens.index_select(2, position).flatten()
        member_logits = []
        for model, source_tables, cache_tables, output_layer in zip(
            self._models, self._source_tables, self._cache_tables, output_layers, strict=True
        ):
            embedding = model.model.language_embeddings[language]
            cache = PackedKVCache(cache_tables, cache_rows)
            states = model.decode(last_tokens, position, embedding, source_tables, self_layout, cross_layout, cache)
            member_logits.append(functional.linear(states, *output_layer))
        if len(member_logits) == 1:
            logits = member_logits[0]
        else:
            logits = average_distributions([member.float() for member in member_logits])
        beams.extend_hypotheses(logits, vocabulary.tokens, position)
        position.add_(1)


class GpuGenerator:
    def __init__(self, models: Sequence[Transformer], precision: str) -> None:
        """The probabilities of `models`, which share a vocabulary, are averaged."""
        self._models = [PackedTransformer(model.eval(), getattr(torch, precision)) for model in models]
        self._vocabularies: dict[int, OutputVocabulary] = {}
        self._output_layers: dict[int, list[_OutputLayer]] = {}
        self._search: _BeamSearch | None = None
        free_bytes = device.get_free_memory(models[0].embeddings.device)
        self._batch_bytes = min(_MAX_BATCH_BYTES, _FREE_MEMORY_FRACTION * free_bytes)

    @torch.no_grad()
    def refresh_weights(self) -> None:
        """Copy the models' current weights into the existing buffers, so that the captured graphs stay valid."""
        for model in self._models:
            model.refresh_weights()
        for language, layers in self._output_layers.items():
            for old_layer, new_layer in zip(layers, self._select_output_layers(language), strict=True):
                torch._foreach_copy_(old_layer, new_layer)

    def _select_output_layers(self, language: int) -> list[_OutputLayer]:
        layers = (model.select_output_layer(self._vocabularies[language]) for model in self._models)
        return [(weight, biases[language].to(weight.dtype, copy=True)) for weight, biases in layers]

    @torch.no_grad()
    def decode(self, sources: Sequence[list[int]], language: int, beam: int) -> Ragged:
        ragged_sources = Ragged.from_rows(sources)
        if not ragged_sources:
            return ragged_sources
        if language not in self._vocabularies:
            self._vocabularies[language] = OutputVocabulary(self._models[0].model, [language])
            self._output_layers[language] = self._select_output_layers(language)
        order = np.argsort(-ragged_sources.lengths, kind="stable")
        byte_offsets = compute_offsets(self._estimate_bytes(ragged_sources.lengths[order], language, beam))
        outputs = []
        start = 0
        while start < len(order):
            end = max(start + 1, int(np.searchsorted(byte_offsets, byte_offsets[start] + self._batch_bytes)) - 1)
            try:
                outputs.append(self._decode_batch(ragged_sources.take(order[start:end]), language, beam))
                start = end
            except torch.OutOfMemoryError:
                if end == start + 1:
                    raise
                self._search = None
                self._batch_bytes = (byte_offsets[end] - byte_offsets[start]) / 2
                logging.warning("out of memory; reducing the limit to %d MB per search batch", self._batch_bytes / 1e6)
        return Ragged.concatenate(outputs).take(np.argsort(order))

    def _estimate_bytes(self, source_lengths: IntArray, language: int, beam_size: int) -> IntArray:
        """Estimate each sentence's memory for keys and values, activations and logits."""
        byte_counts = np.zeros_like(source_lengths)
        logit_count = len(self._vocabularies[language].tokens)
        if len(self._models) > 1:
            logit_count *= 5  # for the float32 copies that averaging makes
        cache_rows = source_lengths + beam_size * compute_max_output_length(source_lengths)
        for model in self._models:
            spec = model.spec
            cache_elements = cache_rows * 2 * spec.width * spec.decoder_layers
            activation_elements = (source_lengths + beam_size) * (10 * spec.width + spec.feed_forward)
            byte_counts += model.dtype.itemsize * (cache_elements + activation_elements + beam_size * logit_count)
        return byte_counts

    def _decode_batch(self, sources: Ragged, language: int, beam_size: int) -> Ragged:
        max_lengths = compute_max_output_length(sources.lengths)
        max_output_length = max(int(max_lengths.max()), compute_max_output_length(self._models[0].spec.max_length))
        required = _Capacity(
            sentence_count=_round_up_sentence_count(len(sources)),
            source_rows=len(sources.values) + 2 * len(sources),
            cache_rows=beam_size * (1 + int(max_lengths.sum())),
            position_count=max_output_length + _STEPS_PER_SYNCHRONIZATION + 1,
        )
        if self._search is not None and self._search.beam_size != beam_size:
            self._search = None
        if self._search is None or np.any(np.less(self._search.capacity, required)):
            capacity = _Capacity._make(16 * math.ceil(_OVERALLOCATION_FACTOR * size / 16) for size in required)
            if self._search is not None:
                capacity = _Capacity._make(map(max, capacity, self._search.capacity))
            self._search = None  # frees the old buffers first
            self._search = _BeamSearch(self._models, beam_size, capacity)
        return self._search.decode_batch(sources, language, self._vocabularies[language], self._output_layers[language])
