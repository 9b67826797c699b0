"""The artifact of the lexicon task: one induced lexicon for each direction."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from engine.files import write_atomic
from engine.store.artifacts import Artifact

if TYPE_CHECKING:
    from engine.statistical.lexicon.induction import Lexicon

_FILE_NAME = "lexicons.json"
_CONVERGED_CONFIDENCE = 0.35
_DOUBTFUL_CONFIDENCE = 0.22


def save_lexicons(artifact: Artifact, lexicons: Sequence["Lexicon"]) -> None:
    # The keys are not sorted, because their order is the words' frequency order.
    write_atomic(artifact.path / _FILE_NAME, json.dumps(lexicons).encode())


def load_lexicons(artifact: Artifact) -> list["Lexicon"]:
    artifact.verify_files()
    lexicons: list[Lexicon] = json.loads((artifact.path / _FILE_NAME).read_bytes())
    return lexicons


def describe_convergence(confidence: float) -> str:
    if confidence >= _CONVERGED_CONFIDENCE:
        return "The lexicon converged: most common words have a clear match."
    advice = "More text, corpora on the same subjects or a seed dictionary (data.dictionary) would help."
    if confidence >= _DOUBTFUL_CONFIDENCE:
        return f"The lexicon is doubtful: read its entries before a long run. {advice}"
    return f"The lexicon did not converge, so agents that start from it are unlikely to learn. {advice}"
