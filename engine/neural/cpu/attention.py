"""Attention for training on one core, where torch's kernel is dominated by the overhead of each small matrix product.

Arrays are contiguous: [B, T, heads, head size] for queries, and [B, S, heads, head size] for keys and values.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.jit import jit_compile_fastmath
from engine.neural.cpu.kernels import Float32Array, approximate_exp
from engine.neural.cpu.simd import REGISTER_LANES, broadcast_scalar, load_vector, reduce_max, reduce_sum, store_vector

_MatrixView = tuple[Float32Array, int, int]
"""A flat array, the offset of the first row, and the row stride."""


@jit_compile_fastmath
def _multiply_matrices(
    output: _MatrixView, left: _MatrixView, left_column_stride: int, right: _MatrixView, shape: tuple[int, int, int]
) -> None:
    """Set `output` [M, N] to `left` [M, K] @ `right` [K, N], where `shape` is (M, K, N).

    N must be a multiple of REGISTER_LANES. To transpose `left`, swap its row stride with `left_column_stride`.
    """
    row_count, inner_size, column_count = shape
    output_data, output_offset, output_stride = output
    left_data, left_offset, left_stride = left
    right_data, right_offset, right_stride = right
    for row_0 in range(0, row_count, 4):
        # Four independent accumulators hide the latency of each addition. The last row repeats to fill the four.
        row_1 = min(row_0 + 1, row_count - 1)
        row_2 = min(row_0 + 2, row_count - 1)
        row_3 = min(row_0 + 3, row_count - 1)
        for column in range(0, column_count, REGISTER_LANES):
            sums_0 = sums_1 = sums_2 = sums_3 = broadcast_scalar(np.float32(0), REGISTER_LANES)
            for index in range(inner_size):
                factors = load_vector(right_data, right_offset + index * right_stride + column, REGISTER_LANES)
                start = left_offset + index * left_column_stride
                sums_0 += broadcast_scalar(left_data[np.uint64(start + row_0 * left_stride)], REGISTER_LANES) * factors
                sums_1 += broadcast_scalar(left_data[np.uint64(start + row_1 * left_stride)], REGISTER_LANES) * factors
                sums_2 += broadcast_scalar(left_data[np.uint64(start + row_2 * left_stride)], REGISTER_LANES) * factors
                sums_3 += broadcast_scalar(left_data[np.uint64(start + row_3 * left_stride)], REGISTER_LANES) * factors
            for row, sums in ((row_0, sums_0), (row_1, sums_1), (row_2, sums_2), (row_3, sums_3)):
                store_vector(output_data, output_offset + row * output_stride + column, sums)


@jit_compile_fastmath
def _view_head(array: Float32Array, sentence: int, head: int) -> _MatrixView:
    _, length, num_heads, head_size = array.shape
    return array.reshape(-1), (sentence * length * num_heads + head) * head_size, num_heads * head_size


@jit_compile_fastmath
def _transpose_and_scale_head(array: Float32Array, sentence: int, head: int, buffer: Float32Array) -> _MatrixView:
    """Write one head of `array` into `buffer` [head size, padded S], divided by the square root of the head size."""
    scale = np.float32(array.shape[3] ** -0.5)
    for position in range(array.shape[1]):
        for column in range(array.shape[3]):
            buffer[column, position] = scale * array[sentence, position, head, column]
    return buffer.reshape(-1), 0, buffer.shape[1]


@jit_compile_fastmath
def _run_forward(
    query: Float32Array, key: Float32Array, value: Float32Array, bias: Float32Array
) -> tuple[Float32Array, Float32Array]:
    """Return the output, and the attention weights [B, heads, T * padded S].

    `bias` [B, T, padded S] is added to the scores. It is padded with -inf to a multiple of REGISTER_LANES.
    """
    sentence_count, query_count, num_heads, head_size = query.shape
    key_count = key.shape[1]
    padded_key_count = bias.shape[2]
    output = np.empty_like(query)
    all_weights = np.empty((sentence_count, num_heads, query_count * padded_key_count), np.float32)
    buffer = np.zeros((head_size, padded_key_count), np.float32)
    for sentence in range(sentence_count):
        bias_offset = sentence * query_count * padded_key_count
        for head in range(num_heads):
            weights = all_weights[sentence, head]
            weights_view = (weights, 0, padded_key_count)
            queries = _view_head(query, sentence, head)
            transposed_keys = _transpose_and_scale_head(key, sentence, head, buffer)
            _multiply_matrices(weights_view, queries, 1, transposed_keys, (query_count, head_size, padded_key_count))

            # Replace each row of scores with its softmax.
            for row in range(query_count):
                max_score = np.float32(-np.inf)
                for offset in range(row * padded_key_count, (row + 1) * padded_key_count, REGISTER_LANES):
                    biases = load_vector(bias, bias_offset + offset, REGISTER_LANES)
                    scores = load_vector(weights, offset, REGISTER_LANES) + biases
                    store_vector(weights, offset, scores)
                    max_score = max(max_score, reduce_max(scores))
                shift = broadcast_scalar(-max_score, REGISTER_LANES)
                for offset in range(row * padded_key_count, (row + 1) * padded_key_count, REGISTER_LANES):
                    store_vector(weights, offset, load_vector(weights, offset, REGISTER_LANES) + shift)
            for index in range(len(weights)):
                weights[index] = approximate_exp(weights[index]) if weights[index] > -np.inf else np.float32(0)
            for row in range(query_count):
                normalizer = np.float32(0)
                for offset in range(row * padded_key_count, (row + 1) * padded_key_count, REGISTER_LANES):
                    normalizer += reduce_sum(load_vector(weights, offset, REGISTER_LANES))
                for offset in range(row * padded_key_count, (row + 1) * padded_key_count, REGISTER_LANES):
                    scale = broadcast_scalar(np.float32(1) / normalizer, REGISTER_LANES)
                    store_vector(weights, offset, load_vector(weights, offset, REGISTER_LANES) * scale)

            values = _view_head(value, sentence, head)
            outputs = _view_head(output, sentence, head)
            _multiply_matrices(outputs, weights_view, 1, values, (query_count, key_count, head_size))
    return output, all_weights


@jit_compile_fastmath
def _run_backward(
    output_gradient: Float32Array,
    query: Float32Array,
    key: Float32Array,
    value: Float32Array,
    all_weights: Float32Array,
) -> tuple[Float32Array, ...]:
    """Return the gradients of `query`, `key` and `value`. `all_weights` is from `_run_forward`."""
    sentence_count, query_count, num_heads, head_size = query.shape
    key_count = key.shape[1]
    padded_key_count = all_weights.shape[2] // query_count
    query_gradient = np.empty_like(query)
    key_gradient = np.empty_like(key)
    value_gradient = np.empty_like(value)
    score_gradient = np.empty(query_count * padded_key_count, np.float32)
    buffer = np.zeros((head_size, padded_key_count), np.float32)
    for sentence in range(sentence_count):
        for head in range(num_heads):
            weights = all_weights[sentence, head]
            _multiply_matrices(
                _view_head(value_gradient, sentence, head),
                (weights, 0, 1),
                padded_key_count,
                _view_head(output_gradient, sentence, head),
                (key_count, query_count, head_size),
            )
            _multiply_matrices(
                (score_gradient, 0, padded_key_count),
                _view_head(output_gradient, sentence, head),
                1,
                _transpose_and_scale_head(value, sentence, head, buffer),
                (query_count, head_size, padded_key_count),
            )

            # Backpropagate through the softmax, in place.
            for row in range(query_count):
                mean_gradient = np.float32(0)
                for offset in range(row * padded_key_count, (row + 1) * padded_key_count, REGISTER_LANES):
                    gradients = load_vector(score_gradient, offset, REGISTER_LANES)
                    mean_gradient += reduce_sum(load_vector(weights, offset, REGISTER_LANES) * gradients)
                shift = broadcast_scalar(-mean_gradient, REGISTER_LANES)
                for offset in range(row * padded_key_count, (row + 1) * padded_key_count, REGISTER_LANES):
                    centered = load_vector(score_gradient, offset, REGISTER_LANES) + shift
                    store_vector(score_gradient, offset, centered * load_vector(weights, offset, REGISTER_LANES))

            _multiply_matrices(
                _view_head(query_gradient, sentence, head),
                (score_gradient, 0, padded_key_count),
                1,
                _view_head(key, sentence, head),
                (query_count, key_count, head_size),
            )
            _multiply_matrices(
                _view_head(key_gradient, sentence, head),
                (score_gradient, 0, 1),
                padded_key_count,
                _view_head(query, sentence, head),
                (key_count, query_count, head_size),
            )
    return query_gradient, key_gradient, value_gradient


def _convert_to_array(tensor: Tensor) -> Float32Array:
    """[B, heads, T, head size] -> [B, T, heads, head size]"""
    return tensor.detach().transpose(1, 2).float().contiguous().numpy()


class _CpuAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, query: Tensor, key: Tensor, value: Tensor, is_visible: NDArray[np.bool_] | bool
    ) -> Tensor:
        queries, keys, values = map(_convert_to_array, (query, key, value))
        key_count = key.shape[2]
        padded_key_count = key_count + -key_count % REGISTER_LANES
        bias = np.full((len(query), query.shape[2], padded_key_count), -np.inf, np.float32)
        np.copyto(bias[:, :, :key_count], 0, where=is_visible)
        output, weights = _run_forward(queries, keys, values, bias)
        context.arrays = queries, keys, values, weights
        return torch.from_numpy(output).transpose(1, 2)

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        gradients = _run_backward(_convert_to_array(output_gradients[0]), *context.arrays)
        return *(torch.from_numpy(gradient).transpose(1, 2) for gradient in gradients), None


def compute_cpu_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool) -> Tensor:
    """`scaled_dot_product_attention` in float32. The head size must be a multiple of REGISTER_LANES."""
    is_visible: NDArray[np.bool_] | bool = True
    if is_causal:
        is_visible = np.tri(key.shape[2], dtype=bool)
    elif mask is not None:
        is_visible = mask[:, 0].numpy()
    output: Tensor = _CpuAttention.apply(query, key, value, is_visible)
    return output
