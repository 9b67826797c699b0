"""The Transformer's forward pass over packed sentences. Shapes: S and T tokens of all sentences, D model size."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.neural.data.ragged import Ragged
from engine.neural.gpu.attention import AttentionLayout, Segments, compute_packed_attention, store_keys_values
from engine.neural.gpu.logits import CHUNK_COLUMNS
from engine.neural.gpu.residual import add_and_normalize
from engine.neural.model.layers import CrossAttention, FeedForward, SelfAttention
from engine.neural.model.transformer import Transformer
from engine.neural.model_config import ModelSpec
from engine.text.subwords import BOS, EOS, PAD

_SublayerCall = tuple[SelfAttention | CrossAttention | FeedForward, Callable[[Tensor], Tensor]]
"""A sublayer, and the function that maps its input to the input of its output projection."""


def add_source_special_tokens(sources: Ragged, spec: ModelSpec) -> Ragged:
    if spec.source_bos:
        sources = sources.prepend(BOS)
    return sources.append(EOS)


class OutputVocabulary:
    """The columns of the output layer: the tokens of `languages`, padded to a multiple of CHUNK_COLUMNS."""

    def __init__(self, model: Transformer, languages: Sequence[int]) -> None:
        all_tokens = chain.from_iterable(model.spec.target_pieces[language] for language in languages)
        tokens = np.array(list(dict.fromkeys(all_tokens)))
        self.column_by_token = np.full(model.spec.pieces, -1)
        self.column_by_token[tokens] = np.arange(len(tokens))
        padded_tokens = np.pad(tokens, (0, -len(tokens) % CHUNK_COLUMNS), constant_values=PAD)
        self.tokens = torch.tensor(padded_tokens, device=model.embeddings.device)
        self.is_excluded = model.output_rows[:, self.tokens] < 0
        """[languages, V]. Whether the column is padding, or outside the language's vocabulary."""
        self.is_excluded[:, len(tokens) :] = True
        self.sizes = (~self.is_excluded).sum(1)


class PackedKVCache(NamedTuple):
    tables: Sequence[Tensor]
    """Each decoder layer's keys and values [rows, 2 * D]."""
    rows: Tensor
    """The rows of `tables` that the current step writes."""


class PackedTransformer:
    def __init__(self, model: Transformer, dtype: torch.dtype) -> None:
        """Linear layers use weights cast to `dtype`. Embeddings, norms and the residual stream stay in float32."""
        self.model = model
        self.spec = model.spec
        self.dtype = dtype
        self.cast_weights: dict[Tensor, Tensor] = {}
        for name, module in model.named_modules():
            if isinstance(module, nn.Linear):
                # `add_and_normalize` adds the bias of an output projection in float32.
                weights = [module.weight] if name.endswith("output") else [module.weight, module.bias]
                for weight in weights:
                    cast_weight = weight.detach().to(dtype, copy=True)
                    self.cast_weights[weight] = cast_weight.requires_grad_(weight.requires_grad)

    @torch.no_grad()
    def refresh_weights(self) -> None:
        torch._foreach_copy_(list(self.cast_weights.values()), list(self.cast_weights))

    def _apply_linear(self, linear: nn.Linear, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.cast_weights[linear.weight], self.cast_weights[linear.bias])

    def _embed_tokens(self, table: Tensor, tokens: Tensor, position_table: Tensor, positions: Tensor) -> Tensor:
        scale = self.spec.width**0.5 if self.spec.scale_embeddings else 1
        return torch.add(position_table.index_select(0, positions), table.index_select(0, tokens), alpha=scale)

    def _run_self_attention(
        self, sublayer: SelfAttention, layout: AttentionLayout, cache: tuple[Tensor, Tensor] | None, inputs: Tensor
    ) -> Tensor:
        projections = self._apply_linear(sublayer.query_key_value, inputs)
        if cache is None:
            return compute_packed_attention(projections, None, self.spec.heads, layout)
        table, rows = cache
        store_keys_values(projections, table, rows)
        return compute_packed_attention(projections[:, : self.spec.width], table, self.spec.heads, layout)

    def _run_cross_attention(
        self, sublayer: CrossAttention, layout: AttentionLayout, keys_values: Tensor, inputs: Tensor
    ) -> Tensor:
        return compute_packed_attention(
            self._apply_linear(sublayer.query, inputs), keys_values, self.spec.heads, layout
        )

    def _run_feed_forward(self, sublayer: FeedForward, inputs: Tensor) -> Tensor:
        activated: Tensor = sublayer.activate(self._apply_linear(sublayer.expand, inputs))
        return activated

    def _run_sublayers(self, embedded: Tensor, sublayers: Sequence[_SublayerCall], final_norm: nn.Module) -> Tensor:
        dropout_rate = self.model.dropout.rate if self.model.training else 0.0
        inputs = residual = functional.dropout(embedded, dropout_rate) if dropout_rate else embedded
        norms = [sublayer.norm for sublayer, _ in sublayers]
        if self.spec.pre_norm:
            # Each fused kernel applies the norm of the following sublayer.
            inputs = norms[0](residual)
            norms = [*norms[1:], final_norm]
        inputs = inputs.to(self.dtype)
        seeds: Sequence[Tensor | None] = [None] * len(sublayers)
        if dropout_rate:
            seeds = list(torch.randint(2**31, (len(sublayers), 2), device=inputs.device))
        for (sublayer, compute_hidden), norm, seed in zip(sublayers, norms, seeds, strict=True):
            update = functional.linear(compute_hidden(inputs), self.cast_weights[sublayer.output.weight])
            residual, inputs = add_and_normalize(
                residual, update, sublayer.output.bias, norm, self.spec.pre_norm, dropout_rate, seed
            )
        return inputs

    def encode(self, tokens: Tensor, positions: Tensor, segments: Segments) -> Tensor:
        """Return the normalized encoder states [S, D]."""
        model = self.model
        layout = AttentionLayout(segments, segments)
        sublayers: list[_SublayerCall] = []
        for layer in model.encoder_layers:
            run_self_attention = partial(self._run_self_attention, layer.self_attention, layout, None)
            sublayers.append((layer.self_attention, run_self_attention))
            sublayers.append((layer.feed_forward, partial(self._run_feed_forward, layer.feed_forward)))
        embedded = self._embed_tokens(model.embeddings, tokens, model.source_positions, positions)
        return self._run_sublayers(model.source_embedding_norm(embedded), sublayers, model.encoder_norm)

    def project_source(self, states: Tensor, outputs: Sequence[Tensor] | None = None) -> list[Tensor]:
        """Return each decoder layer's cross-attention keys and values [S, 2 * D], written to `outputs` if given."""
        linears = [layer.source_attention.key_value for layer in self.model.decoder_layers]
        if outputs is None:
            return [self._apply_linear(linear, states) for linear in linears]
        return [
            torch.addmm(self.cast_weights[linear.bias], states, self.cast_weights[linear.weight].T, out=output)
            for linear, output in zip(linears, outputs, strict=True)
        ]

    def decode(
        self,
        tokens: Tensor,
        positions: Tensor,
        language_embeddings: Tensor,
        source_keys_values: Sequence[Tensor],
        self_layout: AttentionLayout,
        cross_layout: AttentionLayout,
        cache: PackedKVCache | None = None,
    ) -> Tensor:
        """Return the normalized decoder states [T, D]. `source_keys_values` is the result of `project_source`."""
        model = self.model
        sublayers: list[_SublayerCall] = []
        for index, layer in enumerate(model.decoder_layers):
            layer_cache = None if cache is None else (cache.tables[index], cache.rows)
            run_self_attention = partial(self._run_self_attention, layer.self_attention, self_layout, layer_cache)
            run_cross_attention = partial(
                self._run_cross_attention, layer.source_attention, cross_layout, source_keys_values[index]
            )
            sublayers.append((layer.self_attention, run_self_attention))
            sublayers.append((layer.source_attention, run_cross_attention))
            sublayers.append((layer.feed_forward, partial(self._run_feed_forward, layer.feed_forward)))
        embedded = self._embed_tokens(model.get_target_embeddings(), tokens, model.target_positions, positions)
        embedded = model.target_embedding_norm(embedded + language_embeddings)
        return self._run_sublayers(embedded, sublayers, model.decoder_norm)

    def select_output_layer(self, vocabulary: OutputVocabulary) -> tuple[Tensor, Tensor]:
        """Return the weight [V, D], and float32 biases [languages, V] that are -inf for excluded columns."""
        table = self.model.embeddings if self.spec.shared_embeddings else self.model.output_embeddings
        biases = self.model.output_bias.index_select(1, vocabulary.tokens)
        biases = biases.masked_fill(vocabulary.is_excluded, -torch.inf)
        return table.index_select(0, vocabulary.tokens).to(self.dtype), biases
