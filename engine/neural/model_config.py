"""A model's architecture, and the interface of sequence generators. Importable without torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, TypeVar

if TYPE_CHECKING:
    from engine.neural.data.ragged import IntArray

EOS_COLUMN = 0
"""The index of EOS in the output layer of every language."""
MAX_POSITIONS = 1024

Length = TypeVar("Length", int, "IntArray")


@dataclass(frozen=True)
class ModelSpec:
    """The architecture and vocabulary of a Transformer. The field names are the keys of `spec.json`."""

    languages: list[str]
    pieces: int
    """The vocabulary size."""
    target_pieces: list[list[int]]
    """For each language, the token ids that the output layer covers, with EOS first."""
    encoder_layers: int
    decoder_layers: int
    width: int
    """The model size."""
    heads: int
    feed_forward: int
    max_length: int
    """The maximum length of a training sentence, in tokens."""

    # The remaining fields differ from their defaults only for weights imported from another toolkit.
    pre_norm: bool = True
    """Normalize each sublayer's input and the final state (pre-norm), rather than each residual sum (post-norm)."""
    activation: Literal["relu", "gelu"] = "relu"
    norm_epsilon: float = 1e-5
    learned_positions: bool = False
    scale_embeddings: bool = True
    embedding_norm: bool = False
    shared_embeddings: bool = True
    """The encoder, the decoder and the output layer use one embedding table."""
    source_bos: bool = False
    """The encoder prepends BOS to each source."""


class SequenceGenerator(Protocol):
    def decode(self, sources: Sequence[list[int]], language: int, beam: int) -> Sequence[list[int]]:
        """Translate non-empty `sources` into `language` with beam size `beam`. Inputs and outputs exclude EOS."""


def compute_max_output_length(source_length: Length) -> Length:
    return 3 * source_length // 2 + 10
