"""Gradient computation on padded batches with eager torch, for CPUs and for GPUs without the fused kernels."""

import logging
import random
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from engine.neural.data.batches import form_padded_steps, pad_token_ids
from engine.neural.data.examples import OBJECTIVES, Examples
from engine.neural.data.ragged import IntArray
from engine.neural.device import autocast
from engine.neural.model.transformer import Transformer
from engine.neural.training.loss import compute_smoothed_cross_entropy
from engine.neural.training.optimizer import Optimizer
from engine.text.subwords import BOS, EOS, PAD

_ROW_MULTIPLE = 32
"""Limits the distinct input shapes of the output layer, each of which compiles a separate kernel."""


def _split_in_half(batch: Examples) -> list[Examples]:
    """Return the even rows and, if there are any, the odd rows of `batch`."""
    return [batch.take(np.arange(start, len(batch), 2)) for start in range(min(2, len(batch)))]


class PaddedGradients:
    form_steps = staticmethod(form_padded_steps)

    def __init__(self, model: Transformer, optimizer: Optimizer, label_smoothing: float, precision: str) -> None:
        self._model = model
        self._optimizer = optimizer
        self._label_smoothing = label_smoothing
        self._precision = precision

    def compute(self, batches: Sequence[Examples], target_token_count: int, seed: int) -> Tensor:
        """Set the gradient of the summed loss / `target_token_count`. Return the summed NLL of each objective."""
        torch.manual_seed(seed)
        self._model.dropout.offset_generator = random.Random(seed)
        # A checkpoint written with packed batches has batches that mix target languages.
        batches = [
            batch.take(np.flatnonzero(batch.languages == language))
            for batch in batches
            for language in np.unique(batch.languages)
        ]
        while True:
            self._optimizer.gradient.zero_()
            nll_sums = self._optimizer.gradient.new_zeros(len(OBJECTIVES))
            try:
                for batch in batches:
                    self._accumulate_gradient(batch, target_token_count, nll_sums)
                return nll_sums
            except torch.OutOfMemoryError:
                if all(len(batch) == 1 for batch in batches):
                    raise
                logging.warning("out of memory; splitting the step's batches")
                batches = [half for batch in batches for half in _split_in_half(batch)]

    def _accumulate_gradient(self, batch: Examples, target_token_count: int, nll_sums: Tensor) -> None:
        model = self._model
        device = model.embeddings.device
        language = int(batch.languages[0])

        def upload_array(array: IntArray) -> Tensor:
            return torch.from_numpy(array).to(device, non_blocking=True)

        sources = pad_token_ids(batch.sources.append(EOS), device)
        target_matrix = batch.targets.append(PAD if batch.is_masked else EOS).to_matrix(PAD)
        rows = np.flatnonzero(target_matrix != PAD)
        padded_rows = upload_array(np.pad(rows, (0, -len(rows) % _ROW_MULTIPLE)))
        labels = upload_array(target_matrix.ravel()[rows])
        objectives = upload_array(batch.objectives[rows // target_matrix.shape[1]])
        with autocast(device, self._precision):
            if batch.is_masked:
                states = model.encode_states(sources)
            else:
                decoder_inputs = pad_token_ids(batch.targets.prepend(BOS), device)
                states = model.decode(decoder_inputs, model.encode(sources), language)
            target_states = states.flatten(0, 1).index_select(0, padded_rows)
            logits = functional.linear(target_states, *model.get_output_layer(language))[: len(rows)]
        loss, nll_losses = compute_smoothed_cross_entropy(
            logits, model.output_rows[language, labels], self._label_smoothing
        )
        self._optimizer.scaler.scale(loss / target_token_count).backward()
        nll_sums.index_add_(0, objectives, nll_losses)
