"""The settings of the `command` agent."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from engine.config.model_settings import AgentSettings, Prerequisites, Traits
from engine.formats import EXTERNAL_FORMAT


class CommandAgent(AgentSettings):
    kind: Literal["command"] = "command"
    """Any program that reads lines on stdin and writes as many on stdout."""
    command: Annotated[list[str], Field(min_length=1)]
    """The program and its arguments, with {source}, {target} and {agent} substituted. No shell is used."""
    depends_on: list[str] = Field(default_factory=list)
    """Further files or directories whose change invalidates its translations."""
    timeout_seconds: Annotated[float, Field(gt=0)] = 600
    """It counts as hung after this long with no output and no CPU use, or 12 times this with no output."""

    trainer: ClassVar[str] = "engine.agents.command.agent:register_command"
    model_format: ClassVar[str] = EXTERNAL_FORMAT
    traits: ClassVar[Traits] = Traits(is_trained=False, uses_gpu=True, is_external_program=True, must_pass_check=False)
    path_settings: ClassVar[frozenset[str]] = frozenset({"command"})
    resumable_settings: ClassVar[frozenset[str]] = frozenset({"timeout_seconds"})
    input_tracker: ClassVar[str | None] = "engine.agents.command.input_tracker:CommandInputTracker"

    def get_prerequisites(self) -> Prerequisites:
        return Prerequisites(needs_monolingual_text=False)

    def list_unused_settings(self) -> set[str]:
        # The input tracker's description covers depends_on.
        return {"depends_on", *self.resumable_settings}
