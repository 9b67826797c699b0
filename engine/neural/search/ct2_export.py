"""Export of the Transformer as a CTranslate2 model with the output vocabulary of one target language."""

from pathlib import Path
from typing import Any

import torch
from ctranslate2.specs import Activation, TransformerSpec
from torch import Tensor, nn

from engine.neural.model.layers import EncoderLayer
from engine.neural.model.transformer import Transformer
from engine.text.subwords import BOS, EOS


def _copy_to_array(tensor: Tensor) -> Any:
    # A copy, because CTranslate2 quantizes in place.
    return tensor.detach().cpu().numpy().copy()


def _copy_linear(ct2_spec: Any, linear: nn.Linear) -> None:
    ct2_spec.weight = _copy_to_array(linear.weight)
    ct2_spec.bias = _copy_to_array(linear.bias)


def _copy_norm(ct2_spec: Any, norm: nn.Module) -> None:
    assert isinstance(norm, nn.LayerNorm)
    ct2_spec.gamma = _copy_to_array(norm.weight)
    ct2_spec.beta = _copy_to_array(norm.bias)


def _copy_sublayer(norm_spec: Any, linear_specs: list[Any], sublayer: nn.Module) -> None:
    """`sublayer` must declare its norm first, and then its linear layers in the order of `linear_specs`."""
    norm, *linears = sublayer.children()
    _copy_norm(norm_spec, norm)
    for ct2_spec, linear in zip(linear_specs, linears, strict=True):
        assert isinstance(linear, nn.Linear)
        _copy_linear(ct2_spec, linear)


def _copy_layer(ct2_spec: Any, layer: EncoderLayer) -> None:
    _copy_sublayer(ct2_spec.self_attention.layer_norm, ct2_spec.self_attention.linear, layer.self_attention)
    _copy_sublayer(ct2_spec.ffn.layer_norm, [ct2_spec.ffn.linear_0, ct2_spec.ffn.linear_1], layer.feed_forward)


@torch.no_grad()
def export_ct2_model(model: Transformer, language: int, output_directory: Path, quantization: str = "int8") -> None:
    """Each token is named by its id, so that no text can collide with the name of a special token."""
    model_spec = model.spec
    ct2_spec = TransformerSpec.from_config(
        (model_spec.encoder_layers, model_spec.decoder_layers),
        model_spec.heads,
        pre_norm=model_spec.pre_norm,
        activation=Activation[model_spec.activation.upper()],
        layernorm_embedding=model_spec.embedding_norm,
    )
    ct2_spec.encoder.scale_embeddings = ct2_spec.decoder.scale_embeddings = model_spec.scale_embeddings
    if model_spec.pre_norm:
        _copy_norm(ct2_spec.encoder.layer_norm, model.encoder_norm)
        _copy_norm(ct2_spec.decoder.layer_norm, model.decoder_norm)
    if model_spec.embedding_norm:
        _copy_norm(ct2_spec.encoder.layernorm_embedding, model.source_embedding_norm)
        _copy_norm(ct2_spec.decoder.layernorm_embedding, model.target_embedding_norm)

    ct2_spec.encoder.embeddings[0].weight = _copy_to_array(model.embeddings)
    ct2_spec.encoder.position_encodings.encodings = _copy_to_array(model.source_positions)
    for layer_spec, encoder_layer in zip(ct2_spec.encoder.layer, model.encoder_layers, strict=True):
        _copy_layer(layer_spec, encoder_layer)

    # BOS must be in the target vocabulary. Its large negative bias prevents it from being generated.
    target_vocabulary_ids = [BOS, *model_spec.target_pieces[language]]
    embeddings = model.get_target_embeddings()[target_vocabulary_ids]
    weight, bias = model.get_output_layer(language)
    ct2_spec.decoder.embeddings.weight = _copy_to_array(embeddings)
    ct2_spec.decoder.projection.weight = _copy_to_array(torch.cat([embeddings[:1], weight]))
    ct2_spec.decoder.projection.bias = _copy_to_array(torch.cat([bias.new_full((1,), -1e4), bias]))
    ct2_spec.decoder.position_encodings.encodings = _copy_to_array(
        model.target_positions + model.language_embeddings[language]
    )
    for layer_spec, layer in zip(ct2_spec.decoder.layer, model.decoder_layers, strict=True):
        _copy_layer(layer_spec, layer)
        _copy_sublayer(layer_spec.attention.layer_norm, layer_spec.attention.linear, layer.source_attention)

    ct2_spec.register_source_vocabulary([str(token_id) for token_id in range(model_spec.pieces)])
    ct2_spec.register_target_vocabulary([str(token_id) for token_id in target_vocabulary_ids])
    config = ct2_spec.config
    config.bos_token = config.unk_token = config.decoder_start_token = str(BOS)
    config.eos_token = str(EOS)
    config.add_source_bos = model_spec.source_bos
    config.add_source_eos = True
    config.layer_norm_epsilon = model_spec.norm_epsilon
    ct2_spec.validate()
    ct2_spec.optimize(quantization)
    output_directory.mkdir(parents=True, exist_ok=True)
    ct2_spec.save(str(output_directory))
