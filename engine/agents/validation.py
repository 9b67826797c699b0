"""Scoring a model during its training, for the curves and the sample translations."""

from collections.abc import Sequence

from engine.analysis.metrics import CurveType
from engine.analysis.scores import compute_bleu
from engine.config.experiment import Score
from engine.formats import Translator
from engine.job import Job
from engine.plan.task_settings import TaskSettings
from engine.roles import MONO
from engine.store.events import SamplesEvent
from engine.text.indexed import IndexedText
from engine.text.sampling import sample_evenly

_VALIDATION_LINES = 500
_SAMPLE_COUNT = 4


def report_validation(
    job: Job[TaskSettings], translator: Translator, directions: Sequence[tuple[str, str]], step: int
) -> None:
    """Report greedy BLEU on the valid set, or else on round trips. The training never depends on it."""
    score_settings = Score.model_validate(job.runtime.config["score"])
    valid_lines = {
        language: sample_evenly(IndexedText(job.workspace.get_artifact(key).path), _VALIDATION_LINES)
        for language, key in job.spec.valid_keys.items()
    }
    values = {}
    samples = {}
    for source, target in directions:
        direction = f"{source}-{target}"
        lines = valid_lines.get(source) or sample_evenly(job.open_text(MONO, source), _VALIDATION_LINES)
        references = valid_lines.get(target)
        hypotheses = translator.translate(lines, source, target, beam=1)
        if references:
            bleu = compute_bleu(hypotheses, references, score_settings.get_tokenizer(target))
            values[CurveType.VALID.format_name(direction)] = bleu
        elif (target, source) in directions:
            round_trips = translator.translate(hypotheses, target, source, beam=1)
            bleu = compute_bleu(round_trips, lines, score_settings.get_tokenizer(source))
            values[CurveType.ROUND_TRIP.format_name(direction)] = bleu
        samples[direction] = [
            {"source": line, "output": hypotheses[index], "reference": references[index] if references else None}
            for index, line in enumerate(lines[:_SAMPLE_COUNT])
        ]
    job.report_metrics(step, values)
    job.emit_event(SamplesEvent(samples))
