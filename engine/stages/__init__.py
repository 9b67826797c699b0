"""The implementation of each kind of task."""

from typing import NamedTuple

from engine.plan.labels import TaskKind


class Stage(NamedTuple):
    implementation: str
    """The "module:function" that takes the `Job` and returns its result. A worker imports only its own."""
    runs_model: bool = False
    """Whether it trains or runs a translation model, and so may use several threads or a GPU."""


STAGES: dict[str, Stage] = {
    TaskKind.SUBWORDS: Stage("engine.stages.subwords:train_subwords"),
    TaskKind.LEXICON: Stage("engine.stages.lexicon:induce_run_lexicons"),
    TaskKind.EMBEDDINGS: Stage("engine.stages.embeddings:train_initial_embeddings"),
    TaskKind.PRETRAINED: Stage("engine.stages.pretrained:import_pretrained"),
    TaskKind.AGENT: Stage("engine.stages.training:train_model", runs_model=True),
    TaskKind.ENSEMBLE: Stage("engine.stages.ensemble:build_ensemble"),
    TaskKind.CHECK: Stage("engine.stages.evaluation:check_agent", runs_model=True),
    TaskKind.TRANSLATE: Stage("engine.stages.cross_translation:translate_node", runs_model=True),
    TaskKind.ANALYSE: Stage("engine.stages.corpus_statistics:analyse_corpus"),
    TaskKind.STUDENT: Stage("engine.stages.training:train_model", runs_model=True),
    TaskKind.SCORE: Stage("engine.stages.evaluation:score_model", runs_model=True),
    TaskKind.SIGNIFICANCE: Stage("engine.stages.significance:compare_with_best_agent"),
}
