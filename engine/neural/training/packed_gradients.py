"""The gradient of a training step with the fused GPU kernels: one upload, one graph replay, no synchronization."""

import logging
import math
from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor

from engine.neural.data.batches import form_packed_steps
from engine.neural.data.examples import OBJECTIVES, Examples
from engine.neural.gpu import device
from engine.neural.gpu.attention import AttentionLayout
from engine.neural.gpu.logits import replace_with_loss_gradient
from engine.neural.gpu.model import OutputVocabulary, PackedTransformer
from engine.neural.gpu.packing import BatchShape, PackedBatch, pack_batch
from engine.neural.model.transformer import Transformer
from engine.neural.training.optimizer import Optimizer

_PADDED_LANGUAGE_COUNT = 8
"""The language count, padded to the multiple of 8 that tensor cores require."""


class PackedGradients:
    form_steps = staticmethod(form_packed_steps)

    def __init__(self, model: Transformer, optimizer: Optimizer, label_smoothing: float, precision: str) -> None:
        self._model = PackedTransformer(model, getattr(torch, precision))
        self._gradient = optimizer.gradient
        self._label_smoothing = label_smoothing
        self._nll_sums = self._gradient.new_zeros(len(OBJECTIVES))
        self._vocabularies: dict[tuple[int, ...], OutputVocabulary] = {}
        self._buffers: dict[BatchShape, Tensor] = {}
        self._graphs = device.GraphCache()
        self._max_tokens = math.inf
        """The limit on source plus target tokens in one pass. Each out-of-memory error reduces it."""

    def compute(self, batches: Sequence[Examples], target_token_count: int, seed: int) -> Tensor:
        """Set the gradient of the summed loss divided by `target_token_count`. Return each objective's summed NLL."""
        torch.cuda.manual_seed(seed)
        if not batches:
            self._gradient.zero_()
            return self._nll_sums.zero_()
        batch = Examples.concatenate(batches) if len(batches) > 1 else batches[0]
        token_count = len(batch.sources.values) + len(batch.targets.values)
        while True:
            micro_batch_count = min(len(batch), max(1, math.ceil(token_count / self._max_tokens)))
            try:
                return self._accumulate_micro_batches(batch, micro_batch_count, target_token_count)
            except torch.OutOfMemoryError:
                if micro_batch_count == len(batch):
                    raise
            self._max_tokens = 0.6 * token_count / micro_batch_count
            self._graphs = device.GraphCache()
            logging.warning(
                "out of memory; reducing the limit to %d tokens per forward and backward pass", self._max_tokens
            )

    def _accumulate_micro_batches(self, batch: Examples, micro_batch_count: int, target_token_count: int) -> Tensor:
        if micro_batch_count == 1:
            self._run_pass(batch, target_token_count)
            return self._nll_sums
        gradient = torch.zeros_like(self._gradient)
        nll_sums = torch.zeros_like(self._nll_sums)
        for first_index in range(micro_batch_count):
            self._run_pass(batch.take(np.arange(first_index, len(batch), micro_batch_count)), target_token_count)
            gradient += self._gradient
            nll_sums += self._nll_sums
        self._gradient.copy_(gradient)
        return nll_sums

    def _run_pass(self, batch: Examples, target_token_count: int) -> None:
        languages = tuple(np.unique(batch.languages).tolist())
        if languages not in self._vocabularies:
            self._vocabularies[languages] = OutputVocabulary(self._model.model, languages)
        vocabulary = self._vocabularies[languages]
        shape, packed = pack_batch(batch, self._model.spec, vocabulary.column_by_token, target_token_count)
        if shape not in self._buffers:
            self._buffers[shape] = self._gradient.new_empty(len(packed), dtype=torch.int64)
        device.upload_array(packed, self._buffers[shape])
        self._graphs.capture_or_replay((shape, languages), partial(self._backpropagate, shape, vocabulary))

    def _backpropagate(self, shape: BatchShape, vocabulary: OutputVocabulary) -> None:
        model = self._model
        batch = PackedBatch.from_buffer(self._buffers[shape], shape)
        model.refresh_weights()
        language_count = len(model.spec.languages)
        language_one_hot = batch.languages[:, None] == torch.arange(
            _PADDED_LANGUAGE_COUNT, device=batch.languages.device
        )
        states = model.encode(batch.source_tokens, batch.source_positions, batch.source_segments)
        if shape.is_masked:
            states = states.index_select(0, batch.target_tokens)
        else:
            states = model.decode(
                batch.target_tokens,
                batch.target_positions,
                # A matrix product, because a lookup's backward pass would accumulate all rows into the same two.
                language_one_hot[:, :language_count].float() @ model.model.language_embeddings,
                model.project_source(states),
                AttentionLayout(batch.target_segments, batch.target_segments, is_causal=True),
                AttentionLayout(batch.target_segments, batch.source_segments),
            )
        weight, biases = model.select_output_layer(vocabulary)
        logits = states @ weight.T
        logit_gradients = logits.detach()
        nll_losses = replace_with_loss_gradient(
            logit_gradients,
            biases.detach(),
            vocabulary.sizes,
            batch.languages,
            batch.labels,
            batch.target_token_count,
            self._label_smoothing,
        )
        self._nll_sums.zero_().index_add_(0, batch.objectives, nll_losses)
        bias_gradients = (language_one_hot.to(model.dtype).T @ logit_gradients)[:language_count].float()
        self._store_gradients([logits, biases], [logit_gradients, bias_gradients])

    def _store_gradients(self, outputs: list[Tensor], output_gradients: list[Tensor]) -> None:
        weights = list(self._model.model.parameters())
        leaves = [self._model.cast_weights.get(weight, weight) for weight in weights]
        gradients = torch.autograd.grad(outputs, leaves, output_gradients, materialize_grads=True)
        # `_foreach_copy_` uses a single kernel only if all tensors have the same dtype.
        for dtype in {gradient.dtype for gradient in gradients}:
            indices = [index for index, gradient in enumerate(gradients) if gradient.dtype == dtype]
            destinations = [cast(Tensor, weights[index].grad) for index in indices]
            torch._foreach_copy_(destinations, [gradients[index].contiguous() for index in indices])
