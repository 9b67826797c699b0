"""Word clustering by the exchange algorithm, which maximizes the likelihood of a class bigram model."""

import numpy as np
from scipy import sparse

from engine.jit import jit_compile
from engine.statistical.arrays import Array
from engine.statistical.matrices import count_pairs
from engine.statistical.vocabulary import END, WordIds

CLASS_COUNT = 100
RARE_CLASS = 1
FIRST_LEARNED_CLASS = RARE_CLASS + 1
MAX_CLUSTERED_WORDS = 20_000
ITERATIONS = 6

_CsrArrays = tuple[Array, Array, Array]


def cluster_words(text: WordIds, vocabulary_size: int, generator: np.random.Generator) -> Array:
    """Return the class of each word id. END is a class by itself; words that occur at most once are in RARE_CLASS."""
    word_counts = np.bincount(text[text != END], minlength=vocabulary_size)
    clustered_count = min(MAX_CLUSTERED_WORDS, np.count_nonzero(word_counts > 1))
    words = np.argsort(-word_counts, kind="stable")[:clustered_count]
    classes = np.full(vocabulary_size, RARE_CLASS, np.int32)
    classes[END] = END
    classes[words] = generator.integers(FIRST_LEARNED_CLASS, CLASS_COUNT, len(words))
    # The most frequent words start in distinct classes.
    classes[words[: CLASS_COUNT - FIRST_LEARNED_CLASS]] = np.arange(FIRST_LEARNED_CLASS, CLASS_COUNT)[: len(words)]

    # Bigrams of a word with itself are omitted: moving that word would also move its neighbor.
    positions = np.flatnonzero(text[:-1] != text[1:])
    left_words, right_words = text[positions], text[positions + 1]
    word_bigrams = count_pairs(left_words, right_words, (vocabulary_size, vocabulary_size))
    neighbors = _get_csr_arrays(word_bigrams), _get_csr_arrays(word_bigrams.T.tocsr())
    class_bigrams = np.bincount(classes[left_words] * CLASS_COUNT + classes[right_words], minlength=CLASS_COUNT**2)
    class_counts = np.bincount(classes, word_counts, CLASS_COUNT).astype(np.int64)
    possible_counts = np.arange(len(text) + 1)
    n_log_n = possible_counts * np.log(np.maximum(possible_counts, 1))
    for _ in range(ITERATIONS):
        _exchange_words(words, word_counts, neighbors, classes, class_bigrams, class_counts, n_log_n)
    return classes


def _get_csr_arrays(matrix: sparse.csr_array) -> _CsrArrays:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data.astype(np.int64)


@jit_compile
def _exchange_words(
    words: Array,
    word_counts: Array,
    neighbors: tuple[_CsrArrays, _CsrArrays],
    classes: Array,
    class_bigrams: Array,
    class_counts: Array,
    n_log_n: Array,
) -> None:
    """Move each of `words` to its best class, updating `classes`, `class_bigrams` and `class_counts` in place.

    `neighbors` holds the successors of each word (direction 0), then its predecessors (direction 1).
    `class_bigrams` is a flattened square matrix.
    """
    class_count = len(class_counts)
    strides = (class_count, 1)
    # A context is `direction * class_count + neighbor_class`.
    context_counts = np.empty(2 * class_count, np.int64)
    active_contexts = np.empty(2 * class_count, np.int64)
    for word in words:
        active_count = 0
        for context in range(2 * class_count):
            context_counts[context] = 0
        for direction in range(2):
            row_starts, neighbor_words, bigram_counts = neighbors[direction]
            for entry in range(row_starts[word], row_starts[word + 1]):
                context = direction * class_count + classes[neighbor_words[entry]]
                if not context_counts[context]:
                    active_contexts[active_count] = context
                    active_count += 1
                context_counts[context] += bigram_counts[entry]

        # Subtract the word's counts from its class, find the best class, then add the counts to that class.
        best_class = classes[word]
        for sign in (-1, 1):
            class_counts[best_class] += sign * word_counts[word]
            for index in range(active_count):
                direction, neighbor_class = divmod(active_contexts[index], class_count)
                bigram = best_class * strides[direction] + neighbor_class * strides[1 - direction]
                class_bigrams[bigram] += sign * context_counts[active_contexts[index]]
            if sign > 0:
                break
            best_gain = -np.inf
            for candidate in range(FIRST_LEARNED_CLASS, class_count):
                gain = 2 * (n_log_n[class_counts[candidate]] - n_log_n[class_counts[candidate] + word_counts[word]])
                for index in range(active_count):
                    direction, neighbor_class = divmod(active_contexts[index], class_count)
                    count = class_bigrams[candidate * strides[direction] + neighbor_class * strides[1 - direction]]
                    gain += n_log_n[count + context_counts[active_contexts[index]]] - n_log_n[count]
                if gain > best_gain:
                    best_class, best_gain = candidate, gain
        classes[word] = best_class
