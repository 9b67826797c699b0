"""The Transformer's forward pass in numpy, with one row for each token and no padding.

Each query lists the key rows that it attends to, so the number of hypotheses can vary, and reordering them copies no
keys. Shapes: S source tokens of all sentences, H hypotheses, D model size after padding the heads.
"""

from collections.abc import Sequence

import numpy as np

from engine.neural.cpu.kernels import (
    Float32Array,
    IndexArray,
    add_probabilities,
    apply_gelu,
    apply_layer_norm,
    apply_relu,
    compute_indexed_attention,
)
from engine.neural.cpu.linear import Linear, LinearFactory
from engine.neural.cpu.simd import REGISTER_LANES
from engine.neural.model_config import ModelSpec
from engine.neural.positions import compute_sinusoidal_positions

_ACTIVATIONS = {"relu": apply_relu, "gelu": apply_gelu}


def _prepare_attention_projection(
    spec: ModelSpec, name: str, weight: Float32Array, bias: Float32Array
) -> tuple[Float32Array, Float32Array]:
    """Scale the queries and zero-pad each head of the projection `name`, as `compute_indexed_attention` requires."""
    head_size = spec.width // spec.heads

    def pad_heads(rows: Float32Array) -> Float32Array:
        heads = rows.reshape(-1, head_size, rows.shape[1])
        return np.pad(heads, [(0, 0), (0, -head_size % REGISTER_LANES), (0, 0)]).reshape(-1, rows.shape[1])

    if name.endswith("output"):
        return np.ascontiguousarray(pad_heads(weight.T).T), bias
    scales = np.ones((len(bias), 1), np.float32)
    if "query" in name:
        scales[: spec.width] = head_size**-0.5
    return pad_heads(weight * scales), pad_heads(bias[:, None] * scales)[:, 0]


def _create_linear_layers(
    spec: ModelSpec, weights: dict[str, Float32Array], create_linear: LinearFactory
) -> dict[str, Linear]:
    layers = {}
    for key, weight in weights.items():
        if key.endswith(".weight") and weight.ndim > 1:
            name = key.removesuffix(".weight")
            parameters = weight, weights[f"{name}.bias"]
            if "attention" in name:
                parameters = _prepare_attention_projection(spec, name, *parameters)
            layers[name] = create_linear(*parameters)
    return layers


class CpuModel:
    """A model restricted to the target `language`. `weights` is the `state_dict` of a `Transformer`."""

    def __init__(
        self, spec: ModelSpec, weights: dict[str, Float32Array], language: int, create_linear: LinearFactory
    ) -> None:
        self.spec = spec
        self.target_vocabulary_ids = np.array(spec.target_pieces[language])
        sinusoids = compute_sinusoidal_positions(spec.width)
        weights = {"source_positions": sinusoids, "target_positions": sinusoids} | weights
        self._embedding_scale = np.float32(spec.width**0.5 if spec.scale_embeddings else 1)
        self._target_embeddings = weights.get("decoder_embeddings", weights["embeddings"])
        self._target_positions = weights["target_positions"] + weights["language_embeddings"][language]
        output_weight = weights.get("output_embeddings", weights["embeddings"])[self.target_vocabulary_ids]
        self._output_layer = create_linear(output_weight, weights["output_bias"][language, self.target_vocabulary_ids])
        self._linears = _create_linear_layers(spec, weights, create_linear)
        self._weights = {key: weight for key, weight in weights.items() if key.rpartition(".")[0] not in self._linears}
        head_padding = -(spec.width // spec.heads) % REGISTER_LANES
        self._padded_model_size = spec.width + spec.heads * head_padding

    def _normalize_if(self, is_enabled: bool, name: str, states: Float32Array) -> Float32Array:
        if not is_enabled:
            return states
        weight, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return apply_layer_norm(states, weight, bias, self.spec.norm_epsilon)

    def _project_input(self, sublayer: str, projection: str, states: Float32Array) -> Float32Array:
        inputs = self._normalize_if(self.spec.pre_norm, f"{sublayer}.norm", states)
        return self._linears[f"{sublayer}.{projection}"](inputs)

    def _project_output(self, sublayer: str, hidden: Float32Array, residual: Float32Array) -> Float32Array:
        states = self._linears[f"{sublayer}.output"](hidden)
        states += residual
        return self._normalize_if(not self.spec.pre_norm, f"{sublayer}.norm", states)

    def _run_self_attention(
        self, layer: str, states: Float32Array, keys_values: Float32Array, first_row: int, key_rows: IndexArray
    ) -> Float32Array:
        """The keys and values of `states` are written to `keys_values`, starting at `first_row`."""
        sublayer = f"{layer}.self_attention"
        projections = self._project_input(sublayer, "query_key_value", states)
        keys_values[first_row : first_row + len(states)] = projections[:, self._padded_model_size :]
        attended = compute_indexed_attention(projections, keys_values, key_rows, self.spec.heads)
        return self._project_output(sublayer, attended, states)

    def _run_cross_attention(
        self, layer: str, states: Float32Array, keys_values: Float32Array, key_rows: IndexArray
    ) -> Float32Array:
        sublayer = f"{layer}.source_attention"
        queries = self._project_input(sublayer, "query", states)
        attended = compute_indexed_attention(queries, keys_values, key_rows, self.spec.heads)
        return self._project_output(sublayer, attended, states)

    def _run_feed_forward(self, layer: str, states: Float32Array) -> Float32Array:
        sublayer = f"{layer}.feed_forward"
        hidden = self._project_input(sublayer, "expand", states)
        _ACTIVATIONS[self.spec.activation](hidden)
        return self._project_output(sublayer, hidden, states)

    def encode(self, token_ids: IndexArray, positions: IndexArray, key_rows: IndexArray) -> list[Float32Array]:
        """Return each decoder layer's cross-attention keys and values [S, 2 * D].

        `key_rows` [S, max length] lists the rows of each token's sentence, padded with -1.
        """
        states = self._weights["embeddings"][token_ids] * self._embedding_scale
        states += self._weights["source_positions"][positions]
        states = self._normalize_if(self.spec.embedding_norm, "source_embedding_norm", states)
        keys_values = np.empty((len(token_ids), 2 * self._padded_model_size), np.float32)
        for index in range(self.spec.encoder_layers):
            states = self._run_self_attention(f"encoder.{index}", states, keys_values, 0, key_rows)
            states = self._run_feed_forward(f"encoder.{index}", states)
        states = self._normalize_if(self.spec.pre_norm, "encoder_norm", states)
        layer_indices = range(self.spec.decoder_layers)
        return [self._linears[f"decoder.{index}.source_attention.key_value"](states) for index in layer_indices]

    def compute_next_logits(
        self,
        last_tokens: IndexArray,
        kv_caches: list[Float32Array],
        cache_rows: IndexArray,
        encoder_outputs: list[Float32Array],
        source_rows: IndexArray,
    ) -> Float32Array:
        """Return the logits [H, V] of the token that follows each of `last_tokens` [H].

        `cache_rows` [H, length] lists each hypothesis's rows of `kv_caches`. Its last column holds the consecutive
        rows that this step fills. `source_rows` lists each hypothesis's rows of `encoder_outputs`.
        """
        position = cache_rows.shape[1] - 1
        states = self._target_embeddings[last_tokens] * self._embedding_scale + self._target_positions[position]
        states = self._normalize_if(self.spec.embedding_norm, "target_embedding_norm", states)
        for index, (kv_cache, encoder_output) in enumerate(zip(kv_caches, encoder_outputs, strict=True)):
            layer = f"decoder.{index}"
            states = self._run_self_attention(layer, states, kv_cache, cache_rows[0, -1], cache_rows)
            states = self._run_cross_attention(layer, states, encoder_output, source_rows)
            states = self._run_feed_forward(layer, states)
        return self._output_layer(self._normalize_if(self.spec.pre_norm, "decoder_norm", states))


class CpuEnsemble:
    """Averages the probabilities of `members`, which share a vocabulary. It has the interface of `CpuModel`."""

    def __init__(self, members: Sequence[CpuModel]) -> None:
        self.spec = members[0].spec
        self.target_vocabulary_ids = members[0].target_vocabulary_ids
        self._members = members

    def encode(self, token_ids: IndexArray, positions: IndexArray, key_rows: IndexArray) -> list[Float32Array]:
        return [layer for member in self._members for layer in member.encode(token_ids, positions, key_rows)]

    def compute_next_logits(
        self,
        last_tokens: IndexArray,
        kv_caches: list[Float32Array],
        cache_rows: IndexArray,
        encoder_outputs: list[Float32Array],
        source_rows: IndexArray,
    ) -> Float32Array:
        probability_sums = np.zeros((len(last_tokens), len(self.target_vocabulary_ids)), np.float32)
        first_layer = 0
        for member in self._members:
            layers = slice(first_layer, first_layer + member.spec.decoder_layers)
            logits = member.compute_next_logits(
                last_tokens, kv_caches[layers], cache_rows, encoder_outputs[layers], source_rows
            )
            add_probabilities(probability_sums, logits)
            first_layer = layers.stop
        return np.log(probability_sums, out=probability_sums)
