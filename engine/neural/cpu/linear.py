"""Linear layers for decoding on a CPU: in int8 if it supports AVX-512 VNNI, and otherwise in float32."""

from collections.abc import Callable

import numpy as np
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from engine.jit import jit_compile_fastmath
from engine.neural.cpu.kernels import Float32Array
from engine.neural.cpu.simd import (
    REGISTER_LANES,
    add_byte_products,
    broadcast_scalar,
    convert_to_float,
    load_vector,
    store_first_lanes,
)

Linear = Callable[[Float32Array], Float32Array]
LinearFactory = Callable[[Float32Array, Float32Array], Linear]
"""Creates a layer from its weight [outputs, inputs] and its bias [outputs]."""

# One output tile is accumulated in 16 of the 32 vector registers.
_TILE_ROWS = 4
_TILE_COLUMNS = 4 * REGISTER_LANES
_CACHE_BLOCK_ROWS = 64
_INPUT_ZERO_POINT = 128
"""VNNI multiplies unsigned bytes by signed bytes, so the quantized inputs are shifted to be unsigned."""


def create_float32_linear(weight: Float32Array, bias: Float32Array) -> Linear:
    def apply_linear(states: Float32Array) -> Float32Array:
        output = states @ weight.T
        output += bias
        return output

    return apply_linear


@jit_compile_fastmath
def _quantize_rows(matrix: Float32Array, row_multiple: int, zero_point: int) -> tuple[NDArray[np.uint8], Float32Array]:
    """Quantize `matrix` to bytes, and return them with each row's scale.

    Rows are zero-padded to a multiple of `row_multiple`, and columns to a multiple of 4.
    """
    row_count, column_count = matrix.shape
    quantized = np.zeros((row_count + -row_count % row_multiple, column_count + -column_count % 4), np.uint8)
    scales = np.zeros(len(quantized), np.float32)
    # Non-negative floats have the same order as their bit patterns, and an integer maximum vectorizes.
    matrix_bits = matrix.view(np.int32)
    scale_bits = scales.view(np.int32)
    for row in range(row_count):
        max_magnitude_bits = np.int32(1 << 23)  # the smallest normal float
        for column in range(column_count):
            max_magnitude_bits = max(max_magnitude_bits, np.int32(matrix_bits[row, column] & 0x7FFFFFFF))
        scale_bits[row] = max_magnitude_bits
        scales[row] /= np.float32(127)
        inverse_scale = np.float32(1) / max(scales[row], np.float32(1e-30))
        for column in range(column_count):
            quantized[row, column] = np.int32(np.rint(matrix[row, column] * inverse_scale)) + zero_point
    return quantized, scales


@jit_compile_fastmath
def _apply_int8_linear(
    states: Float32Array,
    weight_tiles: NDArray[np.int32],
    zero_point_corrections: NDArray[np.int32],
    weight_scales: Float32Array,
    bias: Float32Array,
    output_size: int,
) -> Float32Array:
    """`weight_tiles` is [tiles, inputs / 4, _TILE_COLUMNS], with the weights of four inputs in each element.

    `zero_point_corrections` cancel the contribution of _INPUT_ZERO_POINT to each output column.
    """
    quantized, row_scales = _quantize_rows(states, _TILE_ROWS, _INPUT_ZERO_POINT)
    input_groups = quantized.view(np.int32)  # four bytes in each element
    group_count = input_groups.shape[1]
    output = np.empty((len(quantized), output_size), np.float32)
    for first_row in range(0, len(quantized), _CACHE_BLOCK_ROWS):
        for column in range(0, output_size, _TILE_COLUMNS):
            for row in range(first_row, min(len(quantized), first_row + _CACHE_BLOCK_ROWS), _TILE_ROWS):
                sums_0 = sums_1 = sums_2 = sums_3 = load_vector(zero_point_corrections, column, _TILE_COLUMNS)
                for group in range(group_count):
                    weights = load_vector(weight_tiles, column * group_count + group * _TILE_COLUMNS, _TILE_COLUMNS)
                    sums_0 = add_byte_products(sums_0, input_groups[row, group], weights)
                    sums_1 = add_byte_products(sums_1, input_groups[row + 1, group], weights)
                    sums_2 = add_byte_products(sums_2, input_groups[row + 2, group], weights)
                    sums_3 = add_byte_products(sums_3, input_groups[row + 3, group], weights)
                tile_scales = load_vector(weight_scales, column, _TILE_COLUMNS)
                tile_bias = load_vector(bias, column, _TILE_COLUMNS)
                for output_row, sums in ((row, sums_0), (row + 1, sums_1), (row + 2, sums_2), (row + 3, sums_3)):
                    row_scale = broadcast_scalar(row_scales[output_row], _TILE_COLUMNS)
                    products = convert_to_float(sums) * row_scale * tile_scales
                    offset = output_row * output_size + column
                    store_first_lanes(output, offset, products + tile_bias, output_size - column)
    return output[: len(states)]


def create_int8_linear(weight: Float32Array, bias: Float32Array) -> Linear:
    """Each input row is quantized with its own scale, so a sentence's output is independent of its batch."""
    quantized, scales = _quantize_rows(weight, _TILE_COLUMNS, 0)
    tiles = quantized.view(np.int32).reshape(-1, _TILE_COLUMNS, quantized.shape[1] // 4).transpose(0, 2, 1).copy()
    corrections = -_INPUT_ZERO_POINT * quantized.view(np.int8).sum(axis=1, dtype=np.int32)
    output_size = len(bias)
    padded_bias = np.pad(bias, (0, len(quantized) - output_size))
    return lambda states: _apply_int8_linear(states, tiles, corrections, scales, padded_bias, output_size)


def has_fast_int8() -> bool:
    """Whether numba's target CPU supports AVX-512 VNNI. NUMBA_CPU_NAME can make the target differ from the host."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return "+avx512vnni" in features
