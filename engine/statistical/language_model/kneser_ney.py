"""An interpolated, modified Kneser-Ney language model, stored as an automaton in a hash table."""

from typing import NamedTuple

import numpy as np

from engine.jit import jit_compile
from engine.statistical.arrays import Array, group_keys, pack_pairs
from engine.statistical.vocabulary import END, Phrases, WordIds

EMPTY_CONTEXT_STATE = 0
SENTENCE_START_STATE = 1 + END
# Singletons are pruned from the first order that has more n-grams than this, and from all higher orders.
MAX_NGRAMS = 1_500_000

# The field names are stored in model files. "shorter" is the backoff state: the n-gram without its first word.
_ARC = np.dtype([("key", np.int64), ("log_probability", np.float32), ("state", np.int32)])
_STATE = np.dtype([("log_backoff", np.float32), ("shorter", np.int32)])
_EMPTY_KEY = -1


class LanguageModel(NamedTuple):
    arcs: Array
    """A hash table from (state, word) to the word's log probability and the next state."""
    states: Array
    """One state per n-gram: first the empty context, then each word of the vocabulary, then the higher orders."""


class _NgramCounts(NamedTuple):
    """The distinct n-grams of one order. `contexts` and `suffixes` are indices into the next lower order."""

    contexts: Array
    suffixes: Array
    last_words: Array
    counts: Array


def train_language_model(text: WordIds, vocabulary_size: int, order: int) -> LanguageModel:
    ngrams_by_order = _count_ngrams(text, vocabulary_size, order)
    # These three describe the next lower order, initially a uniform distribution with one empty n-gram.
    lower_probabilities = np.array([1 / vocabulary_size])
    lower_states = np.array([EMPTY_CONTEXT_STATE])
    lower_is_retained = np.ones(1, bool)
    arc_keys, arc_probabilities, backoff_weights = [], [], []
    backoff_states = [lower_states]
    state_count = 1
    prune_singletons = False
    for length, (contexts, suffixes, last_words, counts) in enumerate(ngrams_by_order, 1):
        if length > 1 and len(counts) > MAX_NGRAMS:
            prune_singletons = True
        is_retained = counts > 1 if prune_singletons else np.ones(len(counts), bool)
        if length < order:
            # An n-gram that starts a sentence has no left context, so it keeps its raw count.
            continuation_counts = np.bincount(ngrams_by_order[length].suffixes, minlength=len(counts))
            counts = np.where(continuation_counts > 0, continuation_counts, counts)
        context_totals = np.maximum(np.bincount(contexts, counts, len(lower_states)), 1)
        discounted = (counts - _compute_discounts(counts)) * is_retained / context_totals[contexts]
        backoff = 1 - np.bincount(contexts, discounted, len(lower_states))
        probabilities = discounted + backoff[contexts] * lower_probabilities[suffixes]

        arc_keys.append(pack_pairs(lower_states[contexts[is_retained]], last_words[is_retained]))
        arc_probabilities.append(probabilities[is_retained])
        backoff_weights.append(backoff[lower_is_retained])
        backoff_states.append(lower_states[suffixes[is_retained]])

        lower_probabilities = probabilities
        lower_states = state_count + np.cumsum(is_retained) - 1
        lower_is_retained = is_retained
        state_count += int(is_retained.sum())

    # N-grams of the highest order are never a context, so their states are dropped once the arcs are built.
    context_count = sum(map(len, backoff_weights))
    states = np.zeros(state_count, _STATE)
    states["shorter"] = np.concatenate(backoff_states)
    states["log_backoff"][:context_count] = np.log(np.concatenate(backoff_weights))
    arcs = _build_arc_table(np.concatenate(arc_keys), np.concatenate(arc_probabilities), states["shorter"], order)
    return LanguageModel(arcs, states[:context_count])


def _count_ngrams(text: WordIds, vocabulary_size: int, order: int) -> list[_NgramCounts]:
    empty_contexts = np.zeros(vocabulary_size, np.int32)
    unigram_counts = np.bincount(text[1:], minlength=vocabulary_size)
    ngrams_by_order = [_NgramCounts(empty_contexts, empty_contexts, np.arange(vocabulary_size), unigram_counts)]
    lower_ids = text  # The index of the lower-order n-gram that ends at each position.
    end_positions = np.arange(1, len(text))
    for _ in range(1, order):
        representatives, ngram_ids = group_keys(pack_pairs(lower_ids[end_positions - 1], text[end_positions]))
        positions = end_positions[representatives]
        counts = np.bincount(ngram_ids).astype(np.int32)
        ngrams_by_order.append(_NgramCounts(lower_ids[positions - 1], lower_ids[positions], text[positions], counts))
        lower_ids = np.zeros(len(text), np.int32)
        lower_ids[end_positions] = ngram_ids
        end_positions = end_positions[text[end_positions] != END] + 1
    return ngrams_by_order


def _compute_discounts(counts: Array) -> Array:
    """Return the discount of each of `counts`: 0, or Chen and Goodman's D1, D2 or D3+."""
    counts_of_counts = np.bincount(np.minimum(counts, 5), minlength=6)[1:5] + 1
    n1, n2 = counts_of_counts[:2]
    count = np.arange(1, 4)
    discounts = count - (count + 1) * n1 / (n1 + 2 * n2) * counts_of_counts[1:] / counts_of_counts[:3]
    # On a very small corpus, the estimates can fall outside (0, count).
    discounts = np.clip(discounts, 0.1, count - 0.05)
    return np.asarray(np.append(0, discounts)[np.minimum(counts, 3)])


def _build_arc_table(keys: Array, probabilities: Array, backoff_states: Array, order: int) -> Array:
    # An arc leads to the longest suffix that has an outgoing arc, so that more hypotheses recombine.
    has_outgoing_arc = np.bincount(keys >> 32, minlength=len(backoff_states)) > 0
    destinations = np.arange(1, len(backoff_states))
    for _ in range(order):
        destinations = np.where(has_outgoing_arc[destinations], destinations, backoff_states[destinations])
    capacity = 1 << int(1.6 * len(keys)).bit_length()
    arcs = np.zeros(capacity, _ARC)
    arcs["key"] = _EMPTY_KEY
    slots = _insert_keys(arcs, keys)
    arcs["log_probability"][slots] = np.log(probabilities)
    arcs["state"][slots] = destinations
    return arcs


@jit_compile
def _find_slot(arcs: Array, key: int) -> int:
    """Return the slot that holds `key`, or else the empty slot at which linear probing stops."""
    mask = len(arcs) - 1
    slot = ((key * 0x2545F4914F6CDD1D + (key >> 32) * 0x1B03738712FAD5C9) >> 32) & mask
    while arcs[slot]["key"] != key and arcs[slot]["key"] != _EMPTY_KEY:
        slot = (slot + 1) & mask
    return slot


@jit_compile
def _insert_keys(arcs: Array, keys: Array) -> Array:
    slots = np.empty(len(keys), np.int64)
    for index in range(len(keys)):
        slots[index] = _find_slot(arcs, keys[index])
        arcs[slots[index]]["key"] = keys[index]
    return slots


@jit_compile
def score_word(arcs: Array, states: Array, state: int, word: int) -> tuple[float, int]:
    """Return the log probability of `word` in `state`, and the next state. `word` must be in the vocabulary."""
    log_backoff = 0.0
    while True:
        arc = arcs[_find_slot(arcs, state << 32 | word)]
        if arc["key"] != _EMPTY_KEY:
            return log_backoff + arc["log_probability"], int(arc["state"])
        log_backoff += states[state]["log_backoff"]
        state = states[state]["shorter"]


@jit_compile
def score_phrases(arcs: Array, states: Array, phrases: Phrases) -> Array:
    """Return the log probability of each word of each of `phrases`, starting from the empty context."""
    scores = np.empty(phrases.shape, np.float32)
    for row in range(len(phrases)):
        state = int(EMPTY_CONTEXT_STATE)
        for column in range(phrases.shape[1]):
            scores[row, column] = 0
            if phrases[row, column] != END:
                scores[row, column], state = score_word(arcs, states, state, phrases[row, column])
    return scores
