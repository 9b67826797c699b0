"""The metrics, and the names under which their values are stored. `scores` computes them."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, TypedDict


class MainScore(TypedDict):
    """The common part of all results that have a value of `MAIN_METRIC`."""

    bleu: float


class Scores(MainScore):
    chrf: float
    signature: str
    chrf_signature: str


class ReportScores(Scores):
    chrf_plus: float
    chrf_plus_signature: str
    tokenised_bleu: float | None
    """BLEU on Moses tokens, as the paper reports it. None for languages that Moses does not tokenize."""


@dataclass(frozen=True)
class Metric:
    key: Literal["bleu", "chrf", "chrf_plus", "tokenised_bleu"]
    title: str
    signature_key: Literal["signature", "chrf_signature", "chrf_plus_signature"]


BLEU = Metric("bleu", "BLEU", "signature")
CHRF = Metric("chrf", "chrF", "chrf_signature")
CHRF_PLUS = Metric("chrf_plus", "chrF++", "chrf_plus_signature")
TOKENISED_BLEU = Metric("tokenised_bleu", "tokenised BLEU", "signature")

MAIN_METRIC = BLEU
"""The metric that selects models, and that curves and comparisons show."""
REPORT_METRICS = (BLEU, CHRF, CHRF_PLUS)


def get_main_score(scores: MainScore) -> float:
    return scores["bleu"]


class CurveType(StrEnum):
    """The first part of a training curve's stored name, "TYPE/SUBJECT"."""

    LOSS = "loss"
    """The subject is a training objective."""
    VALID = MAIN_METRIC.key
    """The main metric on the valid set. The subject is a direction."""
    ROUND_TRIP = "round-trip"
    """The main metric on round trips, for a run without a valid set. The subject is a direction."""

    def format_name(self, subject: str) -> str:
        return f"{self}/{subject}"
