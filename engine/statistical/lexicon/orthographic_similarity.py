"""Orthographic similarity: the cosine between the character n-gram counts of two words, ignoring diacritics."""

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
from anyascii import anyascii
from scipy import sparse

from engine.statistical.matrices import Matrix, count_pairs
from engine.text.pretokenizer import JOINER

NGRAM_LENGTHS = (2, 3, 4)
STEM_LENGTH = 3
MIN_FAMILY_SIMILARITY = 0.45
_BATCH_SIZE = 500


def romanize_words(words: Sequence[str]) -> list[str]:
    """Transliterate `words` to lower-case ASCII. Symbols are unchanged."""
    return [_romanize_word(word) for word in words]


def _romanize_word(word: str) -> str:
    letters = word.strip(JOINER)
    if not letters[:1].isalnum():
        return word
    return anyascii(letters).lower() or word


def _iterate_ngrams(word: str, prefix_with_stem: bool) -> Iterator[str]:
    letters = (letter for letter in unicodedata.normalize("NFKD", word) if not unicodedata.combining(letter))
    padded = f"<{''.join(letters)}>"
    prefix = padded[: 1 + STEM_LENGTH] if prefix_with_stem else ""
    for length in NGRAM_LENGTHS:
        for start in range(len(padded) + 1 - length):
            yield prefix + padded[start : start + length]


def _build_ngram_vectors(
    first: Sequence[str], second: Sequence[str], prefix_with_stem: bool = False
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return unit vectors: one row for each word of `first`, and one column for each word of `second`."""
    ngram_ids: dict[str, int] = {}
    rows: list[int] = []
    columns: list[int] = []
    for row, word in enumerate([*first, *second]):
        for ngram in _iterate_ngrams(word, prefix_with_stem):
            rows.append(row)
            columns.append(ngram_ids.setdefault(ngram, len(ngram_ids)))
    shape = len(first) + len(second), len(ngram_ids)
    counts = count_pairs(np.array(rows, np.intp), np.array(columns, np.intp), shape)
    vectors = sparse.diags_array((counts * counts).sum(1) ** -0.5) @ counts
    return vectors[: len(first)], vectors[len(first) :].T.tocsr()


def compute_orthographic_similarity(first: Sequence[str], second: Sequence[str]) -> Matrix:
    """Return the similarity of each word of `first` (rows) to each word of `second` (columns)."""
    rows, columns = _build_ngram_vectors(first, second)
    return np.asarray((rows @ columns).toarray(), np.float32)


def find_word_families(words: Sequence[str]) -> sparse.csr_array:
    """Return the symmetric similarity matrix of the pairs of `words` that are probably inflections of one lemma.

    Such a pair has the same first STEM_LENGTH letters and a similarity above MIN_FAMILY_SIMILARITY.
    """
    vectors, _ = _build_ngram_vectors(words, [], prefix_with_stem=True)
    similarity = sparse.triu(vectors @ vectors.T, 1, format="csr")
    similarity = similarity.multiply(similarity > MIN_FAMILY_SIMILARITY)
    return sparse.csr_array(similarity + similarity.T, dtype=np.float32)


def find_most_similar(words: Sequence[str], candidates: Sequence[str]) -> Iterator[tuple[int, float]]:
    """For each of `words`, yield the index of the most similar of `candidates`, and that similarity."""
    rows, columns = _build_ngram_vectors(words, candidates)
    for start in range(0, len(words), _BATCH_SIZE):
        for similarities in (rows[start : start + _BATCH_SIZE] @ columns).toarray():
            best_index = similarities.argmax()
            yield int(best_index), float(similarities[best_index])
