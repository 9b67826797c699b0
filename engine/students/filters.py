"""Filters that exclude nodes and sentence pairs of the corpus D from a student's training data."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from engine.config.fields import Fraction, PositiveInt, Section
from engine.plan.tree import Node

# Added to both character counts, so that a one-word difference in a short line does not exceed `max_length_ratio`.
_LENGTH_SMOOTHING = 10


class PairFilters(Section):
    """Which pairs of D a student reads. An authentic target is a line of a root; a synthetic one is an agent's."""

    teachers: Annotated[list[str], Field(min_length=1)] | None = None
    """Read only these agents' targets, and their translations of real targets. `small` names its phrase-based ones."""
    synthetic_share: Fraction = 0.0
    """The fraction of the pairs with a synthetic target that each epoch reads. The paper reads all."""
    synthetic_until: Fraction = 1.0
    """After this fraction of the steps, read only pairs with a real target."""
    max_level: PositiveInt | None = None
    """Read no node deeper than this level."""
    skip_loops: bool = True
    """Skip synthetic targets that repeat a word or a word sequence, where their source does not."""
    skip_copies: bool = True
    """Skip synthetic targets that equal their source."""
    skip_duplicates: bool = False
    """Skip a pair that another node has already given for the same root line."""
    max_length_ratio: Annotated[float, Field(ge=0)] = 1.4
    """Skip synthetic targets this many times longer or shorter than the median ratio predicts. 0 keeps all."""


def has_authentic_target(node: Node, target: str) -> bool:
    return node.level == 1 and node.root == target


def is_training_node(node: Node, target: str, filters: PairFilters) -> bool:
    """Return whether the student for language `target` trains on the pairs of `node` and its parent."""
    if not filters.synthetic_share and not has_authentic_target(node, target):
        return False
    if filters.max_level and node.level > filters.max_level:
        return False
    # The teacher wrote the pair's target or, if the target is authentic, its source.
    teacher_node = node if node.language == target or node.level == 1 else node.parent
    return not filters.teachers or teacher_node.agents[-1] in filters.teachers


def _count_repetitions(line: str) -> int:
    """Count repeated trigrams and adjacent duplicates: of words or, if `line` has no space, of characters."""
    words = line.split() if " " in line else list(line)
    trigrams = list(zip(words, words[1:], words[2:], strict=False))
    repeated_trigram_count = len(trigrams) - len(set(trigrams))
    return repeated_trigram_count + sum(map(str.__eq__, words, words[1:]))


def compute_median_length_ratio(sources: Sequence[str], targets: Sequence[str]) -> float:
    """Return the median ratio of target length to source length, in characters."""
    ratios = sorted(
        len(target) / len(source) for source, target in zip(sources, targets, strict=True) if source and target
    )
    return ratios[len(ratios) // 2] if ratios else 1.0


def find_skip_reason(
    source: str, target: str, is_target_authentic: bool, filters: PairFilters, median_length_ratio: float = 1.0
) -> str | None:
    """Return the name of the first filter that rejects the pair, or None.

    `is_target_authentic` means that `target` is a line of a monolingual corpus. `median_length_ratio` is that of the
    pair's shard.
    """
    if not source or not target:
        return "empty"
    if is_target_authentic:
        return None
    if filters.skip_copies and source == target:
        return "copy"
    if filters.skip_loops:
        repetition_count = _count_repetitions(target)
        if repetition_count and repetition_count > _count_repetitions(source):
            return "loop"
    relative_length = (len(target) + _LENGTH_SMOOTHING) / (median_length_ratio * len(source) + _LENGTH_SMOOTHING)
    if filters.max_length_ratio and max(relative_length, 1 / relative_length) > filters.max_length_ratio:
        return "length ratio"
    return None
