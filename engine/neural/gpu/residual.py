"""One fused kernel for the end of a sublayer: output bias, dropout, residual addition and the next layer norm."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

_TILE_ELEMENTS = 2048
_BACKWARD_TILES = 4
"""The tiles of each backward program, which also sums the parameters' gradients over its rows."""


@triton.jit
def _apply_dropout(values: tl.tensor, offsets: tl.tensor, seed: tl.tensor, DROPOUT_RATE: tl.constexpr) -> tl.tensor:
    """The mask is a hash of `offsets` and `seed`, so the backward pass recomputes it.

    Philox would take longer than the rest of the kernel.
    """
    if DROPOUT_RATE > 0:
        bits = offsets.to(tl.uint32) + tl.load(seed).to(tl.uint32)
        bits = (bits ^ (bits >> 16)) * 0x21F0AAAD
        bits = (bits ^ (bits >> 15) ^ tl.load(seed + 1).to(tl.uint32)) * 0x735A2D97
        bits = (bits ^ (bits >> 15)) * 0x21F0AAAD
        values = tl.where(
            (bits >> 8).to(tl.float32) >= DROPOUT_RATE * 16777216.0, values * (1 / (1 - DROPOUT_RATE)), 0.0
        )
    return values


@triton.jit
def _standardize(states: tl.tensor, mask: tl.tensor, MODEL_SIZE: tl.constexpr, EPSILON: tl.constexpr) -> tl.tuple:
    centered = tl.where(mask, states - tl.sum(states, 1)[:, None] / MODEL_SIZE, 0.0)
    inverse_deviation = tl.rsqrt(tl.sum(centered * centered, 1) / MODEL_SIZE + EPSILON)[:, None]
    return centered * inverse_deviation, inverse_deviation


@triton.jit(do_not_specialize=["row_count"])
def _forward_kernel(
    residuals: tl.tensor,
    updates: tl.tensor,
    update_bias: tl.tensor,
    norm_weight: tl.tensor,
    norm_bias: tl.tensor,
    seed: tl.tensor,
    sums: tl.tensor,
    next_residuals: tl.tensor,
    next_inputs: tl.tensor,
    row_count: tl.tensor,
    MODEL_SIZE: tl.constexpr,
    EPSILON: tl.constexpr,
    DROPOUT_RATE: tl.constexpr,
    PRE_NORM: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, COLUMNS)[None, :]
    offsets = rows * MODEL_SIZE + columns
    is_column = columns < MODEL_SIZE
    mask = (rows < row_count) & is_column
    update = tl.load(updates + offsets, mask, 0.0).to(tl.float32) + tl.load(update_bias + columns, is_column, 0.0)
    states = tl.load(residuals + offsets, mask, 0.0) + _apply_dropout(update, offsets, seed, DROPOUT_RATE)
    standardized, _ = _standardize(states, mask, MODEL_SIZE, EPSILON)
    normalized = standardized * tl.load(norm_weight + columns, is_column) + tl.load(norm_bias + columns, is_column)
    tl.store(sums + offsets, states, mask)
    tl.store(next_inputs + offsets, normalized, mask)
    if not PRE_NORM:
        tl.store(next_residuals + offsets, normalized, mask)


@triton.jit(do_not_specialize=["row_count"])
def _backward_kernel(
    sums: tl.tensor,
    norm_weight: tl.tensor,
    seed: tl.tensor,
    next_residual_gradients: tl.tensor,
    next_input_gradients: tl.tensor,
    residual_gradients: tl.tensor,
    update_gradients: tl.tensor,
    parameter_gradients: tl.tensor,
    row_count: tl.tensor,
    MODEL_SIZE: tl.constexpr,
    EPSILON: tl.constexpr,
    DROPOUT_RATE: tl.constexpr,
    PRE_NORM: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    TILES: tl.constexpr,
) -> None:
    program = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, COLUMNS)
    weight = tl.load(norm_weight + columns, columns < MODEL_SIZE, 0.0)[None, :]
    update_bias_gradient = tl.zeros([ROWS, COLUMNS], tl.float32)
    norm_weight_gradient = tl.zeros([ROWS, COLUMNS], tl.float32)
    norm_bias_gradient = tl.zeros([ROWS, COLUMNS], tl.float32)
    for tile in range(TILES):
        rows = (program * TILES + tile) * ROWS + tl.arange(0, ROWS)[:, None]
        offsets = rows * MODEL_SIZE + columns[None, :]
        mask = (rows < row_count) & (columns < MODEL_SIZE)[None, :]
        states = tl.load(sums + offsets, mask, 0.0)
        normalized_gradient = tl.load(next_input_gradients + offsets, mask, 0.0).to(tl.float32)
        next_residual_gradient = tl.load(next_residual_gradients + offsets, mask, 0.0)
        if not PRE_NORM:
            normalized_gradient += next_residual_gradient
        standardized, inverse_deviation = _standardize(states, mask, MODEL_SIZE, EPSILON)
        scaled = normalized_gradient * weight
        projection = tl.sum(scaled, 1)[:, None] + standardized * tl.sum(scaled * standardized, 1)[:, None]
        gradient = (scaled - projection / MODEL_SIZE) * inverse_deviation
        if PRE_NORM:
            gradient += next_residual_gradient
        update_gradient = _apply_dropout(gradient, offsets, seed, DROPOUT_RATE)
        tl.store(residual_gradients + offsets, gradient, mask)
        tl.store(update_gradients + offsets, update_gradient, mask)
        update_bias_gradient += update_gradient
        norm_weight_gradient += normalized_gradient * standardized
        norm_bias_gradient += normalized_gradient
    destination = parameter_gradients + program * 3 * MODEL_SIZE + columns
    tl.store(destination, tl.sum(update_bias_gradient, 0), columns < MODEL_SIZE)
    tl.store(destination + MODEL_SIZE, tl.sum(norm_weight_gradient, 0), columns < MODEL_SIZE)
    tl.store(destination + 2 * MODEL_SIZE, tl.sum(norm_bias_gradient, 0), columns < MODEL_SIZE)


class _AddAndNormalize(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        residual: Tensor,
        update: Tensor,
        update_bias: Tensor,
        norm_weight: Tensor,
        norm_bias: Tensor,
        seed: Tensor | None,
        constants: dict[str, Any],
    ) -> tuple[Tensor, Tensor]:
        sums = torch.empty_like(residual)
        next_input = torch.empty_like(update)
        next_residual = sums if constants["PRE_NORM"] else torch.empty_like(residual)
        _forward_kernel[(triton.cdiv(len(sums), constants["ROWS"]),)](
            *(residual, update, update_bias, norm_weight, norm_bias, seed),
            *(sums, next_residual, next_input, len(sums)),
            **constants,
        )
        context.save_for_backward(sums, norm_weight, seed)
        context.constants = constants
        return next_residual, next_input

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        sums, norm_weight, seed = context.saved_tensors
        upstream_gradients = [gradient.contiguous() for gradient in output_gradients]
        input_gradients = [torch.empty_like(gradient) for gradient in upstream_gradients]
        program_count = triton.cdiv(len(sums), context.constants["ROWS"] * _BACKWARD_TILES)
        partial_sums = sums.new_empty((program_count, 3, sums.shape[1]))
        _backward_kernel[(program_count,)](
            *(sums, norm_weight, seed, *upstream_gradients, *input_gradients, partial_sums, len(sums)),
            **context.constants,
            TILES=_BACKWARD_TILES,
        )
        return *input_gradients, *partial_sums.sum(0), None, None


def add_and_normalize(
    residual: Tensor,
    update: Tensor,
    update_bias: Tensor,
    norm: nn.Module,
    is_pre_norm: bool,
    dropout_rate: float,
    seed: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Return the next residual [T, D] in float32, and the next sublayer's input in the dtype of `update`.

    `seed` holds two random integers, and is needed only if `dropout_rate` is not 0.
    """
    model_size = residual.shape[1]
    tile_columns = triton.next_power_of_2(model_size)
    constants = {
        "MODEL_SIZE": model_size,
        "EPSILON": norm.eps,
        "DROPOUT_RATE": dropout_rate,
        "PRE_NORM": is_pre_norm,
        "ROWS": max(1, _TILE_ELEMENTS // tile_columns),
        "COLUMNS": tile_columns,
    }
    result: tuple[Tensor, Tensor] = _AddAndNormalize.apply(
        residual, update, update_bias, norm.weight, norm.bias, seed, constants
    )
    return result
