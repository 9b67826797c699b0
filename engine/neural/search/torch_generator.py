"""Greedy and beam search in eager torch, used when neither the fused GPU kernels nor CTranslate2 apply."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from engine.neural.data.batches import pad_token_ids
from engine.neural.device import autocast
from engine.neural.model.layers import KVCache
from engine.neural.model.transformer import Transformer
from engine.neural.model_config import EOS_COLUMN, compute_max_output_length
from engine.text.subwords import BOS, EOS


def _batch_by_length(sources: Sequence[list[int]], max_tokens: int) -> Iterator[list[int]]:
    """Yield the indices of batches of similar lengths, with at most `max_tokens` each after padding."""
    batch: list[int] = []
    for index in sorted(range(len(sources)), key=lambda index: len(sources[index])):
        if batch and (len(batch) + 1) * len(sources[index]) > max_tokens:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def average_distributions(member_logits: list[Tensor]) -> Tensor:
    """Return the log of the mean of the softmax of each of `member_logits`."""
    if len(member_logits) == 1:
        return member_logits[0].log_softmax(dim=1)
    probability_sums = member_logits[0].softmax(dim=1)
    for logits in member_logits[1:]:
        probability_sums += logits.softmax(dim=1)
    return probability_sums.div_(len(member_logits)).log_()


class _DecoderState:
    """One model's encoder output and key-value caches during a search."""

    def __init__(self, model: Transformer, sources: Tensor, language: int) -> None:
        self._model = model
        self._language = language
        self._output_layer = model.get_output_layer(language)
        self._encoder_output = model.encode(sources)
        self._kv_caches = [KVCache() for _ in model.decoder_layers]

    def compute_next_logits(self, last_tokens: Tensor, position: int) -> Tensor:
        states = self._model.decode(last_tokens, self._encoder_output, self._language, self._kv_caches, position)
        return functional.linear(states[:, 0], *self._output_layer).float()

    def select_sentences(self, indices: Tensor) -> None:
        self._encoder_output = self._encoder_output.select_sentences(indices)

    def select_hypotheses(self, rows: Tensor) -> None:
        for kv_cache in self._kv_caches:
            kv_cache.select_rows(rows)


class TorchGenerator:
    def __init__(self, model: Transformer, precision: str, ensemble_members: Sequence[Transformer] = ()) -> None:
        """The probabilities of `model` are averaged with those of `ensemble_members`, which share its vocabulary."""
        # autocast caches its cast of a weight only if the weight requires a gradient.
        self._models = [member.eval().requires_grad_() for member in (model, *ensemble_members)]
        self._device = model.embeddings.device
        self._precision = precision
        self.max_batch_tokens = 40_000 if self._device.type == "cuda" else 4_000
        """Source tokens times the beam size."""

    def decode(self, sources: Sequence[list[int]], language: int, beam: int) -> list[list[int]]:
        output_by_index: dict[int, list[int]] = {}
        pending_batches = list(_batch_by_length(sources, self.max_batch_tokens // beam))
        while pending_batches:
            batch = pending_batches.pop()
            try:
                with torch.no_grad(), autocast(self._device, self._precision):
                    outputs = self._run_beam_search([sources[index] for index in batch], language, beam)
                output_by_index.update(zip(batch, outputs, strict=True))
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
                pending_batches += [batch[::2], batch[1::2]]
        return [output_by_index[index] for index in range(len(sources))]

    def _run_beam_search(self, sources: list[list[int]], language: int, beam_size: int) -> list[list[int]]:
        """A sentence ends when it has `beam_size` finished hypotheses, or at its maximum length.

        Shapes: N active sentences, B beam size, V target vocabulary size.
        """
        device = self._device
        padded_sources = pad_token_ids([[*source, EOS] for source in sources], device)
        decoder_states = [_DecoderState(model, padded_sources, language) for model in self._models]
        token_by_column = self._models[0].get_target_vocabulary_ids(language)  # [V]
        vocabulary_size = len(token_by_column)

        sentence_indices = torch.arange(len(sources), device=device)  # [N]
        max_lengths = torch.tensor([compute_max_output_length(len(source)) for source in sources], device=device)
        finished_counts = torch.zeros_like(sentence_indices)
        scores = torch.full((len(sources), beam_size), -math.inf, device=device)  # [N, B]
        scores[:, 0] = 0
        prefixes = torch.full((len(sources) * beam_size, 1), BOS, device=device)  # [N * B, length + 1]
        best_hypotheses: list[tuple[float, list[int]]] = [(-math.inf, []) for _ in sources]

        length = 0
        while len(sentence_indices):
            sentence_count = len(sentence_indices)
            member_logits = [state.compute_next_logits(prefixes[:, -1:], length) for state in decoder_states]
            log_probabilities = average_distributions(member_logits)  # [N * B, V]
            if length == 0:
                log_probabilities[:, EOS_COLUMN] = -math.inf
            length += 1

            # With 2 * B candidates, B remain even if every hypothesis is extended with EOS.
            extended_scores = (scores.view(-1, 1) + log_probabilities).view(sentence_count, -1)  # [N, B * V]
            candidate_scores, candidates = extended_scores.topk(2 * beam_size, dim=1)  # [N, 2 * B]
            first_rows = beam_size * torch.arange(sentence_count, device=device)
            parents = candidates // vocabulary_size + first_rows[:, None]
            next_tokens = token_by_column[candidates % vocabulary_size]

            is_at_max_length = max_lengths <= length
            is_finished = ((next_tokens == EOS) | is_at_max_length[:, None])[:, :beam_size]
            rows, ranks = is_finished.nonzero(as_tuple=True)
            hypotheses = torch.cat([prefixes[parents[rows, ranks], 1:], next_tokens[rows, ranks, None]], 1)
            for sentence, score, hypothesis in zip(
                sentence_indices[rows].tolist(),
                candidate_scores[rows, ranks].tolist(),
                hypotheses.tolist(),
                strict=True,
            ):
                output = hypothesis[:-1] if hypothesis[-1] == EOS else hypothesis
                best_hypotheses[sentence] = max(best_hypotheses[sentence], (score / length, output))
            finished_counts = finished_counts + is_finished.sum(dim=1)

            scores, ranks = candidate_scores.masked_fill(next_tokens == EOS, -math.inf).topk(beam_size, dim=1)
            parents = parents.gather(1, ranks)
            next_tokens = next_tokens.gather(1, ranks)
            active_indices = (finished_counts < beam_size).nonzero()[:, 0]
            if len(active_indices) < sentence_count:
                sentence_indices = sentence_indices[active_indices]
                max_lengths = max_lengths[active_indices]
                finished_counts = finished_counts[active_indices]
                scores = scores[active_indices]
                parents = parents[active_indices]
                next_tokens = next_tokens[active_indices]
                for state in decoder_states:
                    state.select_sentences(active_indices)
            prefixes = torch.cat([prefixes[parents.flatten()], next_tokens.view(-1, 1)], dim=1)
            for state in decoder_states:
                state.select_hypotheses(parents.flatten())
        return [output for _, output in best_hypotheses]
