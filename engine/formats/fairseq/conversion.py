"""Converting fairseq's standard Transformer to our `Transformer`. Any other feature is refused by name."""

import re
from typing import Any

import torch
from torch import Tensor

from engine.errors import UserError
from engine.formats.fairseq.checkpoint import Checkpoint
from engine.formats.fairseq.tokenizer import FIRST_TOKEN_ID
from engine.neural.model.transformer import Transformer
from engine.neural.model_config import MAX_POSITIONS, ModelSpec
from engine.neural.positions import compute_sinusoidal_positions

# fairseq's ids of our PAD, BLANK, BOS and EOS. BLANK is its <unk>, and its decoder starts from </s>.
_SPECIAL_TOKEN_IDS = [1, 3, 2, 2]
_FIRST_POSITION = 2
_UNSUPPORTED_FLAGS = (
    "no_token_positional_embeddings",
    "cross_self_attention",
    "no_cross_attention",
    "no_decoder_final_norm",
    "adaptive_input",
    "adaptive_softmax_cutoff",
)
_SHARED_SHAPE_SETTINGS = ("embed_dim", "ffn_embed_dim", "attention_heads", "normalize_before")
_MODULE_PREFIXES = {"encoder": "source", "decoder": "target"}
"""For each stack, the prefix of our position table and embedding norm."""
_LAYER_MODULES = {
    "self_attention.norm": ["self_attn_layer_norm"],
    "self_attention.query_key_value": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "self_attention.output": ["self_attn.out_proj"],
    "feed_forward.norm": ["final_layer_norm"],
    "feed_forward.expand": ["fc1"],
    "feed_forward.output": ["fc2"],
}
_CROSS_ATTENTION_MODULES = {
    "source_attention.norm": ["encoder_attn_layer_norm"],
    "source_attention.query": ["encoder_attn.q_proj"],
    "source_attention.key_value": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
    "source_attention.output": ["encoder_attn.out_proj"],
}
# Version markers, and the unused copies that 0.12 keeps for torch's fast path.
_IGNORED_WEIGHT_NAME = re.compile(
    r".*\.(version|_float_tensor)|encoder\.layers\.\d+\.(in_proj|out_proj|fc1|fc2)_(weight|bias)|decoder\.embed_out"
)


def _build_unsupported_error(feature: str) -> UserError:
    return UserError(f"{feature} is not supported; only fairseq's standard Transformer for translation is")


def _check_settings(settings: dict[str, Any]) -> None:
    architecture = str(settings.get("arch"))
    if not architecture.startswith("transformer") or architecture.startswith(("transformer_lm", "transformer_xl")):
        raise _build_unsupported_error(f"--arch {architecture}")
    if settings.get("task") not in ("translation", None):
        raise _build_unsupported_error(f"--task {settings['task']}")
    if settings.get("activation_fn", "relu") not in ("relu", "gelu"):
        raise _build_unsupported_error(f"--activation-fn {settings['activation_fn']}")
    for flag in _UNSUPPORTED_FLAGS:
        if settings.get(flag):
            raise _build_unsupported_error(f"--{flag.replace('_', '-')}")
    for name in _SHARED_SHAPE_SETTINGS:
        if settings.get(f"encoder_{name}") != settings.get(f"decoder_{name}"):
            flag = name.replace("_", "-")
            raise _build_unsupported_error(f"--encoder-{flag} that differs from --decoder-{flag}")


def _upgrade_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Use the names of fairseq 0.12. Releases up to 0.9 numbered the encoder's norms, and fused q, k and v."""
    upgraded: dict[str, Tensor] = {}
    for old_name, weight in weights.items():
        name = old_name.replace("layer_norms.0", "self_attn_layer_norm").replace("layer_norms.1", "final_layer_norm")
        if "attn.in_proj_" in name:
            for projection, chunk in zip("qkv", weight.chunk(3), strict=True):
                upgraded[name.replace("in_proj_", f"{projection}_proj.")] = chunk
        else:
            upgraded[name] = weight
    output_weight = weights.get("decoder.embed_out", weights["decoder.embed_tokens.weight"])
    return {"decoder.output_projection.weight": output_weight} | upgraded


def map_module_names(spec: ModelSpec) -> dict[str, list[str]]:
    """Map each of our norms and linear layers to the fairseq modules whose parameters it concatenates."""
    names = {}
    for stack, layer_count in (("encoder", spec.encoder_layers), ("decoder", spec.decoder_layers)):
        if spec.pre_norm:
            names[f"{stack}_norm"] = [f"{stack}.layer_norm"]
        if spec.embedding_norm:
            names[f"{_MODULE_PREFIXES[stack]}_embedding_norm"] = [f"{stack}.layernorm_embedding"]
        layer_modules = _LAYER_MODULES | _CROSS_ATTENTION_MODULES if stack == "decoder" else _LAYER_MODULES
        for layer in range(layer_count):
            for native_name, fairseq_names in layer_modules.items():
                names[f"{stack}.{layer}.{native_name}"] = [f"{stack}.layers.{layer}.{name}" for name in fairseq_names]
    return names


def get_dictionary_sizes(checkpoint: Checkpoint) -> tuple[int, int]:
    """Return the sizes of the source and target dictionaries, including fairseq's four special tokens."""
    _check_settings(checkpoint.settings)
    weights = checkpoint.weights
    return len(weights["encoder.embed_tokens.weight"]), len(weights["decoder.embed_tokens.weight"])


def compute_max_source_length(checkpoint: Checkpoint) -> int:
    """Return the largest token count for which both the source and its longest output have trained positions."""

    def get_position_count(setting: str) -> int:
        return int(min(MAX_POSITIONS, checkpoint.settings.get(setting) or MAX_POSITIONS))

    source_limit = get_position_count("max_source_positions") - 1
    target_limit = int((get_position_count("max_target_positions") - 11) / 1.5)  # inverts compute_max_output_length
    return max(1, min(source_limit, target_limit))


def _pop_weight(weights: dict[str, Tensor], name: str) -> Tensor:
    if name not in weights:
        raise _build_unsupported_error(f"a model without {name}")
    return weights.pop(name)


def _pop_embeddings(weights: dict[str, Tensor], module_name: str, vocabulary_size: int) -> Tensor:
    """Return the table with our special tokens first, padded with zeros to `vocabulary_size` rows."""
    table = _pop_weight(weights, f"{module_name}.weight")
    padding = table.new_zeros(vocabulary_size - len(table), table.shape[1])
    return torch.cat([table[_SPECIAL_TOKEN_IDS], table[FIRST_TOKEN_ID:], padding])


def convert_checkpoint(
    checkpoint: Checkpoint, languages: list[str], target_vocabulary_ids: list[list[int]], max_length: int
) -> Transformer:
    """Build our model. From FIRST_TOKEN_ID on, a token keeps its id in fairseq's source or target dictionary."""
    settings = checkpoint.settings
    vocabulary_size = max(get_dictionary_sizes(checkpoint))
    weights = _upgrade_weights(checkpoint.weights)
    state = {
        "embeddings": _pop_embeddings(weights, "encoder.embed_tokens", vocabulary_size),
        "decoder_embeddings": _pop_embeddings(weights, "decoder.embed_tokens", vocabulary_size),
        "output_embeddings": _pop_embeddings(weights, "decoder.output_projection", vocabulary_size),
    }
    has_shared_embeddings = all(torch.equal(state["embeddings"], table) for table in state.values())
    if has_shared_embeddings:
        state = {"embeddings": state["embeddings"]}
    spec = ModelSpec(
        languages,
        vocabulary_size,
        target_vocabulary_ids,
        encoder_layers=settings["encoder_layers"],
        decoder_layers=settings["decoder_layers"],
        width=settings["encoder_embed_dim"],
        heads=settings["encoder_attention_heads"],
        feed_forward=settings["encoder_ffn_embed_dim"],
        max_length=max_length,
        pre_norm=bool(settings.get("encoder_normalize_before")),
        activation=settings.get("activation_fn", "relu"),
        learned_positions=True,  # fairseq's sinusoids start at position 2, so they too are stored as a table
        scale_embeddings=not settings.get("no_scale_embedding"),
        embedding_norm=bool(settings.get("layernorm_embedding")),
        shared_embeddings=has_shared_embeddings,
    )
    for stack, prefix in _MODULE_PREFIXES.items():
        positions = torch.tensor(compute_sinusoidal_positions(spec.width, _FIRST_POSITION))
        if settings.get(f"{stack}_learned_pos"):
            learned = _pop_weight(weights, f"{stack}.embed_positions.weight")[_FIRST_POSITION:][:MAX_POSITIONS]
            positions[: len(learned)] = learned
        state[f"{prefix}_positions"] = positions
    for native_name, fairseq_names in map_module_names(spec).items():
        for parameter in ("weight", "bias"):
            tensors = [_pop_weight(weights, f"{name}.{parameter}") for name in fairseq_names]
            state[f"{native_name}.{parameter}"] = torch.cat(tensors)
    if unexpected_names := [name for name in weights if not _IGNORED_WEIGHT_NAME.fullmatch(name)]:
        raise _build_unsupported_error(f"a model with {unexpected_names[0]}")
    model = Transformer(spec)
    model.load_state_dict(model.state_dict() | state)
    return model.eval()
