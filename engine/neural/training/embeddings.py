"""Initial token embeddings, trained with skip-gram on both monolingual corpora."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.neural.data.ragged import IntArray, Ragged
from engine.neural.training.monolingual import MonolingualCorpus
from engine.text.sampling import sample_evenly
from engine.text.subwords import SubwordTokenizer

_TRANSLATED_FRACTION = 0.5
_BLOCK_LINES = 50_000


@dataclass(frozen=True)
class EmbeddingConfig:
    width: int
    epochs: int
    max_lines: int
    """The maximum number of lines per language."""
    seed: int


class Embeddings(NamedTuple):
    tokens: IntArray
    """The ids of the tokens that occur in the corpora."""
    vectors: NDArray[np.float32]
    """One mean-centered, unit-length vector for each of `tokens`."""


class _ShuffledCorpus:
    """A re-iterable corpus of token names, as gensim requires for multiple epochs."""

    def __init__(self, sentences: Ragged, token_names: Sequence[str], generator: np.random.Generator) -> None:
        self._sentences = sentences
        self._token_names = np.array(token_names, object)
        self._order = generator.permutation(len(sentences))

    def __iter__(self) -> Iterator[list[str]]:
        for block_start in range(0, len(self._order), _BLOCK_LINES):
            block = self._sentences.take(self._order[block_start : block_start + _BLOCK_LINES])
            token_names = self._token_names[block.values].tolist()
            yield from (token_names[start:end] for start, end in pairwise(block.offsets.tolist()))


def _sample_sentences(corpora: Sequence[MonolingualCorpus], max_lines: int, generator: np.random.Generator) -> Ragged:
    """Sample up to `max_lines` lines per corpus.

    With a lexicon, add a copy with _TRANSLATED_FRACTION of the words translated, which aligns the two languages.
    """
    parts = []
    for corpus in corpora:
        indices = sample_evenly(range(len(corpus.lines)), max_lines)
        for block in batched(indices, _BLOCK_LINES):
            sentences = corpus.encoder.encode([corpus.lines[index] for index in block])
            parts.append(sentences.to_tokens())
            if corpus.has_lexicon:
                parts.append(corpus.translate_words(sentences, generator, _TRANSLATED_FRACTION).to_tokens())
    return Ragged.concatenate(parts)


def train_embeddings(
    corpora: Sequence[MonolingualCorpus], subwords: SubwordTokenizer, config: EmbeddingConfig, thread_count: int
) -> Embeddings:
    """The result is deterministic only if `thread_count` is 1."""
    from gensim.models import FastText, Word2Vec

    generator = np.random.default_rng(config.seed)
    # The token id distinguishes tokens that differ only in whether they start a word.
    token_names = [f"{subwords.decode([token])} {token}" for token in range(len(subwords))]
    sentences = _ShuffledCorpus(_sample_sentences(corpora, config.max_lines, generator), token_names, generator)
    options = {"vector_size": config.width, "sg": 1, "min_count": 1, "epochs": config.epochs}
    options |= {"seed": config.seed % 2**32, "workers": thread_count}
    if any(corpus.has_lexicon for corpus in corpora):
        vectors = Word2Vec(sentences, window=4, **options).wv
    else:
        # Without a lexicon, only character n-grams align the languages: similar spellings get similar vectors.
        vectors = FastText(sentences, window=5, negative=10, bucket=10 * len(token_names), **options).wv
    centered = vectors.vectors - vectors.vectors.mean(axis=0)
    tokens = np.array([int(name.rpartition(" ")[2]) for name in vectors.index_to_key])
    return Embeddings(tokens, centered / np.linalg.norm(centered, axis=1, keepdims=True).clip(1e-12))
