"""The settings of the `trained` agent."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from engine.config.methods import STUDENT
from engine.config.model_settings import AgentSettings, Prerequisites, RunModel, Traits
from engine.formats import PER_DIRECTION_FORMAT


class TrainedAgent(AgentSettings):
    kind: Literal["trained"] = "trained"
    """A finished model of another run in this workspace."""
    run: Annotated[str, Field(min_length=1)]
    """The name of that run."""
    model: str = STUDENT
    """Its student, or one of its agents: A, B, ..."""

    trainer: ClassVar[str] = "engine.agents.trained.copying:copy_model"
    model_format: ClassVar[str] = PER_DIRECTION_FORMAT
    traits: ClassVar[Traits] = Traits(is_trained=False, uses_gpu=True, can_initialize_student=True)

    def get_prerequisites(self) -> Prerequisites:
        return Prerequisites(needs_monolingual_text=False, copied_model=RunModel(self.run, self.model))

    def list_unused_settings(self) -> set[str]:
        return {"run", "model"}
