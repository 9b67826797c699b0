"""Kernels over rows of logits, the largest tensor of training and of search. None makes a float32 copy."""

import torch
import triton
import triton.language as tl
from torch import Tensor

CHUNK_COLUMNS = 128
"""The number of columns of logits is a multiple of this."""
_BLOCK_COLUMNS = 2048


@triton.jit
def _cross_entropy_kernel(
    logits: tl.tensor,
    biases: tl.tensor,
    vocabulary_sizes: tl.tensor,
    languages: tl.tensor,
    labels: tl.tensor,
    target_token_count: tl.tensor,
    nll_losses: tl.tensor,
    column_count: tl.tensor,
    SMOOTHING: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    language = tl.load(languages + row)
    label = tl.load(labels + row).to(tl.int32)
    logits += row * column_count
    biases += language * column_count
    label_logit = tl.load(logits + label, label >= 0, 0.0).to(tl.float32) + tl.load(biases + label, label >= 0, 0.0)
    maximum = -1e30
    exp_sum = 0.0
    for first_column in range(0, column_count, BLOCK):
        columns = first_column + tl.arange(0, BLOCK)
        values = tl.load(logits + columns, columns < column_count, 0.0).to(tl.float32)
        values += tl.load(biases + columns, columns < column_count, -float("inf"))
        new_maximum = tl.maximum(maximum, tl.max(values))
        exp_sum = exp_sum * tl.exp(maximum - new_maximum) + tl.sum(tl.exp(values - new_maximum))
        maximum = new_maximum
    log_normalizer = maximum + tl.log(exp_sum)
    tl.store(nll_losses + row, tl.where(label >= 0, log_normalizer - label_logit, 0.0))
    scale = tl.where(label >= 0, 1 / tl.load(target_token_count).to(tl.float32), 0.0)
    smoothing = SMOOTHING / tl.load(vocabulary_sizes + language).to(tl.float32)
    tl.debug_barrier()  # every thread has read the label's logit
    for first_column in range(0, column_count, BLOCK):
        columns = first_column + tl.arange(0, BLOCK)
        bias = tl.load(biases + columns, columns < column_count, -float("inf"))
        values = tl.load(logits + columns, columns < column_count, 0.0).to(tl.float32) + bias
        target_probabilities = tl.where(bias > -float("inf"), smoothing, 0.0) + tl.where(
            columns == label, 1 - SMOOTHING, 0.0
        )
        tl.store(
            logits + columns, (tl.exp(values - log_normalizer) - target_probabilities) * scale, columns < column_count
        )


def replace_with_loss_gradient(
    logits: Tensor,
    biases: Tensor,
    vocabulary_sizes: Tensor,
    languages: Tensor,
    labels: Tensor,
    target_token_count: Tensor,
    smoothing: float,
) -> Tensor:
    """Overwrite `logits` [T, V] with the gradient of the label-smoothed loss divided by `target_token_count`.

    `biases` [languages, V] are -inf outside each language's vocabulary. Rows with a negative label are ignored.
    Returns the NLL of each row.
    """
    nll_losses = logits.new_empty(len(logits), dtype=torch.float32)
    _cross_entropy_kernel[(len(logits),)](
        *(logits, biases, vocabulary_sizes, languages, labels, target_token_count, nll_losses, logits.shape[1]),
        SMOOTHING=smoothing,
        BLOCK=2 * _BLOCK_COLUMNS,
        num_warps=8,
    )
    return nll_losses


@triton.jit
def _summary_kernel(
    logits: tl.tensor,
    maxima: tl.tensor,
    log_normalizers: tl.tensor,
    chunk_count: tl.tensor,
    CHUNKS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    maximum = tl.full([CHUNKS], -1e30, tl.float32)
    exp_sum = tl.zeros([CHUNKS], tl.float32)
    for first_chunk in range(0, chunk_count, CHUNKS):
        chunks = first_chunk + tl.arange(0, CHUNKS)
        offsets = (row * chunk_count + chunks)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
        values = tl.load(logits + offsets, (chunks < chunk_count)[:, None], -float("inf")).to(tl.float32)
        chunk_maxima = tl.max(values, 1)
        tl.store(maxima + row * chunk_count + chunks, chunk_maxima, chunks < chunk_count)
        new_maximum = tl.maximum(maximum, chunk_maxima)
        exp_sum = exp_sum * tl.exp(maximum - new_maximum) + tl.sum(tl.exp(values - new_maximum[:, None]), 1)
        maximum = new_maximum
    row_maximum = tl.max(maximum)
    tl.store(log_normalizers + row, row_maximum + tl.log(tl.sum(exp_sum * tl.exp(maximum - row_maximum))))


def summarize_logits(logits: Tensor) -> tuple[Tensor, Tensor]:
    """For `logits` [T, V], return the maximum of each chunk [T, V / CHUNK_COLUMNS] and the log-sum-exp [T]."""
    chunk_count = logits.shape[1] // CHUNK_COLUMNS
    maxima = logits.new_empty((len(logits), chunk_count), dtype=torch.float32)
    log_normalizers = logits.new_empty(len(logits), dtype=torch.float32)
    _summary_kernel[(len(logits),)](
        logits, maxima, log_normalizers, chunk_count, _BLOCK_COLUMNS // CHUNK_COLUMNS, CHUNK_COLUMNS, num_warps=2
    )
    return maxima, log_normalizers
