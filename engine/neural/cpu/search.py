"""Beam search on a CPU with threshold pruning, which CTranslate2 lacks.

Most tokens are predictable, so a beam of 5 has two or three active hypotheses on average, for about the same BLEU.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain

import numpy as np

from engine.neural.cpu.kernels import Float32Array, Float64Array, IndexArray, find_top_k
from engine.neural.cpu.model import CpuEnsemble, CpuModel
from engine.neural.model_config import EOS_COLUMN, compute_max_output_length
from engine.text.subwords import BOS, EOS

_PRUNING_MARGIN = 1.5
_MAX_BATCH_TOKENS = 4000
"""Source tokens times the beam size. The keys and values of a larger batch would not fit in the CPU's cache."""


def _encode_sources(model: CpuModel | CpuEnsemble, sources: list[list[int]]) -> tuple[list[Float32Array], IndexArray]:
    """Return each decoder layer's source keys and values, and each sentence's rows of them, padded with -1."""
    prefix = [BOS] if model.spec.source_bos else []
    inputs = [[*prefix, *source, EOS] for source in sources]
    lengths = np.array([len(token_ids) for token_ids in inputs])
    first_rows = lengths.cumsum() - lengths
    columns = np.arange(lengths.max())
    is_token = columns < lengths[:, None]
    source_rows = np.where(is_token, first_rows[:, None] + columns, -1)
    sentence_indices, positions = is_token.nonzero()
    token_ids = np.fromiter(chain.from_iterable(inputs), np.int64)
    return model.encode(token_ids, positions, source_rows[sentence_indices]), source_rows


class PrunedGenerator:
    """Prunes each hypothesis whose log-probability is more than `margin` below the best one of its sentence."""

    def __init__(
        self, load_model: Callable[[int], CpuModel | CpuEnsemble], threads: int = 1, margin: float = _PRUNING_MARGIN
    ) -> None:
        """`load_model` is called once for each target language, with its index."""
        self._load_model = cache(load_model)
        self._threads = threads
        self._margin = margin

    def decode(self, sources: Sequence[list[int]], language: int, beam: int) -> list[list[int]]:
        if not sources:
            return []
        model = self._load_model(language)
        lengths = np.array([len(source) + 1 for source in sources])
        order = np.argsort(-lengths, kind="stable")
        batch_numbers = (beam * lengths[order]).cumsum() // _MAX_BATCH_TOKENS
        batches = np.split(order, np.flatnonzero(np.diff(batch_numbers)) + 1)

        def search_batch(indices: IndexArray) -> list[list[int]]:
            return self._run_beam_search(model, [sources[index] for index in indices], beam)

        # The kernels of a narrow model are so short that more threads would only contend for the GIL.
        max_useful_threads = max(2, model.spec.width // 128)
        with ThreadPoolExecutor(min(self._threads, max_useful_threads)) as pool:
            sorted_outputs = list(chain.from_iterable(pool.map(search_batch, batches)))
        return [sorted_outputs[index] for index in np.argsort(order)]

    def _select_extensions(
        self,
        logits: Float32Array,
        scores: Float64Array,
        sentence_indices: IndexArray,
        best_scores: Float64Array,
        beam_size: int,
    ) -> tuple[IndexArray, IndexArray, Float64Array]:
        """Return the parent row, the column and the score of up to `beam_size` extensions of each sentence.

        `best_scores` holds each sentence's reference score for pruning, and is raised to that of its best extension.
        """
        columns, extended_scores = find_top_k(logits, beam_size, self._margin)
        extended_scores += scores[:, None]
        np.maximum.at(best_scores, sentence_indices, extended_scores[:, 0])
        parents, ranks = np.nonzero(extended_scores >= best_scores[sentence_indices, None] - self._margin)
        columns = columns[parents, ranks]
        extended_scores = extended_scores[parents, ranks]
        order = np.lexsort((-extended_scores, sentence_indices[parents]))
        sorted_sentences = sentence_indices[parents[order]]
        ranks_in_sentence = np.arange(len(order)) - np.searchsorted(sorted_sentences, sorted_sentences)
        selected = order[ranks_in_sentence < beam_size]
        return parents[selected], columns[selected], extended_scores[selected]

    def _run_beam_search(
        self, model: CpuModel | CpuEnsemble, sources: list[list[int]], beam_size: int
    ) -> list[list[int]]:
        """A sentence ends when it has `beam_size` finished hypotheses or no active one, or at its maximum length."""
        encoder_outputs, source_rows = _encode_sources(model, sources)
        max_lengths = np.array([compute_max_output_length(len(source)) for source in sources])
        cache_row_count = beam_size * max_lengths.sum()
        kv_caches = [np.empty((cache_row_count, layer.shape[1]), np.float32) for layer in encoder_outputs]
        finished_counts = np.zeros(len(sources), int)
        best_mean_scores = np.full(len(sources), -np.inf)
        outputs: list[list[int]] = [[] for _ in sources]

        # One row for each active hypothesis.
        sentence_indices = np.arange(len(sources))
        scores = np.zeros(len(sources))
        prefixes = np.full((len(sources), 1), BOS)
        cache_rows = sentence_indices[:, None].copy()
        while len(sentence_indices):
            length = prefixes.shape[1]
            logits = model.compute_next_logits(
                prefixes[:, -1], kv_caches, cache_rows, encoder_outputs, source_rows[sentence_indices]
            )
            if length == 1:
                logits[:, EOS_COLUMN] = -np.inf
            # For pruning, a finished hypothesis is extrapolated to `length` at its mean score per token.
            parents, columns, scores = self._select_extensions(
                logits, scores, sentence_indices, best_mean_scores * length, beam_size
            )
            sentence_indices = sentence_indices[parents]
            prefixes = np.column_stack([prefixes[parents], model.target_vocabulary_ids[columns]])

            is_finished = (columns == EOS_COLUMN) | (max_lengths[sentence_indices] <= length)
            for row, sentence in zip(np.flatnonzero(is_finished), sentence_indices[is_finished], strict=True):
                finished_counts[sentence] += 1
                if scores[row] / length > best_mean_scores[sentence]:
                    best_mean_scores[sentence] = scores[row] / length
                    outputs[sentence] = [token for token in prefixes[row, 1:].tolist() if token != EOS]

            is_active = ~is_finished & (finished_counts[sentence_indices] < beam_size)
            sentence_indices = sentence_indices[is_active]
            prefixes = prefixes[is_active]
            scores = scores[is_active]
            next_cache_rows = cache_rows[-1, -1] + 1 + np.arange(len(sentence_indices))
            cache_rows = np.column_stack([cache_rows[parents[is_active]], next_cache_rows])
        return outputs
