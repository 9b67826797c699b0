"""The tasks that check and score finished models."""

import logging
from functools import cache
from statistics import mean

from engine.analysis.degeneration import detect_degeneration
from engine.analysis.evaluation_results import CheckResult, DirectionScores, ScoreResult
from engine.analysis.scores import compute_bleu, compute_report_scores
from engine.errors import TaskError
from engine.files import write_atomic
from engine.formats.model import Model
from engine.job import Job
from engine.plan.task_settings import CheckSettings, ScoreSettings
from engine.roles import MONO, VALID, Input, TextSet, list_held_out_sets
from engine.text.sampling import sample_evenly

_CHECK_SAMPLE_SIZE = 1500


def check_agent(job: Job[CheckSettings]) -> CheckResult:
    """Score an agent for model selection. With `must_pass`, a degenerate agent fails before cross-translation."""
    model = Model(job.inputs[Input.AGENT], job.runtime)
    tokenizers = job.settings["tokenize"]
    has_valid_set = VALID in list_held_out_sets(job.inputs)
    monolingual_lines = _sample_lines(job, MONO)
    lines = _sample_lines(job, VALID) if has_valid_set else monolingual_lines
    scores = []
    degenerations = []
    for source, target in job.list_directions():
        hypotheses = model.translate(lines[source], source, target, beam=1)
        degeneration = detect_degeneration(
            lines[source], hypotheses, monolingual_lines[source], monolingual_lines[target]
        )
        if degeneration:
            description = f"{degeneration} from {source} to {target}"
            if job.settings["must_pass"]:
                raise TaskError(
                    f"agent {job.settings['name']} {description}, so its translations are unusable. "
                    "Check that each file in data.mono is in the corresponding language of data.languages"
                )
            degenerations.append(description)
        if has_valid_set:
            scores.append(compute_bleu(hypotheses, lines[target], tokenizers[target]))
        else:
            round_trips = model.translate(hypotheses, target, source, beam=1)
            scores.append(compute_bleu(round_trips, lines[source], tokenizers[source]))
    return CheckResult(bleu=mean(scores), measure="valid" if has_valid_set else "round-trip", faults=degenerations)


def _sample_lines(job: Job[CheckSettings], text_set: TextSet) -> dict[str, list[str]]:
    return {
        language: sample_evenly(job.open_text(text_set, language), _CHECK_SAMPLE_SIZE) for language in job.languages
    }


def score_model(job: Job[ScoreSettings]) -> ScoreResult:
    """Translate every held-out set in both directions, store the hypotheses, and score them."""
    load_model = cache(lambda artifact: Model(artifact, job.runtime))  # One artifact may serve both directions.
    result: ScoreResult = {}
    for text_set in list_held_out_sets(job.inputs):
        result[text_set] = {}
        for source, target in job.list_directions():
            direction = f"{source}-{target}"
            model = load_model(job.inputs[Input.MODEL.get_role(target)])
            sources = list(job.open_text(text_set, source))
            references = list(job.open_text(text_set, target))
            hypotheses = list(model.translate_stream(sources, source, target, job.settings["beam"]))
            hypothesis_path = job.output.path / get_hypothesis_file_name(text_set, direction)
            write_atomic(hypothesis_path, "".join(f"{line}\n" for line in hypotheses).encode())
            scores = compute_report_scores(hypotheses, references, job.settings["tokenize"][target], target)
            logging.info("%s %s: BLEU %.2f, chrF %.2f", text_set, direction, scores["bleu"], scores["chrf"])
            degeneration = detect_degeneration(sources, hypotheses, sources, references)
            result[text_set][direction] = DirectionScores(**scores, fault=degeneration)
    return result


def get_hypothesis_file_name(text_set: TextSet, direction: str) -> str:
    return f"{text_set.replace(':', '-')}.{direction}.txt"
