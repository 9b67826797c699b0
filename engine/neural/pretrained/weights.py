"""Conversion of a pretrained encoder to `Transformer`. Its layers initialize both the encoder and the decoder."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from engine.neural.model.layers import EncoderLayer
from engine.neural.model.transformer import Transformer
from engine.neural.model_config import MAX_POSITIONS, ModelSpec
from engine.neural.pretrained.model_lookup import XLM_MODEL_TYPE

_LAYER_MODULE_NAMES = (
    "self_attention.query_key_value",
    "self_attention.output",
    "self_attention.norm",
    "feed_forward.expand",
    "feed_forward.output",
    "feed_forward.norm",
)


@dataclass
class _PretrainedWeights:
    embeddings: Tensor
    positions: Tensor
    """The position embeddings, plus any embedding that is added to every token."""
    languages: Tensor
    """The embedding that the decoder adds for each language, in addition to `positions`."""
    embedding_norm: Any
    layers: list[list[list[Any]]]
    """For each layer and each of _LAYER_MODULE_NAMES, the pretrained modules whose parameters are concatenated."""
    activation: Any


def _extract_bert_weights(model: Any, languages: list[str]) -> _PretrainedWeights:
    tables, config = model.embeddings, model.config
    first_position = config.pad_token_id + 1 if config.model_type == "xlm-roberta" else 0
    positions = tables.position_embeddings.weight[first_position:] + tables.token_type_embeddings.weight[0]
    layers = [
        [
            [layer.attention.self.query, layer.attention.self.key, layer.attention.self.value],
            [layer.attention.output.dense],
            [layer.attention.output.LayerNorm],
            [layer.intermediate.dense],
            [layer.output.dense],
            [layer.output.LayerNorm],
        ]
        for layer in model.encoder.layer
    ]
    language_embeddings = torch.zeros(len(languages), config.hidden_size)
    return _PretrainedWeights(
        tables.word_embeddings.weight, positions, language_embeddings, tables.LayerNorm, layers, config.hidden_act
    )


def _extract_xlm_weights(model: Any, languages: list[str]) -> _PretrainedWeights:
    language_embeddings = torch.zeros(len(languages), model.dim)
    if hasattr(model, "lang_embeddings"):
        table = model.lang_embeddings.weight
        language_ids = getattr(model.config, "lang2id", None) or {}
        language_embeddings = torch.stack(
            [table[language_ids[name]] if name in language_ids else table.mean(0) for name in languages]
        )
    layers = [
        [
            [attention.q_lin, attention.k_lin, attention.v_lin],
            [attention.out_lin],
            [attention_norm],
            [ffn.lin1],
            [ffn.lin2],
            [ffn_norm],
        ]
        for attention, attention_norm, ffn, ffn_norm in zip(
            model.attentions, model.layer_norm1, model.ffns, model.layer_norm2, strict=True
        )
    ]
    # The encoder has no language input, so it uses the mean language embedding.
    mean_embedding = language_embeddings.mean(0)
    return _PretrainedWeights(
        embeddings=model.embeddings.weight,
        positions=model.position_embeddings.weight + mean_embedding,
        languages=language_embeddings - mean_embedding,
        embedding_norm=model.layer_norm_emb,
        layers=layers,
        activation="gelu" if model.config.gelu_activation else "relu",
    )


def _load_concatenated(destination: nn.Module, source_modules: list[Any]) -> None:
    destination.load_state_dict(
        {name: torch.cat([getattr(module, name) for module in source_modules]) for name in ("weight", "bias")}
    )


def _copy_layer(destination: EncoderLayer, source_modules: list[list[Any]]) -> None:
    for name, modules in zip(_LAYER_MODULE_NAMES, source_modules, strict=True):
        _load_concatenated(destination.get_submodule(name), modules)


def _trim_embeddings(table: Tensor, rows: list[int | None]) -> Tensor:
    pretrained_embeddings = table[[row for row in rows if row is not None]]
    embeddings = pretrained_embeddings.mean(0) + pretrained_embeddings.std(0) * torch.randn(len(rows), table.shape[1])
    embeddings[[token_id for token_id, row in enumerate(rows) if row is not None]] = pretrained_embeddings
    return embeddings


@torch.no_grad()
def convert_pretrained_model(
    pretrained: Any,
    embedding_rows: list[int | None],
    languages: list[str],
    target_vocabulary_ids: list[list[int]],
    layer_count: int | None,
    max_length: int,
) -> Transformer:
    """Cross-attention, and the embeddings whose entry in `embedding_rows` is None, are randomly initialized."""
    extract_weights = _extract_xlm_weights if pretrained.config.model_type == XLM_MODEL_TYPE else _extract_bert_weights
    weights = extract_weights(pretrained, languages)
    selected_layers = weights.layers[:layer_count]
    feed_forward_size, model_size = selected_layers[0][_LAYER_MODULE_NAMES.index("feed_forward.expand")][0].weight.shape
    spec = ModelSpec(
        languages,
        len(embedding_rows),
        target_vocabulary_ids,
        encoder_layers=len(selected_layers),
        decoder_layers=len(selected_layers),
        width=model_size,
        heads=pretrained.config.num_attention_heads,
        feed_forward=feed_forward_size,
        max_length=max_length,
        pre_norm=False,
        activation=weights.activation,
        norm_epsilon=weights.embedding_norm.eps,
        learned_positions=True,
        scale_embeddings=False,
        embedding_norm=True,
        source_bos=True,
    )
    model = Transformer(spec)
    model.embeddings.copy_(_trim_embeddings(weights.embeddings, embedding_rows))
    model.language_embeddings.copy_(weights.languages)
    # Positions beyond the pretrained table repeat its last row.
    positions = weights.positions[torch.arange(MAX_POSITIONS).clamp(max=len(weights.positions) - 1)]
    model.source_positions.copy_(positions)
    model.target_positions.copy_(positions)
    for norm in (model.source_embedding_norm, model.target_embedding_norm):
        _load_concatenated(norm, [weights.embedding_norm])
    for encoder_layer, decoder_layer, source_modules in zip(
        model.encoder_layers, model.decoder_layers, selected_layers, strict=True
    ):
        _copy_layer(encoder_layer, source_modules)
        _copy_layer(decoder_layer, source_modules)
    return model.eval()
