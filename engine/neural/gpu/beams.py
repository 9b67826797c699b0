"""The hypotheses of a beam search, in tensors of fixed shapes.

Shapes: N sentences, B beam size, L positions, V vocabulary size.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from engine.neural.gpu.logits import CHUNK_COLUMNS, summarize_logits
from engine.neural.model_config import EOS_COLUMN


class Beams(NamedTuple):
    """Each tensor has one row for each sentence."""

    sentence_indices: Tensor
    source_starts: Tensor
    source_lengths: Tensor
    cache_starts: Tensor
    max_lengths: Tensor
    finished_counts: Tensor
    scores: Tensor  # [N, B]
    tokens: Tensor  # [N, B, L], starting with BOS
    ancestors: Tensor  # [N, B, L], as in AttentionLayout
    best_scores: Tensor
    best_lengths: Tensor
    best_tokens: Tensor  # [N, L], starting with BOS

    @staticmethod
    def allocate(sentence_count: int, beam_size: int, position_count: int, device: torch.device) -> "Beams":
        def allocate_rows(dtype: torch.dtype, *shape: int) -> Tensor:
            return torch.zeros((sentence_count, *shape), dtype=dtype, device=device)

        return Beams(
            sentence_indices=allocate_rows(torch.int64),
            source_starts=allocate_rows(torch.int64),
            source_lengths=allocate_rows(torch.int64),
            cache_starts=allocate_rows(torch.int64),
            max_lengths=allocate_rows(torch.int64),
            finished_counts=allocate_rows(torch.int64),
            scores=allocate_rows(torch.float32, beam_size),
            tokens=allocate_rows(torch.int32, beam_size, position_count),
            ancestors=allocate_rows(torch.uint8, beam_size, position_count),
            best_scores=allocate_rows(torch.float32),
            best_lengths=allocate_rows(torch.int64),
            best_tokens=allocate_rows(torch.int32, position_count),
        )

    def get_first_sentences(self, sentence_count: int) -> "Beams":
        return Beams._make(tensor[:sentence_count] for tensor in self)

    def compute_active_mask(self) -> Tensor:
        """A sentence ends when it has B finished hypotheses, or at its maximum length."""
        return self.finished_counts < self.scores.shape[1]

    def move_active_to_front(self) -> None:
        order = self.compute_active_mask().argsort(descending=True, stable=True)
        for tensor in self:
            tensor.copy_(tensor.index_select(0, order))

    def extend_hypotheses(self, logits: Tensor, token_by_column: Tensor, position: Tensor) -> None:
        """Append the token after `position` [1] to each hypothesis. `logits` [N * B, V] is overwritten."""
        sentence_count, beam_size = self.scores.shape
        is_active = self.compute_active_mask()
        length = position + 1
        scores, parents, columns, eos_scores = _find_best_extensions(logits, self.scores)
        next_tokens = token_by_column[columns].int()

        # EOS finishes a hypothesis if it is among the B best extensions, except at position 0.
        eos_ranks = (torch.cat([scores, eos_scores], 1)[:, None, :] > eos_scores[:, :, None]).sum(2)
        is_finished = (eos_ranks < beam_size) & (eos_scores > -torch.inf) & (position > 0)
        best_eos_score, best_eos_parent = torch.where(is_finished, eos_scores, -torch.inf).max(1)
        is_at_max_length = self.max_lengths <= length
        is_truncated = is_at_max_length & (scores[:, 0] > best_eos_score)
        mean_score = torch.where(is_truncated, scores[:, 0], best_eos_score) / length
        is_better = is_active & (mean_score > self.best_scores)
        first_rows = torch.arange(0, sentence_count * beam_size, beam_size, device=logits.device)
        best_rows = first_rows + torch.where(is_truncated, parents[:, 0], best_eos_parent)
        best_tokens = self.tokens.flatten(0, 1).index_select(0, best_rows).index_copy_(1, length, next_tokens[:, :1])
        torch.where(is_better[:, None], best_tokens, self.best_tokens, out=self.best_tokens)
        torch.where(is_better, position + is_truncated, self.best_lengths, out=self.best_lengths)
        torch.where(is_better, mean_score, self.best_scores, out=self.best_scores)
        self.finished_counts.add_(is_finished.sum(1)).add_(is_at_max_length, alpha=beam_size)

        self.scores.copy_(scores)
        if beam_size > 1:
            rows = (first_rows[:, None] + parents).flatten()
            for tensor in (self.tokens.flatten(0, 1), self.ancestors.flatten(0, 1)):
                tensor.copy_(tensor.index_select(0, rows))
        self.tokens.index_copy_(2, length, next_tokens[:, :, None])


def _find_best_extensions(logits: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the scores, parents and columns [N, B] of the best non-EOS extensions, and the scores [N, B] with EOS.

    The best extensions lie in the B chunks of columns that have the highest maxima, so only those are read again.
    """
    sentence_count, beam_size = scores.shape
    column_count = logits.shape[1]
    eos_logits = logits[:, EOS_COLUMN].to(torch.float32, copy=True)
    logits[:, EOS_COLUMN].fill_(-torch.inf)
    maxima, log_normalizers = summarize_logits(logits)
    chunk_count = maxima.shape[1]
    score_offsets = scores - torch.logaddexp(log_normalizers, eos_logits).view_as(scores)
    _, chunks = _find_top_k(maxima.view(sentence_count, beam_size, -1) + score_offsets[:, :, None], beam_size)
    chunked_logits = logits.view(sentence_count, -1, CHUNK_COLUMNS)
    candidates = chunked_logits.gather(1, chunks[:, :, None].expand(-1, -1, CHUNK_COLUMNS))
    top_scores, top_indices = _find_top_k(
        candidates + score_offsets.gather(1, chunks // chunk_count)[:, :, None], beam_size
    )
    indices = torch.add(
        top_indices % CHUNK_COLUMNS, chunks.gather(1, top_indices // CHUNK_COLUMNS), alpha=CHUNK_COLUMNS
    )
    return top_scores, indices // column_count, indices % column_count, score_offsets + eos_logits.view_as(scores)


def _find_top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk` over all but the first dimension of `values`. For `k` = 1, `max` is several times as fast."""
    rows = values.flatten(1)
    top_values, indices = rows.topk(k) if k > 1 else rows.max(1, keepdim=True)
    return top_values, indices
