"""The phrase table of one translation direction."""

from typing import NamedTuple

from engine.statistical.arrays import Array
from engine.statistical.vocabulary import Phrases

# Lexicalized reordering: the direction of the source-position jump between two consecutive target phrases.
MONOTONE, BACKWARD, FORWARD = range(3)
ORIENTATION_COUNT = 3


class PhraseTable(NamedTuple):
    """One row per phrase pair. The fields are stored in this order."""

    source_keys: Array
    """The hash of each source phrase."""
    targets: Phrases
    features: Array
    """(pair, feature). The columns correspond to the leading fields of the decoder's `FeatureWeights`."""
    orientations: Array
    """Log probabilities by (pair, previous or next phrase, orientation)."""
    word_bonus: Array
    """A scalar that is added to the score for each target word."""
    distortion_limit: Array
    """A scalar."""

    def select_rows(self, rows: Array) -> "PhraseTable":
        return self._replace(
            source_keys=self.source_keys[rows],
            targets=self.targets[rows],
            features=self.features[rows],
            orientations=self.orientations[rows],
        )
