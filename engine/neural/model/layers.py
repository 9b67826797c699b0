"""The Transformer's layers.

Shapes: B batch size, S source length, T target length, D model size, H number of heads. Submodule attribute names are
`state_dict` keys.
"""

from dataclasses import dataclass
from importlib.util import find_spec

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from engine.neural.model_config import ModelSpec

_HAS_NUMBA = find_spec("numba") is not None
_CUDA_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""Excludes cuDNN, which builds a new execution plan for each of the thousands of batch shapes."""


def split_heads(states: Tensor, part_count: int, num_heads: int) -> tuple[Tensor, ...]:
    """Split [B, T, part_count * D] into `part_count` tensors of [B, H, T, D / H]."""
    return tuple(part.transpose(1, 2) for part in states.unflatten(-1, (part_count, num_heads, -1)).unbind(2))


def _supports_cpu_kernel(query: Tensor, key: Tensor) -> bool:
    """Return whether `compute_cpu_attention` applies.

    The kernel is single-threaded, requires a head size that fills SIMD registers, and stores all attention weights for
    the backward pass.
    """
    has_supported_shape = query.shape[3] % 16 == 0 and key.shape[2] <= 128
    return has_supported_shape and query.requires_grad and torch.get_num_threads() == 1 and _HAS_NUMBA


def _compute_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool = False
) -> Tensor:
    if query.is_cuda:
        with sdpa_kernel(_CUDA_BACKENDS):
            context = functional.scaled_dot_product_attention(query, key, value, mask, is_causal=is_causal)
    elif _supports_cpu_kernel(query, key):
        from engine.neural.cpu.attention import compute_cpu_attention

        context = compute_cpu_attention(query, key, value, mask, is_causal)
    else:
        # On a CPU, attention's backward pass is ten times slower in bfloat16.
        with torch.autocast("cpu", enabled=False):
            context = functional.scaled_dot_product_attention(
                query.float(), key.float(), value.float(), mask, is_causal=is_causal
            )
    return context.transpose(1, 2).flatten(2)


@dataclass
class KVCache:
    """One decoder layer's self-attention keys and values for the tokens generated so far, each [B, H, T, D / H]."""

    key: Tensor | None = None
    value: Tensor | None = None

    def extend(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        self.key = key if self.key is None else torch.cat([self.key, key], dim=2)
        self.value = value if self.value is None else torch.cat([self.value, value], dim=2)
        return self.key, self.value

    def select_rows(self, rows: Tensor) -> None:
        assert self.key is not None and self.value is not None
        self.key, self.value = self.key[rows], self.value[rows]


@dataclass
class EncoderOutput:
    """The encoded sources, projected to each decoder layer's cross-attention keys and values."""

    keys_values: list[tuple[Tensor, ...]]  # for each decoder layer, two of [B, H, S, D / H]
    mask: Tensor  # [B, 1, 1, S]

    def select_sentences(self, sentence_indices: Tensor) -> "EncoderOutput":
        keys_values: list[tuple[Tensor, ...]] = [
            (key[sentence_indices], value[sentence_indices]) for key, value in self.keys_values
        ]
        return EncoderOutput(keys_values, self.mask[sentence_indices])


def create_layer_norm(spec: ModelSpec, enabled: bool = True) -> nn.Module:
    return nn.LayerNorm(spec.width, spec.norm_epsilon) if enabled else nn.Identity()


class Sublayer(nn.Module):
    """An attention or feed-forward sublayer. `Transformer` applies `norm`, dropout and the residual connection."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.norm = create_layer_norm(spec)


class SelfAttention(Sublayer):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.num_heads = spec.heads
        self.query_key_value = nn.Linear(spec.width, 3 * spec.width)
        self.output = nn.Linear(spec.width, spec.width)

    def forward(self, states: Tensor, mask: Tensor | None, kv_cache: KVCache | None = None) -> Tensor:
        """If `mask` is None, attention is causal."""
        query, key, value = split_heads(self.query_key_value(states), 3, self.num_heads)
        if kv_cache is not None:
            key, value = kv_cache.extend(key, value)
        is_causal = mask is None and kv_cache is None
        result: Tensor = self.output(_compute_attention(query, key, value, mask, is_causal))
        return result


class CrossAttention(Sublayer):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.num_heads = spec.heads
        self.query = nn.Linear(spec.width, spec.width)
        self.key_value = nn.Linear(spec.width, 2 * spec.width)
        self.output = nn.Linear(spec.width, spec.width)

    def forward(self, states: Tensor, source_keys_values: tuple[Tensor, ...], mask: Tensor) -> Tensor:
        # Treat the beams of a sentence as query positions, so that they attend to one copy of its keys and values.
        queries = self.query(states).reshape(len(mask), -1, states.shape[-1])
        (query,) = split_heads(queries, 1, self.num_heads)
        key, value = source_keys_values
        result: Tensor = self.output(_compute_attention(query, key, value, mask))
        return result.view(states.shape)


class FeedForward(Sublayer):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.activate = {"relu": torch.relu_, "gelu": functional.gelu}[spec.activation]
        self.expand = nn.Linear(spec.width, spec.feed_forward)
        self.output = nn.Linear(spec.feed_forward, spec.width)

    def forward(self, states: Tensor) -> Tensor:
        result: Tensor = self.output(self.activate(self.expand(states.flatten(0, 1))))
        return result.view(states.shape)


class EncoderLayer(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.self_attention = SelfAttention(spec)
        self.feed_forward = FeedForward(spec)


class DecoderLayer(EncoderLayer):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.source_attention = CrossAttention(spec)
