"""The student's gain over the best agent, and its statistical significance."""

from typing import Any

from engine.analysis.evaluation_results import Gain, SignificanceResult
from engine.analysis.model_selection import select_best_model
from engine.analysis.scores import run_paired_bootstrap
from engine.config.methods import STUDENT
from engine.job import Job
from engine.plan.task_settings import SignificanceSettings
from engine.roles import Input, TextSet, list_held_out_sets
from engine.stages.evaluation import get_hypothesis_file_name


def compare_with_best_agent(job: Job[SignificanceSettings]) -> SignificanceResult:
    agent_scores = _read_results(job, Input.SCORE)
    del agent_scores[STUDENT]
    selection = select_best_model(_read_results(job, Input.CHECK), agent_scores)
    gains = [] if selection.best_model is None else _compute_gains(job, selection.best_model)
    return SignificanceResult(
        best_agent=selection.best_model, measure=selection.measure, ranking=selection.ranking, gains=gains
    )


def _read_results(job: Job[SignificanceSettings], group: Input) -> dict[str, Any]:
    return {name: artifact.read_result() for name, artifact in group.select_members(job.inputs).items()}


def _compute_gains(job: Job[SignificanceSettings], agent_name: str) -> list[Gain]:
    gains = []
    for text_set in list_held_out_sets(job.inputs):
        for source, target in job.list_directions():
            direction = f"{source}-{target}"
            gain, p_value = run_paired_bootstrap(
                baseline=_read_hypotheses(job, agent_name, text_set, direction),
                system=_read_hypotheses(job, STUDENT, text_set, direction),
                references=list(job.open_text(text_set, target)),
                tokenize=job.settings["tokenize"][target],
            )
            gains.append(Gain(set=text_set, direction=direction, gain=gain, p_value=p_value))
    return gains


def _read_hypotheses(job: Job[SignificanceSettings], model_name: str, text_set: TextSet, direction: str) -> list[str]:
    artifact = job.inputs[Input.SCORE.get_role(model_name)]
    file_name = get_hypothesis_file_name(text_set, direction)
    artifact.verify_files(only=file_name)
    return (artifact.path / file_name).read_bytes().decode().split("\n")[:-1]
