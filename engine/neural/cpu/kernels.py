"""numba kernels for the operations of CPU beam search that are slow in numpy.

Indices are cast to unsigned where numba's check for a negative index would prevent vectorization.
"""

import math

import numpy as np
from numpy.typing import NDArray

from engine.jit import jit_compile_fastmath
from engine.neural.cpu.simd import REGISTER_LANES, broadcast_scalar, load_vector, reduce_max, reduce_sum, store_vector

Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]
IndexArray = NDArray[np.int64]

_BLOCK_COLUMNS = 8 * REGISTER_LANES
_ERF_COEFFICIENTS = tuple(map(np.float32, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)))
"""From formula 7.1.26 of Abramowitz and Stegun."""


@jit_compile_fastmath
def approximate_exp(exponent: np.float32) -> np.float32:
    """exp(`exponent`) within 1e-5, for `exponent` <= 0. Unlike `math.exp`, it vectorizes."""
    # exp(x) = exp(x / 64) ** 64: a Taylor polynomial, squared six times.
    reduced = (exponent if exponent > np.float32(-40) else np.float32(-40)) * np.float32(1 / 64)
    result = one = np.float32(1)
    for term in range(4, 0, -1):
        result = one + reduced * result * np.float32(1 / term)
    for _ in range(6):
        result *= result
    return result


@jit_compile_fastmath
def compute_indexed_attention(
    queries: Float32Array, keys_values: Float32Array, key_rows: IndexArray, num_heads: int
) -> Float32Array:
    """Attend from each row of `queries` [T, >= D] to the rows of `keys_values` [S, 2 * D] that `key_rows` lists.

    `key_rows` [T, max keys] is padded with -1. `queries` must already be scaled, and the head size must be a multiple
    of REGISTER_LANES. Returns [T, D].
    """
    model_size = keys_values.shape[1] // 2
    head_size = model_size // num_heads
    output = np.empty((len(queries), model_size), np.float32)
    weights = np.empty(num_heads * key_rows.shape[1] + REGISTER_LANES, np.float32)
    for row in range(len(queries)):
        key_count = key_rows.shape[1]
        while key_rows[row, key_count - 1] < 0:
            key_count -= 1

        for head in range(num_heads):
            query_offset = row * queries.shape[1] + head * head_size
            head_offset = head * key_count
            max_score = np.float32(-np.inf)
            for key_index in range(key_count):
                key_offset = key_rows[row, key_index] * 2 * model_size + head * head_size
                query = load_vector(queries, query_offset, REGISTER_LANES)
                products = query * load_vector(keys_values, key_offset, REGISTER_LANES)
                for column in range(REGISTER_LANES, head_size, REGISTER_LANES):
                    query = load_vector(queries, query_offset + column, REGISTER_LANES)
                    products += query * load_vector(keys_values, key_offset + column, REGISTER_LANES)
                score = reduce_sum(products)
                weights[np.uint64(head_offset + key_index)] = score
                max_score = score if score > max_score else max_score
            for offset in range(head_offset, head_offset + key_count, REGISTER_LANES):
                scores = load_vector(weights, offset, REGISTER_LANES)
                store_vector(weights, offset, scores + broadcast_scalar(-max_score, REGISTER_LANES))
        for index in range(num_heads * key_count):
            weights[index] = approximate_exp(weights[index])

        for column in range(0, model_size, REGISTER_LANES):
            weighted_sum = broadcast_scalar(np.float32(0), REGISTER_LANES)
            normalizer = np.float32(0)
            head_offset = column // head_size * key_count
            for key_index in range(key_count):
                weight = weights[np.uint64(head_offset + key_index)]
                value_offset = key_rows[row, key_index] * 2 * model_size + model_size + column
                value = load_vector(keys_values, value_offset, REGISTER_LANES)
                weighted_sum += broadcast_scalar(weight, REGISTER_LANES) * value
                normalizer += weight
            scale = broadcast_scalar(np.float32(1) / normalizer, REGISTER_LANES)
            store_vector(output, row * model_size + column, weighted_sum * scale)
    return output


@jit_compile_fastmath
def apply_layer_norm(states: Float32Array, weight: Float32Array, bias: Float32Array, epsilon: float) -> Float32Array:
    normalized = np.empty_like(states)
    model_size = states.shape[1]
    for row in range(len(states)):
        mean = squared_deviation_sum = np.float32(0)
        for column in range(model_size):
            mean += states[row, column]
        mean /= np.float32(model_size)
        for column in range(model_size):
            squared_deviation_sum += (states[row, column] - mean) * (states[row, column] - mean)
        scale = np.float32(1 / math.sqrt(squared_deviation_sum / model_size + epsilon))
        for column in range(model_size):
            normalized[row, column] = (states[row, column] - mean) * scale * weight[column] + bias[column]
    return normalized


@jit_compile_fastmath
def apply_relu(states: Float32Array) -> None:
    values = states.reshape(-1)
    for index in range(len(values)):
        values[index] = values[index] if values[index] > 0 else 0


@jit_compile_fastmath
def apply_gelu(states: Float32Array) -> None:
    values = states.reshape(-1)
    for index in range(len(values)):
        magnitude = abs(values[index])
        variable = np.float32(1) / (np.float32(1) + np.float32(0.3275911 / 2**0.5) * magnitude)
        polynomial = np.float32(0)
        for coefficient in _ERF_COEFFICIENTS:
            polynomial = (polynomial + coefficient) * variable
        erfc = polynomial * approximate_exp(np.float32(-0.5) * magnitude * magnitude)
        values[index] = np.float32(0.5) * (values[index] + magnitude - magnitude * erfc)


@jit_compile_fastmath
def _compute_block_maxima(logits: Float32Array, block_maxima: Float32Array) -> np.float32:
    """Fill `block_maxima` with the maximum of each block of `logits` [V], and return the overall maximum."""
    full_block_count = len(logits) // _BLOCK_COLUMNS
    max_logit = np.float32(-np.inf)
    for index in range(full_block_count * _BLOCK_COLUMNS, len(logits)):
        max_logit = logits[index] if logits[index] > max_logit else max_logit
    block_maxima[full_block_count] = max_logit
    for block in range(full_block_count):
        block_maxima[block] = reduce_max(load_vector(logits, block * _BLOCK_COLUMNS, _BLOCK_COLUMNS))
        max_logit = block_maxima[block] if block_maxima[block] > max_logit else max_logit
    return max_logit


@jit_compile_fastmath
def _compute_log_sum_exp(logits: Float32Array, max_logit: np.float32) -> float:
    exp_sum = np.float32(0)
    for index in range(len(logits)):
        exp_sum += approximate_exp(logits[index] - max_logit)
    return math.log(float(exp_sum)) + float(max_logit)


@jit_compile_fastmath
def find_top_k(logits: Float32Array, k: int, margin: float) -> tuple[IndexArray, Float64Array]:
    """The `k` best columns of each row of `logits`, best first, and their log-probabilities.

    A column whose logit is more than `margin` below the row's maximum is omitted, which leaves a score of -inf.
    """
    columns = np.zeros((len(logits), k), np.int64)
    scores = np.full((len(logits), k), -np.inf)
    block_maxima = np.empty(logits.shape[1] // _BLOCK_COLUMNS + 1, np.float32)
    for row in range(len(logits)):
        max_logit = _compute_block_maxima(logits[row], block_maxima)
        threshold = max_logit - margin
        log_normalizer = _compute_log_sum_exp(logits[row], max_logit)
        for block in range(len(block_maxima)):
            if block_maxima[block] < threshold:
                continue
            for column in range(block * _BLOCK_COLUMNS, min((block + 1) * _BLOCK_COLUMNS, logits.shape[1])):
                if logits[row, column] >= threshold and logits[row, column] - log_normalizer > scores[row, -1]:
                    score = logits[row, column] - log_normalizer
                    rank = k - 1
                    while rank and scores[row, rank - 1] < score:
                        columns[row, rank] = columns[row, rank - 1]
                        scores[row, rank] = scores[row, rank - 1]
                        rank -= 1
                    columns[row, rank] = column
                    scores[row, rank] = score
    return columns, scores


@jit_compile_fastmath
def add_probabilities(probability_sums: Float32Array, logits: Float32Array) -> None:
    """Add the softmax of each row of `logits` to `probability_sums`."""
    block_maxima = np.empty(logits.shape[1] // _BLOCK_COLUMNS + 1, np.float32)
    for row in range(len(logits)):
        max_logit = _compute_block_maxima(logits[row], block_maxima)
        log_normalizer = np.float32(_compute_log_sum_exp(logits[row], max_logit))
        for column in range(logits.shape[1]):
            probability_sums[row, column] += approximate_exp(logits[row, column] - log_normalizer)
