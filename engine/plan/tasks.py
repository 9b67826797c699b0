"""Planning all the tasks of a run, in dependency order."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from engine.config.experiment import Config
from engine.config.methods import ENSEMBLE, STUDENT
from engine.plan.corpus_metadata import TextMetadata
from engine.plan.labels import TaskKind, TaskLabel
from engine.plan.model_tasks import ModelPlanner
from engine.plan.task import TaskSpec
from engine.plan.task_settings import (
    CheckSettings,
    CorpusSettings,
    ExternalInputs,
    ScoreSettings,
    SignificanceSettings,
    TranslateSettings,
)
from engine.plan.tree import Node, build_translation_tree
from engine.roles import Input, TextCategory
from engine.text.shards import count_shards

STOPPING_POINTS = ("agents", "corpus")
"""The values of `--until`."""
_DEFAULT_SHARD_COUNT = 8
_MIN_SHARD_LINES = 500
_MAX_SHARD_LINES = 20_000


def list_nodes(config: Config) -> list[Node]:
    return build_translation_tree(config.data.languages, list(config.agents), config.k, config.method)


def plan_tasks(
    config: Config,
    texts: Mapping[str, TextMetadata],
    external_inputs: Mapping[str, ExternalInputs],
    until: str | None = None,
) -> list[TaskSpec]:
    """`texts` are by role, and `external_inputs` by model name."""
    planner = _RunPlanner(config, texts, external_inputs)
    languages = planner.languages
    agent_keys = {name: planner.add_agent(name) for name in config.agents}
    check_keys = planner.add_checks(agent_keys)
    is_scored = bool(planner.held_out_keys)
    score_keys = {}
    if is_scored:
        score_keys = {name: planner.add_score(name, dict.fromkeys(languages, key)) for name, key in agent_keys.items()}

    is_ensemble_scored = is_scored and config.score.ensemble and bool(config.list_ensemble_members())
    translator_keys = dict(agent_keys)
    if is_ensemble_scored or config.method == "ensemble-distillation":
        translator_keys[ENSEMBLE] = planner.add_ensemble(agent_keys)

    if until != "agents":
        node_keys = planner.add_nodes(translator_keys, after=list(check_keys.values()))
        corpus_keys = planner.mono_keys | Input.NODE.assign_roles(node_keys)
        if until != "corpus":
            student_keys = planner.add_students(planner.corpus_settings, corpus_keys, agent_keys, check_keys)
            if is_scored:
                score_keys[STUDENT] = planner.add_score(STUDENT, student_keys)
                planner.add_significance(score_keys, check_keys)
        planner.add_task(TaskLabel.create(TaskKind.ANALYSE), planner.corpus_settings, corpus_keys)

    # No task waits for this one, so it comes last and fills idle cores.
    if is_ensemble_scored:
        planner.add_score(ENSEMBLE, dict.fromkeys(languages, translator_keys[ENSEMBLE]))
    return list(planner.tasks.values())


class _RunPlanner(ModelPlanner):
    @cached_property
    def held_out_keys(self) -> dict[str, str]:
        return self.get_text_keys(TextCategory.VALID, TextCategory.TEST)

    @cached_property
    def tokenizers(self) -> dict[str, str]:
        return {language: self.config.score.get_tokenizer(language) for language in self.languages}

    @cached_property
    def corpus_settings(self) -> CorpusSettings:
        shard_lines = {language: self._select_shard_lines(language) for language in self.languages}
        return CorpusSettings(languages=self.languages, shard_lines=shard_lines)

    def _select_shard_lines(self, language: str) -> int:
        even_split = count_shards(self.count_lines(language), _DEFAULT_SHARD_COUNT)
        return self.config.translation.shard_lines or min(_MAX_SHARD_LINES, max(_MIN_SHARD_LINES, even_split))

    def add_checks(self, agent_keys: Mapping[str, str]) -> dict[str, str]:
        """An agent that need not pass is checked only when no valid set can rank the agents for the test scores."""
        needs_ranking = bool(self.held_out_keys) and not self.get_text_keys(TextCategory.VALID)
        text_keys = self.get_text_keys(TextCategory.MONO, TextCategory.VALID)
        check_keys = {}
        for name, agent in self.config.agents.items():
            must_pass = agent.traits.must_pass_check
            if must_pass or needs_ranking:
                label = TaskLabel.create(TaskKind.CHECK, name)
                settings = CheckSettings(
                    languages=self.languages, name=name, must_pass=must_pass, tokenize=self.tokenizers
                )
                check_keys[name] = self.add_task(label, settings, text_keys | {Input.AGENT: agent_keys[name]})
        return check_keys

    def add_score(self, name: str, model_keys: Mapping[str, str]) -> str:
        """`model_keys` are by target language."""
        settings = ScoreSettings(
            languages=self.languages, name=name, tokenize=self.tokenizers, beam=self.config.score.beam
        )
        input_keys = self.held_out_keys | Input.MODEL.assign_roles(model_keys)
        return self.add_task(TaskLabel.create(TaskKind.SCORE, name), settings, input_keys)

    def add_significance(self, score_keys: Mapping[str, str], check_keys: Mapping[str, str]) -> str:
        settings = SignificanceSettings(languages=self.languages, tokenize=self.tokenizers)
        input_keys = self.held_out_keys | Input.SCORE.assign_roles(score_keys) | Input.CHECK.assign_roles(check_keys)
        return self.add_task(TaskLabel.create(TaskKind.SIGNIFICANCE), settings, input_keys)

    def add_nodes(self, translator_keys: Mapping[str, str], after: Sequence[str]) -> dict[str, str]:
        """Add the cross-translation of every node, and return the keys by node id."""
        node_keys: dict[str, str] = {}
        for node in list_nodes(self.config):
            translator = node.agents[-1]
            shard_lines = self.corpus_settings["shard_lines"][node.root]
            settings = TranslateSettings(languages=self.languages, node=node.id, shard_lines={node.root: shard_lines})
            if translator == ENSEMBLE or not self.config.agents[translator].traits.is_external_program:
                settings["beam"] = self.config.translation.beam
            input_keys = self.mono_keys | {Input.AGENT: translator_keys[translator]}
            if node.level > 1:
                input_keys[Input.NODE.get_role(node.parent.id)] = node_keys[node.parent.id]
            label = TaskLabel.create(TaskKind.TRANSLATE, node.id)
            shard_count = count_shards(self.count_lines(node.root), shard_lines)
            node_keys[node.id] = self.add_task(label, settings, input_keys, after=after, total=shard_count)
        return node_keys
