"""The decoder's compiled inner loop: beam search with one hypothesis stack per number of covered source words."""

from typing import NamedTuple

import numpy as np

from engine.jit import jit_compile
from engine.statistical.arrays import Array
from engine.statistical.language_model.kneser_ney import SENTENCE_START_STATE, LanguageModel, score_word
from engine.statistical.phrases.table import BACKWARD, FORWARD, MONOTONE, ORIENTATION_COUNT
from engine.statistical.vocabulary import END, Phrases

MAX_SENTENCE_LENGTH = 62
"""The coverage vector is one 64-bit integer."""

TRANSLATION_OPTION = np.dtype(
    [
        # Every feature except the language models and reordering.
        ("score", np.float32),
        # `estimate` without the first word's language model scores. The options of a span are sorted by it.
        ("optimistic_score", np.float32),
        # `score` plus the language model scores without left context.
        ("estimate", np.float32),
        ("previous_orientation", np.float32, ORIENTATION_COUNT),
        ("next_orientation", np.float32, ORIENTATION_COUNT),
    ]
)
_HYPOTHESIS = np.dtype(
    [
        ("score", np.float64),
        ("future_score", np.float64),
        # `score + future_score`, less the distortion cost of returning to the first gap. Stacks are sorted by it.
        ("priority", np.float64),
        ("coverage", np.int64),
        # The source span and the translation option of the last phrase.
        ("start", np.int64),
        ("end", np.int64),
        ("word_state", np.int64),
        ("class_state", np.int64),
        ("option", np.int64),
        ("parent", np.int64),
    ]
)


class SearchConfig(NamedTuple):
    stack_size: int
    beam_threshold: float
    """A hypothesis whose priority is this far below the best of its stack is pruned."""
    distortion_limit: int
    distortion_weight: float
    word_model_weight: float
    class_model_weight: float


@jit_compile
def _fill_future_scores(future_scores: Array, option_ranges: Array, options: Array) -> None:
    """Set `future_scores[start, end]` to the best estimate for translating that span of one sentence."""
    length, max_phrase_length = option_ranges.shape[:2]
    for start in range(length, -1, -1):
        future_scores[start, start] = 0
        for end in range(start + 1, length + 1):
            future_scores[start, end] = -np.inf
        for middle in range(start + 1, min(length, start + max_phrase_length) + 1):
            option_range = option_ranges[start, middle - start - 1]
            best_estimate = -np.inf
            for option_index in range(option_range[0], option_range[1]):
                best_estimate = max(best_estimate, options[option_index]["estimate"])
            for end in range(middle, length + 1):
                future_scores[start, end] = max(future_scores[start, end], best_estimate + future_scores[middle, end])


@jit_compile
def _push_hypothesis(hypotheses: Array, stack_start: int, size: int, config: SearchConfig) -> tuple[int, float]:
    """Insert the last of `hypotheses` into the sorted stack of `size` entries at `stack_start`, with recombination.

    Return the stack's new size and the priority that a further hypothesis must exceed.
    """
    candidate = hypotheses[len(hypotheses) - 1]
    index = min(size, config.stack_size - 1)
    new_size = index + 1
    for existing_index in range(size):
        existing = hypotheses[stack_start + existing_index]
        if (
            existing["word_state"] == candidate["word_state"]
            and existing["coverage"] == candidate["coverage"]
            and existing["end"] == candidate["end"]
            and existing["class_state"] == candidate["class_state"]
        ):
            index = existing_index if candidate["priority"] > existing["priority"] else -1
            new_size = size
            break
    if index >= 0:
        while index and hypotheses[stack_start + index - 1]["priority"] < candidate["priority"]:
            hypotheses[stack_start + index] = hypotheses[stack_start + index - 1]
            index -= 1
        hypotheses[stack_start + index] = candidate
    threshold = hypotheses[stack_start]["priority"] - config.beam_threshold
    if new_size == config.stack_size:
        threshold = max(threshold, hypotheses[stack_start + new_size - 1]["priority"])
    return new_size, threshold


@jit_compile
def _write_derivation(hypotheses: Array, index: int, offset: int, length: int, derivations: Array) -> None:
    """Follow the back-pointers from `hypotheses[index]`, filling the sentence's rows of `derivations` from the last."""
    row = offset + length
    while index:
        row -= 1
        hypothesis = hypotheses[index]
        derivations[row, 0] = hypothesis["option"]
        derivations[row, 1] = offset + hypothesis["start"]
        derivations[row, 2] = offset + hypothesis["end"]
        index = hypothesis["parent"]


@jit_compile
def decode_sentences(
    boundaries: Array,
    option_ranges: Array,
    options: Array,
    targets: Phrases,
    word_model: LanguageModel,
    class_model: LanguageModel,
    word_classes: Array,
    config: SearchConfig,
    derivations: Array,
) -> None:
    """Translate the sentences between consecutive `boundaries`, which are the positions of END tokens.

    `option_ranges[position, length - 1]` is the (start, stop) range of a source span's `options` and `targets`.
    `derivations` has one row per source position. Each sentence's phrases are written to its rows in target order,
    as (option index, source start, source end).
    """
    word_arcs, word_states = word_model
    class_arcs, class_states = class_model
    max_phrase_length = option_ranges.shape[1]
    stack_count = MAX_SENTENCE_LENGTH + 1
    # The stacks are contiguous, and are followed by one entry for the hypothesis under construction.
    hypotheses = np.empty(stack_count * config.stack_size + 1, _HYPOTHESIS)
    candidate = hypotheses[len(hypotheses) - 1]
    stack_sizes = np.empty(stack_count, np.int64)
    thresholds = np.empty(stack_count, np.float64)
    future_scores = np.empty((stack_count, stack_count), np.float32)

    for sentence in range(len(boundaries) - 1):
        offset = boundaries[sentence] + 1
        length = boundaries[sentence + 1] - offset
        _fill_future_scores(future_scores, option_ranges[offset : offset + length], options)
        for stack in range(length + 1):
            stack_sizes[stack] = 0
            thresholds[stack] = -np.inf
        stack_sizes[0] = 1
        root = hypotheses[0]
        root["score"] = root["priority"] = 0
        root["future_score"] = future_scores[0, length]
        root["coverage"] = root["end"] = 0
        root["option"] = -1
        root["word_state"] = root["class_state"] = SENTENCE_START_STATE

        for covered_count in range(length):
            stack_start = covered_count * config.stack_size
            for parent_index in range(stack_start, stack_start + stack_sizes[covered_count]):
                parent = hypotheses[parent_index]
                if parent["priority"] < thresholds[covered_count]:
                    break
                coverage = parent["coverage"]
                first_gap = 0
                while (coverage >> first_gap) & 1:
                    first_gap += 1

                # [gap_start, gap_end) is the run of uncovered words that contains `start`.
                gap_start = first_gap
                for start in range(first_gap, min(length, first_gap + max(config.distortion_limit, 1))):
                    if (coverage >> start) & 1:
                        gap_start = start + 1
                        continue
                    jump = start - parent["end"]
                    if start > first_gap and jump > config.distortion_limit:
                        break
                    gap_end = start + 1 if coverage >> start else length
                    while gap_end < length and not (coverage >> gap_end) & 1:
                        gap_end += 1
                    if jump == 0:
                        orientation = MONOTONE
                    elif jump < 0:
                        orientation = BACKWARD
                    else:
                        orientation = FORWARD
                    base_score = parent["score"] - config.distortion_weight * abs(jump)
                    if covered_count:
                        base_score += options[parent["option"]]["next_orientation"][orientation]
                    # The first gap must stay within the distortion limit, or the hypothesis could never complete.
                    max_end = gap_end if start == first_gap else min(gap_end, first_gap + config.distortion_limit)

                    for end in range(start + 1, min(max_end, start + max_phrase_length) + 1):
                        stack = covered_count + end - start
                        future_score = (
                            parent["future_score"]
                            - future_scores[gap_start, gap_end]
                            + future_scores[gap_start, start]
                            + future_scores[end, gap_end]
                        )
                        return_cost = config.distortion_weight * (end - first_gap) if start > first_gap else 0.0
                        heuristic = future_score - return_cost
                        option_range = option_ranges[offset + start, end - start - 1]

                        for option_index in range(option_range[0], option_range[1]):
                            option = options[option_index]
                            if base_score + option["optimistic_score"] + heuristic <= thresholds[stack]:
                                break
                            score = base_score + option["score"] + option["previous_orientation"][orientation]
                            word_state, class_state = parent["word_state"], parent["class_state"]
                            # Language model scores are negative, so scoring stops at the threshold.
                            for word_index in range(targets.shape[1]):
                                word = targets[option_index, word_index]
                                if word == END or score + heuristic <= thresholds[stack]:
                                    break
                                word_score, word_state = score_word(word_arcs, word_states, word_state, word)
                                score += config.word_model_weight * word_score
                                if score + heuristic > thresholds[stack]:
                                    class_score, class_state = score_word(
                                        class_arcs, class_states, class_state, word_classes[word]
                                    )
                                    score += config.class_model_weight * class_score
                            if stack == length:
                                # END is its own class. Reading it from the array avoids a second specialization.
                                end_id = word_classes[END]
                                word_score, _ = score_word(word_arcs, word_states, word_state, end_id)
                                class_score, _ = score_word(class_arcs, class_states, class_state, end_id)
                                score += config.word_model_weight * word_score
                                score += config.class_model_weight * class_score
                                score += option["next_orientation"][MONOTONE if end == length else FORWARD]
                                score -= config.distortion_weight * (length - end)
                            if score + heuristic > thresholds[stack]:
                                candidate["score"] = score
                                candidate["future_score"] = future_score
                                candidate["priority"] = score + heuristic
                                candidate["coverage"] = coverage | ((1 << end) - (1 << start))
                                candidate["start"], candidate["end"] = start, end
                                candidate["word_state"], candidate["class_state"] = word_state, class_state
                                candidate["option"] = option_index
                                candidate["parent"] = parent_index
                                stack_sizes[stack], thresholds[stack] = _push_hypothesis(
                                    hypotheses, stack * config.stack_size, stack_sizes[stack], config
                                )
        _write_derivation(hypotheses, length * config.stack_size, offset, length, derivations)
