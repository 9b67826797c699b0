"""The settings of a whole experiment."""

import string
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Annotated, Literal, Self, cast

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from engine.config.compute import Compute, Slurm
from engine.config.data import Data
from engine.config.fields import BeamSize, Language, NonNegativeInt, PositiveInt, Section, Tokenizer
from engine.config.kinds import AGENT_KINDS, STUDENT_KINDS
from engine.config.methods import ENSEMBLE, MAX_NODES, Method, count_nodes
from engine.config.model_settings import AgentSettings, ModelSettings, StudentSettings
from engine.config.presets import DEFAULT_PRESET
from engine.config.resolved import ResolvedConfig

AGENT_NAMES = string.ascii_uppercase
_UNSPACED_TOKENIZERS = {
    **dict.fromkeys(("zh", "zho", "cmn", "yue"), "zh"),
    **dict.fromkeys(("ja", "jpn", "th", "tha", "km", "khm", "lo", "lao", "my", "mya", "bo", "bod"), "char"),
}


class Translation(Section):
    beam: BeamSize = 5
    """The beam size for cross-translation; 1 is greedy."""
    shard_lines: PositiveInt | None = None
    """Lines in a shard. By default an eighth of the root, within 500 to 20,000."""


class Lexicon(Section):
    romanise: bool = True
    """Compare spellings across scripts, as one more signal for the induced lexicon."""


class Score(Section):
    tokenize: Tokenizer | dict[Language, Tokenizer] | None = None
    """sacreBLEU's tokenizer, or one for each target language. Use "none" for tokenised text. By default 13a, but zh
    for Chinese and char for other languages written without spaces."""
    beam: BeamSize = 5
    """The beam size for scoring, and the default of `engine translate`."""
    ensemble: bool = True
    """Also score the ensemble of the neural agents, where they share a vocabulary."""

    def get_tokenizer(self, language: str) -> str:
        configured = self.tokenize.get(language) if isinstance(self.tokenize, dict) else self.tokenize
        primary_subtag = language.lower().replace("_", "-").partition("-")[0]
        return configured or _UNSPACED_TOKENIZERS.get(primary_subtag, "13a")


def _create_kind_validator(kinds: Mapping[str, type[ModelSettings]]) -> BeforeValidator:
    def validate_table(table: object) -> object:
        if not isinstance(table, dict):
            return table
        if table.get("kind") not in kinds:
            raise ValueError(f"the kind {table.get('kind')!r} is unknown; install the package that provides it")
        return kinds[table["kind"]].model_validate(table)

    return BeforeValidator(validate_table)


def _describe_transformer_kinds() -> str:
    return " or ".join(name for name, kind in AGENT_KINDS.list_builtins() if kind.traits.trains_transformer)


class Config(Section):
    preset: str = DEFAULT_PRESET
    """The defaults that the rest of the file overrides."""
    n: Annotated[int, Field(ge=1, le=len(AGENT_NAMES), strict=True)] = 2
    """The number of agents."""
    k: Annotated[int, Field(ge=1, le=len(AGENT_NAMES), strict=True)] = 2
    """The deepest level of the translation tree."""
    seed: NonNegativeInt = 1
    """Each agent's and student's seed derives from this."""
    method: Method = "macd"
    """Who translates each node: the other agents; the same agent again; or, once only, the agents' ensemble."""
    executor: Literal["local", "slurm"] = "local"
    """Run tasks on this machine, or as Slurm jobs."""
    data: Data
    agents: dict[str, Annotated[SerializeAsAny[AgentSettings], _create_kind_validator(AGENT_KINDS)]]
    student: Annotated[SerializeAsAny[StudentSettings], _create_kind_validator(STUDENT_KINDS)]
    lexicon: Lexicon = Lexicon()
    translation: Translation = Translation()
    score: Score = Score()
    compute: Compute = Compute()
    slurm: Slurm = Slurm()

    @model_validator(mode="after")
    def _check_tree_size(self) -> Self:
        if self.method == "macd" and self.k > self.n:
            raise ValueError(f"k ({self.k}) must be at most n ({self.n}): a chain uses each agent only once")
        node_count = count_nodes(self.n, self.k, self.method)
        if node_count > MAX_NODES:
            raise ValueError(f"n={self.n}, k={self.k} makes a tree of {node_count:,} nodes; the limit is {MAX_NODES:,}")
        return self

    @model_validator(mode="after")
    def _check_agents_suit_method_and_student(self) -> Self:
        is_distillation = self.method == "ensemble-distillation"
        if is_distillation and self.list_ensemble_members() != list(self.agents):
            raise ValueError(
                f"ensemble-distillation needs two or more agents, all {_describe_transformer_kinds()} "
                "and of one vocabulary"
            )
        if self.student.get_prerequisites().needs_best_agent and not self.list_initial_agents():
            raise ValueError(
                f'student.init = "best-agent" needs an {_describe_transformer_kinds()} agent; use "scratch"'
            )
        translators = [ENSEMBLE] if is_distillation else list(self.agents)
        for name in self.student.list_teachers():
            if name not in translators:
                raise ValueError(f"student.teachers names {name}; choose from {', '.join(translators)}")
        return self

    @model_validator(mode="after")
    def _check_tokenizer_languages(self) -> Self:
        if isinstance(self.score.tokenize, dict):
            for language in self.score.tokenize.keys() - set(self.data.languages):
                raise ValueError(f"score.tokenize names {language}, which is not in data.languages")
        return self

    def to_resolved(self) -> ResolvedConfig:
        return cast(ResolvedConfig, self.model_dump(mode="json"))

    def list_initial_agents(self) -> list[str]:
        """Return the agents that a student can start from."""
        return [name for name, agent in self.agents.items() if agent.traits.can_initialize_student]

    def list_ensemble_members(self) -> list[str]:
        """Return the largest group of two or more agents that can be ensembled, or an empty list."""
        groups: dict[Hashable, list[str]] = defaultdict(list)
        for name, agent in self.agents.items():
            if (group := agent.get_ensemble_group()) is not None:
                groups[group].append(name)
        largest_group = max(groups.values(), key=len, default=[])
        return largest_group if len(largest_group) > 1 else []
