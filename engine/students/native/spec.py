"""The settings of the `native` student."""

import math
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field

from engine.config.fields import Fraction, PositiveInt
from engine.config.kinds import AGENT_KINDS
from engine.config.model_settings import Prerequisites, StudentSettings
from engine.config.resolved import TomlTable
from engine.config.transformer import (
    BEST_AGENT,
    PRETRAINED_DEFAULTS,
    SCRATCH,
    SHAPE_SETTINGS,
    TransformerSettings,
    is_pretrained_model,
)
from engine.students.filters import PairFilters
from engine.students.presets import STUDENT_PRESETS

_WARM_START_PRESETS: dict[str, TomlTable] = {
    "demo": {"steps": 200, "learning_rate": 1.5e-3},
    "small": {"steps": 5000, "warmup_steps": 100},
    "gpu": {"steps": 6000, "learning_rate": 5e-4, "warmup_steps": 300},
}
"""Overrides for an initial model that already translates. Under these presets the student starts from an agent."""
_SYNTHETIC_TARGET_FILTERS = {"synthetic_until", "max_level", "skip_loops", "skip_copies", "max_length_ratio"}


def _select_default_teachers(preset_name: str, agents: Mapping[str, TomlTable]) -> list[str]:
    """Return the preset's teachers if all the other agents are Transformers from scratch, which are weaker."""
    teachers = [name for name, agent in agents.items() if preset_name in AGENT_KINDS[agent["kind"]].teacher_presets]
    others = [agent for name, agent in agents.items() if name not in teachers]
    return teachers if others and all(map(_is_transformer_from_scratch, others)) else []


def _is_transformer_from_scratch(agent: TomlTable) -> bool:
    return AGENT_KINDS[agent["kind"]].traits.trains_transformer and agent.get("init", SCRATCH) == SCRATCH


class NativeStudent(PairFilters, TransformerSettings, StudentSettings):
    kind: Literal["native"] = "native"
    """The built-in Transformer, one for each direction."""
    init: Annotated[str, Field(min_length=1)] = BEST_AGENT
    """The initial weights: "best-agent", "scratch", a Hugging Face model or directory, or "run:NAME/student"."""
    noise: bool = True
    """Lightly shuffle and mask the words of each source."""
    passes: Annotated[float, Field(ge=0, le=10_000)] = 0.0
    """Exceed `steps`, if needed to sample this many pairs for each real target. Setting `steps` makes it 0."""
    max_steps: PositiveInt = 12_000
    """The most steps that `passes` may require."""
    second_round: Fraction = 0.0
    """Then continue for this fraction of the steps, with half the pairs retranslated by the first round's students."""

    trainer: ClassVar[str] = "engine.students.native.training:train_student"
    presets: ClassVar[Mapping[str, TomlTable]] = STUDENT_PRESETS

    @classmethod
    def get_defaults(cls, preset_name: str, overrides: TomlTable, agents: Mapping[str, TomlTable]) -> TomlTable:
        defaults = super().get_defaults(preset_name, overrides, agents)
        starts_from_agent = (
            preset_name in _WARM_START_PRESETS
            and overrides.keys().isdisjoint(SHAPE_SETTINGS)
            and any(AGENT_KINDS[agent["kind"]].traits.can_initialize_student for agent in agents.values())
        )
        defaults["init"] = BEST_AGENT if starts_from_agent else SCRATCH
        init = overrides.get("init", defaults["init"])
        if is_pretrained_model(init):
            defaults |= PRETRAINED_DEFAULTS
        elif init != SCRATCH:
            defaults |= _WARM_START_PRESETS.get(preset_name, {})
        if teachers := _select_default_teachers(preset_name, agents):
            defaults["teachers"] = teachers
        if "steps" in overrides:
            defaults["passes"] = 0
        return defaults

    def get_prerequisites(self) -> Prerequisites:
        return Prerequisites(needs_best_agent=True) if self.init == BEST_AGENT else super().get_prerequisites()

    def list_teachers(self) -> list[str]:
        return self.teachers or []

    def plan_rounds(self, authentic_target_count: int) -> list[Self]:
        steps_for_passes = 100 * math.ceil(self.passes * authentic_target_count / self.batch_size / 100)
        steps = max(self.steps, min(self.max_steps, steps_for_passes))
        rounds = [self.model_copy(update={"steps": steps})]
        if self.second_round:
            schedule = {
                "steps": math.ceil(self.second_round * steps),
                "warmup_steps": math.ceil(self.second_round * self.warmup_steps),
                "learning_rate": self.learning_rate / 2,
            }
            rounds.append(self.model_copy(update=schedule))
        return rounds

    def list_unused_settings(self) -> set[str]:
        # plan_rounds has applied these three.
        unused = super().list_unused_settings() | {"passes", "max_steps", "second_round"}
        return unused if self.synthetic_share else unused | _SYNTHETIC_TARGET_FILTERS

    def get_paper_deviations(self, k: int) -> dict[str, bool]:
        fraction = self.synthetic_share
        reads_synthetic = fraction > 0
        initial_model = "the best agent" if self.init == BEST_AGENT else self.init
        return {
            f"the student starts from {initial_model}": self.init != SCRATCH,
            f"the student is taught by {', '.join(self.list_teachers())} alone": bool(self.teachers),
            "the student reads only pairs with a real target": not reads_synthetic,
            f"the student reads {fraction:.0%} of the synthetic targets in each pass": 0 < fraction < 1,
            "the student ends on real targets alone": reads_synthetic and self.synthetic_until < 1,
            f"the student reads down to level {self.max_level}": (self.max_level or k) < k,
            "the student skips loops": reads_synthetic and self.skip_loops,
            "the student skips odd lengths": reads_synthetic and self.max_length_ratio > 0,
            "the student skips copies": reads_synthetic and self.skip_copies,
            "the student skips duplicates": self.skip_duplicates,
            "the student's sources are noised": self.noise,
            "the students teach each other in a second round": self.second_round > 0,
        }
