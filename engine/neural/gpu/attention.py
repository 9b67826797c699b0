"""Attention within packed sentences. One program handles one head of one sentence.

torch's kernels use tiles of 64 or 128 tokens, which are mostly padding for one sentence, and cannot share keys between
the hypotheses of a beam. Shapes: T query rows, S key rows, N sentences, D model size.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

_BLOCK_ROWS = 32


class Segments(NamedTuple):
    """The first row and the row count [N] of each sentence in a packed tensor."""

    starts: Tensor
    lengths: Tensor


@triton.jit
def _locate_tile(
    rows: tl.tensor,
    is_used: tl.tensor,
    stride: tl.tensor,
    head: tl.tensor,
    HEAD_SIZE: tl.constexpr,
    PADDED_HEAD_SIZE: tl.constexpr,
) -> tl.tuple:
    """Return the offsets and the mask of the tile that holds `head` of `rows`."""
    columns = tl.arange(0, PADDED_HEAD_SIZE)
    offsets = rows[:, None] * stride + head * HEAD_SIZE + columns[None, :]
    return offsets, is_used[:, None] & (columns < HEAD_SIZE)[None, :]


@triton.jit
def _forward_kernel(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    outputs: tl.tensor,
    log_normalizers: tl.tensor,
    query_starts: tl.tensor,
    query_lengths: tl.tensor,
    key_starts: tl.tensor,
    key_lengths: tl.tensor,
    ancestors: tl.tensor,
    query_stride: tl.tensor,
    key_stride: tl.tensor,
    ancestor_stride: tl.tensor,
    NUM_HEADS: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    PADDED_HEAD_SIZE: tl.constexpr,
    CAUSAL: tl.constexpr,
    BEAM_SIZE: tl.constexpr,
    QUERY_BLOCK: tl.constexpr,
    KEY_BLOCK: tl.constexpr,
) -> None:
    sentence, head = tl.program_id(0) // NUM_HEADS, tl.program_id(0) % NUM_HEADS
    query_start, query_length = tl.load(query_starts + sentence), tl.load(query_lengths + sentence).to(tl.int32)
    key_start, key_length = tl.load(key_starts + sentence), tl.load(key_lengths + sentence).to(tl.int32)
    for first_query in range(0, query_length, QUERY_BLOCK):
        query_indices = first_query + tl.arange(0, QUERY_BLOCK)
        query_rows = query_start + query_indices
        is_query = query_indices < query_length
        query_offsets, query_mask = _locate_tile(query_rows, is_query, query_stride, head, HEAD_SIZE, PADDED_HEAD_SIZE)
        query = tl.load(queries + query_offsets, query_mask, 0.0)
        max_score = tl.full([QUERY_BLOCK], -1e30, tl.float32)
        normalizer = tl.zeros([QUERY_BLOCK], tl.float32)
        weighted_sum = tl.zeros([QUERY_BLOCK, PADDED_HEAD_SIZE], tl.float32)
        key_end = key_length
        if CAUSAL:
            key_end = tl.minimum(key_length, first_query + QUERY_BLOCK)
        for first_key in range(0, key_end, KEY_BLOCK):
            key_indices = first_key + tl.arange(0, KEY_BLOCK)
            is_key = key_indices < key_length
            is_visible = is_query[:, None] & is_key[None, :]
            if CAUSAL:
                is_visible &= key_indices[None, :] <= query_indices[:, None]
            if BEAM_SIZE > 1:
                ancestor_offsets = query_rows[:, None] * ancestor_stride + (key_indices // BEAM_SIZE)[None, :]
                is_visible &= tl.load(ancestors + ancestor_offsets, is_visible, 0) == (key_indices % BEAM_SIZE)[None, :]
            key_offsets, key_mask = _locate_tile(
                key_start + key_indices, is_key, key_stride, head, HEAD_SIZE, PADDED_HEAD_SIZE
            )
            key, value = tl.load(keys + key_offsets, key_mask, 0.0), tl.load(values + key_offsets, key_mask, 0.0)
            scores = tl.where(is_visible, tl.dot(query, tl.trans(key)) * HEAD_SIZE**-0.5, -float("inf"))
            new_max_score = tl.maximum(max_score, tl.max(scores, 1))
            weights = tl.exp(scores - new_max_score[:, None])
            correction = tl.exp(max_score - new_max_score)
            normalizer = normalizer * correction + tl.sum(weights, 1)
            weighted_sum = weighted_sum * correction[:, None] + tl.dot(weights.to(value.dtype), value)
            max_score = new_max_score
        normalizer = tl.maximum(normalizer, 1e-30)  # a finished sentence has no keys
        output_offsets, output_mask = _locate_tile(
            query_rows, is_query, NUM_HEADS * HEAD_SIZE, head, HEAD_SIZE, PADDED_HEAD_SIZE
        )
        tl.store(outputs + output_offsets, weighted_sum / normalizer[:, None], output_mask)
        tl.store(log_normalizers + query_rows * NUM_HEADS + head, max_score + tl.log(normalizer), is_query)


@triton.jit
def _backward_kernel(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    outputs: tl.tensor,
    log_normalizers: tl.tensor,
    query_starts: tl.tensor,
    query_lengths: tl.tensor,
    key_starts: tl.tensor,
    key_lengths: tl.tensor,
    query_gradients: tl.tensor,
    key_gradients: tl.tensor,
    value_gradients: tl.tensor,
    output_gradients: tl.tensor,
    query_stride: tl.tensor,
    key_stride: tl.tensor,
    NUM_HEADS: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    PADDED_HEAD_SIZE: tl.constexpr,
    CAUSAL: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    sentence, head = tl.program_id(0) // NUM_HEADS, tl.program_id(0) % NUM_HEADS
    query_start, query_length = tl.load(query_starts + sentence), tl.load(query_lengths + sentence).to(tl.int32)
    key_start, key_length = tl.load(key_starts + sentence), tl.load(key_lengths + sentence).to(tl.int32)
    for first_key in range(0, key_length, BLOCK):
        key_indices = first_key + tl.arange(0, BLOCK)
        is_key = key_indices < key_length
        key_offsets, key_mask = _locate_tile(
            key_start + key_indices, is_key, key_stride, head, HEAD_SIZE, PADDED_HEAD_SIZE
        )
        key, value = tl.load(keys + key_offsets, key_mask, 0.0), tl.load(values + key_offsets, key_mask, 0.0)
        key_gradient = tl.zeros([BLOCK, PADDED_HEAD_SIZE], tl.float32)
        value_gradient = tl.zeros([BLOCK, PADDED_HEAD_SIZE], tl.float32)
        # With a causal mask, the queries before `first_key` attend to none of these keys.
        for first_query in range(first_key * CAUSAL, query_length, BLOCK):
            query_indices = first_query + tl.arange(0, BLOCK)
            query_rows = query_start + query_indices
            is_query = query_indices < query_length
            query_offsets, query_mask = _locate_tile(
                query_rows, is_query, query_stride, head, HEAD_SIZE, PADDED_HEAD_SIZE
            )
            output_offsets, output_mask = _locate_tile(
                query_rows, is_query, NUM_HEADS * HEAD_SIZE, head, HEAD_SIZE, PADDED_HEAD_SIZE
            )
            query = tl.load(queries + query_offsets, query_mask, 0.0)
            output = tl.load(outputs + output_offsets, output_mask, 0.0)
            output_gradient = tl.load(output_gradients + output_offsets, output_mask, 0.0)
            log_normalizer = tl.load(log_normalizers + query_rows * NUM_HEADS + head, is_query, 0.0)
            query_gradient = tl.load(query_gradients + query_offsets, query_mask & (first_key > 0), 0.0)
            is_visible = is_query[:, None] & is_key[None, :]
            if CAUSAL:
                is_visible &= key_indices[None, :] <= query_indices[:, None]
            scores = tl.where(is_visible, tl.dot(query, tl.trans(key)) * HEAD_SIZE**-0.5, -float("inf"))
            weights = tl.exp(scores - log_normalizer[:, None])
            mean_gradient = tl.sum(output.to(tl.float32) * output_gradient.to(tl.float32), 1)
            weight_gradient = tl.dot(output_gradient, tl.trans(value)) - mean_gradient[:, None]
            score_gradient = (weights * weight_gradient * HEAD_SIZE**-0.5).to(query.dtype)
            value_gradient += tl.dot(tl.trans(weights.to(query.dtype)), output_gradient)
            key_gradient += tl.dot(tl.trans(score_gradient), query)
            tl.store(query_gradients + query_offsets, query_gradient + tl.dot(score_gradient, key), query_mask)
        tl.store(key_gradients + key_offsets, key_gradient, key_mask)
        tl.store(value_gradients + key_offsets, value_gradient, key_mask)
        tl.debug_barrier()  # the next block of keys reads the query gradients that this one stored


@triton.jit
def _store_kernel(
    projections: tl.tensor, cache: tl.tensor, rows: tl.tensor, MODEL_SIZE: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, BLOCK)
    keys_values = tl.load(projections + (3 * row + 1) * MODEL_SIZE + columns, columns < 2 * MODEL_SIZE)
    tl.store(cache + tl.load(rows + row) * 2 * MODEL_SIZE + columns, keys_values, columns < 2 * MODEL_SIZE)


def store_keys_values(projections: Tensor, cache: Tensor, rows: Tensor) -> None:
    """Set `cache[rows]` to the keys and values of `projections` [T, 3 * D]."""
    model_size = cache.shape[1] // 2
    block_size = triton.next_power_of_2(2 * model_size)
    _store_kernel[(len(rows),)](projections, cache, rows, model_size, block_size, num_warps=2)


def _split_projections(queries: Tensor, keys_values: Tensor | None) -> tuple[Tensor, ...]:
    if keys_values is None:
        return queries.chunk(3, 1)
    return queries, *keys_values.chunk(2, 1)


def _get_head_constants(query: Tensor, num_heads: int) -> tuple[int, int, int]:
    """Return the kernels' NUM_HEADS, HEAD_SIZE and PADDED_HEAD_SIZE."""
    head_size = query.shape[1] // num_heads
    return num_heads, head_size, max(16, triton.next_power_of_2(head_size))


class AttentionLayout(NamedTuple):
    queries: Segments
    keys: Segments
    is_causal: bool = False
    beam_size: int = 0
    """The number of queries of each sentence during a search, and 0 otherwise."""
    ancestors: Tensor | None = None
    """[N, beam size, positions]. At each position, hypothesis b of sentence n attends only to the key row
    `position * beam_size + ancestors[n, b, position]`, so that reordering a beam copies no keys."""


class _PackedAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, queries: Tensor, keys_values: Tensor | None, num_heads: int, layout: AttentionLayout
    ) -> Tensor:
        query, key, value = _split_projections(queries, keys_values)
        output = query.new_empty(query.shape)
        log_normalizers = query.new_empty((len(query), num_heads), dtype=torch.float32)
        ancestors = layout.ancestors
        _forward_kernel[(len(layout.queries.starts) * num_heads,)](
            *(query, key, value, output, log_normalizers, *layout.queries, *layout.keys, ancestors),
            *(query.stride(0), key.stride(0), 0 if ancestors is None else ancestors.stride(1)),
            *_get_head_constants(query, num_heads),
            CAUSAL=layout.is_causal,
            BEAM_SIZE=1 if ancestors is None else layout.beam_size,
            QUERY_BLOCK=16 if layout.beam_size else _BLOCK_ROWS,
            KEY_BLOCK=_BLOCK_ROWS,
            num_warps=1 if layout.beam_size else 2,
            num_stages=1,
        )
        context.save_for_backward(queries, keys_values, output, log_normalizers)
        context.num_heads = num_heads
        context.layout = layout
        return output

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        queries, keys_values, output, log_normalizers = context.saved_tensors
        layout = context.layout
        queries_gradient = torch.empty_like(queries)
        keys_values_gradient = None if keys_values is None else torch.empty_like(keys_values)
        query, key, value = _split_projections(queries, keys_values)
        _backward_kernel[(len(layout.queries.starts) * context.num_heads,)](
            *(query, key, value, output, log_normalizers, *layout.queries, *layout.keys),
            *_split_projections(queries_gradient, keys_values_gradient),
            *(output_gradients[0].contiguous(), query.stride(0), key.stride(0)),
            *_get_head_constants(query, context.num_heads),
            CAUSAL=layout.is_causal,
            BLOCK=_BLOCK_ROWS,
            num_warps=4,
            num_stages=1,
        )
        return queries_gradient, keys_values_gradient, None, None


def compute_packed_attention(
    queries: Tensor, keys_values: Tensor | None, num_heads: int, layout: AttentionLayout
) -> Tensor:
    """Attend from `queries` [T, D] to `keys_values` [S, 2 * D], and return [T, D].

    If `keys_values` is None, `queries` [T, 3 * D] holds queries, keys and values. Output rows outside every segment
    are uninitialized.
    """
    output: Tensor = _PackedAttention.apply(queries, keys_values, num_heads, layout)
    return output
