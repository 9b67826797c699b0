"""The stored results of the tasks that prepare and train models, and that cross-translate."""

from typing import NotRequired, TypedDict


class VocabularyResult(TypedDict):
    pieces: int
    """The number of subword tokens."""


class PretrainedResult(VocabularyResult):
    layers: int
    parameters: int


class DictionaryStatistics(TypedDict):
    entries: int
    coverage: list[float]
    """The fraction of each language's running words that the dictionary covers."""


class LexiconResult(TypedDict):
    entries: list[int]
    confidence: float
    dictionary: NotRequired[DictionaryStatistics]


class TrainingResult(TypedDict, total=False):
    """What a kind's trainer returns, which may add keys. Its task adds "kind" and "format"."""

    started_from: str
    precision: str
    skipped: dict[str, int]
    """The number of skipped training examples, by reason."""


class NodeResult(TypedDict):
    lines: int
    empty: int
    copies: int
    repetitions: int
    fault: NotRequired[str | None]
    """For a node of level 1: a description of the degeneration, if any."""
    reconstruction_bleu: NotRequired[float]
    """For a node in the language of its root: BLEU against the root."""
