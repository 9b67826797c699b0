"""Phrases as rows of word ids, and their 64-bit hash keys."""

import numpy as np

from engine.statistical.arrays import Array
from engine.statistical.vocabulary import END, Phrases, WordIds

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def gather_phrases(text: WordIds, starts: Array, lengths: Array | int, max_length: int) -> Phrases:
    """Return the spans of `text` with the given `starts` and `lengths`, padded to `max_length`."""
    phrases = np.zeros((len(starts), max_length), np.int32)
    for offset in range(max_length):
        phrases[:, offset] = np.where(offset < lengths, text.take(starts + offset, mode="clip"), END)
    return phrases


def extend_hashes(keys: Array, words: Array) -> Array:
    """Return the hash of each phrase in `keys` with the corresponding entry of `words` appended."""
    product = (keys + words.astype(np.uint64)) * _HASH_MULTIPLIER
    return np.asarray(product ^ (product >> np.uint64(29)))


def hash_phrases(phrases: Phrases) -> Array:
    """Return the hash of each of `phrases`, which does not depend on the padding."""
    keys = np.zeros(len(phrases), np.uint64)
    for words in phrases.T:
        keys = np.where(words == END, keys, extend_hashes(keys, words))
    return keys


def hash_pairs(source_keys: Array, target_keys: Array) -> Array:
    return extend_hashes(source_keys * _HASH_MULTIPLIER, target_keys)
