"""The registries of agent and student kinds. Each maps a kind's name to its settings class."""

from functools import partial
from typing import TYPE_CHECKING

from engine.registry import Registry

if TYPE_CHECKING:
    from engine.config.model_settings import AgentSettings, StudentSettings

DEFAULT_AGENT_KIND = "nmt"
DEFAULT_STUDENT_KIND = "native"


def _check_kind(name: str, entry: object, *, is_student: bool) -> None:
    from engine.config.model_settings import AgentSettings, StudentSettings

    base_class = StudentSettings if is_student else AgentSettings
    if not isinstance(entry, type) or not issubclass(entry, base_class):
        raise TypeError(f"it is not a subclass of {base_class.__name__}")
    entry.check_definition(name)


AGENT_KINDS: "Registry[type[AgentSettings]]" = Registry(
    "macd_tui.agents",
    {
        "nmt": "engine.agents.nmt.spec:NmtAgent",
        "xlm": "engine.agents.xlm.spec:XlmAgent",
        "pbsmt": "engine.agents.pbsmt.spec:PbsmtAgent",
        "fairseq": "engine.agents.fairseq.spec:FairseqAgent",
        "command": "engine.agents.command.spec:CommandAgent",
        "trained": "engine.agents.trained.spec:TrainedAgent",
    },
    partial(_check_kind, is_student=False),
)
STUDENT_KINDS: "Registry[type[StudentSettings]]" = Registry(
    "macd_tui.students",
    {
        "native": "engine.students.native.spec:NativeStudent",
        "fairseq": "engine.students.fairseq.spec:FairseqStudent",
    },
    partial(_check_kind, is_student=True),
)
