"""An encoder-decoder Transformer shared by both translation directions.

Shapes: B batch size, S source length, T target length, D model size, V size of one language's target vocabulary.
"""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.neural.model.dropout import PooledDropout
from engine.neural.model.layers import (
    DecoderLayer,
    EncoderLayer,
    EncoderOutput,
    KVCache,
    Sublayer,
    create_layer_norm,
    split_heads,
)
from engine.neural.model_config import ModelSpec
from engine.neural.positions import compute_sinusoidal_positions
from engine.text.subwords import BOS, PAD


def _create_embedding_table(spec: ModelSpec) -> nn.Parameter:
    return nn.Parameter(torch.randn(spec.pieces, spec.width) * spec.width**-0.5)


class Transformer(nn.Module):
    source_positions: Tensor
    target_positions: Tensor
    output_rows: Tensor

    def __init__(self, spec: ModelSpec, dropout: float = 0.0) -> None:
        super().__init__()
        self.spec = spec
        self.dropout = PooledDropout(dropout)
        self.embeddings = _create_embedding_table(spec)
        if not spec.shared_embeddings:
            self.decoder_embeddings = _create_embedding_table(spec)
            self.output_embeddings = _create_embedding_table(spec)
        self.language_embeddings = nn.Parameter(torch.zeros(len(spec.languages), spec.width))
        self.output_bias = nn.Parameter(torch.zeros(len(spec.languages), spec.pieces))
        self.encoder_layers = [EncoderLayer(spec) for _ in range(spec.encoder_layers)]
        self.decoder_layers = [DecoderLayer(spec) for _ in range(spec.decoder_layers)]
        self.encoder = nn.ModuleList(self.encoder_layers)
        self.decoder = nn.ModuleList(self.decoder_layers)
        self.encoder_norm = create_layer_norm(spec, spec.pre_norm)
        self.decoder_norm = create_layer_norm(spec, spec.pre_norm)
        self.source_embedding_norm = create_layer_norm(spec, spec.embedding_norm)
        self.target_embedding_norm = create_layer_norm(spec, spec.embedding_norm)
        for name in ("source_positions", "target_positions"):
            positions = torch.tensor(compute_sinusoidal_positions(spec.width))
            if spec.learned_positions:
                self.register_parameter(name, nn.Parameter(positions))
            else:
                self.register_buffer(name, positions, persistent=False)
        # For each language and token id: its row in the output layer, or -1 if it is outside the target vocabulary.
        output_rows = torch.full((len(spec.languages), spec.pieces), -1)
        for language, token_ids in enumerate(spec.target_pieces):
            output_rows[language, token_ids] = torch.arange(len(token_ids))
            self.register_buffer(f"target_vocabulary_ids_{language}", torch.tensor(token_ids), persistent=False)
        self.register_buffer("output_rows", output_rows, persistent=False)

    def get_target_vocabulary_ids(self, language: int) -> Tensor:
        return self.get_buffer(f"target_vocabulary_ids_{language}")

    def get_target_embeddings(self) -> Tensor:
        return self.embeddings if self.spec.shared_embeddings else self.decoder_embeddings

    def _embed_tokens(self, token_ids: Tensor, table: Tensor, positions: Tensor) -> Tensor:
        scale = self.spec.width**0.5 if self.spec.scale_embeddings else 1
        return torch.add(positions[: token_ids.shape[1]], functional.embedding(token_ids, table), alpha=scale)

    def _apply_sublayer(self, states: Tensor, sublayer: Sublayer, *inputs: object) -> Tensor:
        if self.spec.pre_norm:
            return cast(Tensor, states + self.dropout(sublayer(sublayer.norm(states), *inputs)))
        return cast(Tensor, sublayer.norm(states + self.dropout(sublayer(states, *inputs))))

    def _run_encoder(self, sources: Tensor) -> tuple[Tensor, Tensor]:
        if self.spec.source_bos:
            sources = functional.pad(sources, (1, 0), value=BOS)
        mask = (sources != PAD)[:, None, None, :]
        embedded = self._embed_tokens(sources, self.embeddings, self.source_positions)
        states = self.dropout(self.source_embedding_norm(embedded))
        for layer in self.encoder_layers:
            states = self._apply_sublayer(states, layer.self_attention, mask)
            states = self._apply_sublayer(states, layer.feed_forward)
        return self.encoder_norm(states), mask

    def encode_states(self, sources: Tensor) -> Tensor:
        """Return the normalized encoder states [B, S, D] of `sources` [B, S]."""
        states, _ = self._run_encoder(sources)
        return states[:, 1:] if self.spec.source_bos else states

    def encode(self, sources: Tensor) -> EncoderOutput:
        states, mask = self._run_encoder(sources)
        projected = (layer.source_attention.key_value(states) for layer in self.decoder_layers)
        return EncoderOutput([split_heads(layer, 2, self.spec.heads) for layer in projected], mask)

    def decode(
        self,
        previous_token_ids: Tensor,
        encoder_output: EncoderOutput,
        language: int,
        kv_caches: list[KVCache] | None = None,
        position: int = 0,
    ) -> Tensor:
        """Return the normalized decoder states [B, T, D] of `previous_token_ids` [B, T].

        With `kv_caches`, `previous_token_ids` is [B * beam_size, 1]: the token of each beam at `position`.
        """
        embedded = self._embed_tokens(
            previous_token_ids, self.get_target_embeddings(), self.target_positions[position:]
        )
        states = self.dropout(self.target_embedding_norm(embedded + self.language_embeddings[language]))
        for index, layer in enumerate(self.decoder_layers):
            kv_cache = kv_caches[index] if kv_caches else None
            states = self._apply_sublayer(states, layer.self_attention, None, kv_cache)
            states = self._apply_sublayer(
                states, layer.source_attention, encoder_output.keys_values[index], encoder_output.mask
            )
            states = self._apply_sublayer(states, layer.feed_forward)
        normalized: Tensor = self.decoder_norm(states)
        return normalized

    def get_output_layer(self, language: int) -> tuple[Tensor, Tensor]:
        """Return the weight [V, D] and bias [V] over the target vocabulary of `language`."""
        token_ids = self.get_target_vocabulary_ids(language)
        table = self.embeddings if self.spec.shared_embeddings else self.output_embeddings
        return table.index_select(0, token_ids), self.output_bias[language].index_select(0, token_ids)
