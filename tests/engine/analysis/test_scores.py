"""The metrics and the paired bootstrap."""

from engine.analysis.scores import compute_report_scores, run_paired_bootstrap


def test_the_bootstrap_distinguishes_a_significant_gain():
    references = [f"the sentence with the number {number} ends here" for number in range(50)]
    baseline = [line.replace("ends", "stops") for line in references]
    gain, p_value = run_paired_bootstrap(baseline, references, references, "13a")
    assert gain > 10
    assert p_value < 0.01
    assert run_paired_bootstrap(baseline, baseline, references, "13a") == (0, 1)
    assert run_paired_bootstrap(baseline, references[:1] + baseline[1:], references, "13a")[1] > 0.05


def test_empty_hypotheses_score_zero():
    scores = compute_report_scores(["", ""], ["l'eau est là", "il pleut"], "13a", "fr")
    assert scores["bleu"] == scores["chrf"] == scores["chrf_plus"] == scores["tokenised_bleu"] == 0
