"""Computation of the metrics and of the paired bootstrap, with sacreBLEU."""

from collections.abc import Sequence

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from engine.analysis.metrics import ReportScores, Scores


def compute_bleu(hypotheses: Sequence[str], references: Sequence[str], tokenize: str) -> float:
    return float(BLEU(tokenize=tokenize, force=True).corpus_score(hypotheses, [references]).score)


def compute_scores(hypotheses: Sequence[str], reference_sets: Sequence[Sequence[str]], tokenize: str) -> Scores:
    bleu = BLEU(tokenize=tokenize, force=True)
    chrf = CHRF()
    return Scores(
        bleu=bleu.corpus_score(hypotheses, reference_sets).score,
        chrf=chrf.corpus_score(hypotheses, reference_sets).score,
        signature=str(bleu.get_signature()),
        chrf_signature=str(chrf.get_signature()),
    )


def compute_report_scores(
    hypotheses: Sequence[str], references: Sequence[str], tokenize: str, language: str
) -> ReportScores:
    chrf_plus = CHRF(word_order=2)
    return ReportScores(
        **compute_scores(hypotheses, [references], tokenize),
        chrf_plus=chrf_plus.corpus_score(hypotheses, [references]).score,
        chrf_plus_signature=str(chrf_plus.get_signature()),
        tokenised_bleu=_compute_tokenised_bleu(hypotheses, references, tokenize, language),
    )


def _compute_tokenised_bleu(
    hypotheses: Sequence[str], references: Sequence[str], tokenize: str, language: str
) -> float | None:
    if tokenize in ("13a", "intl"):
        from sacremoses import MosesTokenizer

        moses = MosesTokenizer(language)
        hypotheses = [moses.tokenize(line, return_str=True) for line in hypotheses]
        references = [moses.tokenize(line, return_str=True) for line in references]
    elif tokenize != "none":
        return None
    return compute_bleu(hypotheses, references, "none")


def run_paired_bootstrap(
    baseline: Sequence[str], system: Sequence[str], references: Sequence[str], tokenize: str
) -> tuple[float, float]:
    """Return the BLEU gain of `system` over `baseline`, and its two-sided p-value."""
    from sacrebleu.significance import PairedTest, Result

    metrics = {"BLEU": BLEU(tokenize=tokenize, force=True, references=[references])}
    _, results = PairedTest([("baseline", baseline), ("system", system)], metrics, None, test_type="bs")()
    baseline_result, system_result = results["BLEU"]
    assert isinstance(baseline_result, Result) and isinstance(system_result, Result)
    assert system_result.p_value is not None
    gain = float(system_result.score - baseline_result.score)
    # sacreBLEU counts only strictly larger differences, so it would report a tie as significant.
    p_value = float(system_result.p_value) if gain else 1.0
    return gain, p_value
