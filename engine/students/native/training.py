"""Training the `native` student."""

import logging
from dataclasses import replace
from functools import cache, lru_cache
from typing import cast

from engine.agents.transformer_training import Phase, train_transformer
from engine.agents.vocabulary import InitialModel, load_initial_model
from engine.analysis.evaluation_results import CheckResult
from engine.analysis.model_selection import select_best_model
from engine.formats.model import Model
from engine.formats.per_direction import get_model_for_target
from engine.job import Job
from engine.neural.model.transformer import Transformer
from engine.neural.training.sampling import ExampleBuilder, SamplingWindow
from engine.plan.task_results import TrainingResult
from engine.plan.task_settings import StudentTaskSettings
from engine.roles import Input
from engine.store.artifacts import Artifact
from engine.store.corpus import Corpus
from engine.students.native.pair_sampler import PairSampler, Retranslate
from engine.students.native.spec import NativeStudent

_RETRANSLATION_BEAM_SIZE = 5
_VOCABULARY_SAMPLE_LINES = 2000


def train_student(job: Job[StudentTaskSettings]) -> TrainingResult:
    settings = NativeStudent.from_payload(job.settings["student"])
    target = job.settings["target"]
    corpus = job.open_corpus()
    initial_artifact, started_from = _select_initial_model(job, settings)
    logging.info("starting from %s", started_from)
    initial_model = load_initial_model(job, settings, initial_artifact)
    if settings.synthetic_share:
        initial_model = _extend_target_vocabulary(initial_model, corpus)
    retranslate = _create_retranslator(job)

    def initialize_weights(model: Transformer) -> None:
        if initial_model.directory:
            initial_model.directory.load_weights(model)

    @lru_cache(maxsize=1)  # Each sampler holds a pool of pairs in memory.
    def get_sampler(synthetic_fraction: float) -> PairSampler:
        filters = settings.model_copy(update={"synthetic_share": synthetic_fraction})
        max_length = initial_model.spec.max_length
        return PairSampler(
            corpus, target, initial_model.subwords, max_length, filters, job.settings["seed"], retranslate
        )

    def sample_window(window: SamplingWindow) -> ExampleBuilder:
        reads_synthetic_targets = window.first_step < settings.synthetic_until * settings.steps
        return get_sampler(settings.synthetic_share if reads_synthetic_targets else 0.0)(window)

    directions = [direction for direction in job.list_directions() if direction[1] == target]
    phase = Phase(settings, sample_window, initialize_weights, directions)
    return train_transformer(job, initial_model, [phase]) | {"started_from": started_from}


def _select_initial_model(job: Job[StudentTaskSettings], settings: NativeStudent) -> tuple[Artifact | None, str]:
    """Return the model to start from, if any, and its description for the report."""
    target = job.settings["target"]
    if first_round := Input.FIRST_ROUND_STUDENT.select_members(job.inputs):
        return first_round[target], "its draft"
    if checks := Input.CHECK.select_members(job.inputs):
        results = {name: cast(CheckResult, check.read_result()) for name, check in checks.items()}
        best_agent = select_best_model(results).best_model
        assert best_agent is not None, "a degenerate agent fails its check"
        return get_model_for_target(job.inputs[Input.AGENT.get_role(best_agent)], target), f"agent {best_agent}"
    return job.inputs.get(Input.INITIAL_MODEL), settings.init


def _create_retranslator(job: Job[StudentTaskSettings]) -> Retranslate | None:
    """Return a function that translates with the first round's students, or None in the first round."""
    first_round = Input.FIRST_ROUND_STUDENT.select_members(job.inputs)
    if not first_round:
        return None
    # The models load on first use, after this process has selected its GPU.
    get_student = cache(lambda target: Model(first_round[target], job.runtime))
    return lambda lines, source, target: get_student(target).translate(lines, source, target, _RETRANSLATION_BEAM_SIZE)


def _extend_target_vocabulary(initial_model: InitialModel, corpus: Corpus) -> InitialModel:
    """Add the tokens that agents write but that the language's authentic text lacks, such as copied names."""
    spec = initial_model.spec
    token_ids = [set(language_ids) for language_ids in spec.target_pieces]
    for node in corpus.nodes:
        for line in corpus.load_shard(node, 0).lines[:_VOCABULARY_SAMPLE_LINES]:
            token_ids[spec.languages.index(node.language)].update(initial_model.subwords.encode(line))
    return initial_model._replace(spec=replace(spec, target_pieces=[sorted(ids) for ids in token_ids]))
