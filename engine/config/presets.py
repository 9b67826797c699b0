"""What each preset sets outside the models. A kind's values under each preset are in its `presets`."""

from dataclasses import dataclass, field

from engine.config.resolved import TomlTable

DEFAULT_PRESET = "small"


@dataclass(frozen=True)
class Preset:
    agent_kinds: tuple[str, ...] = ("nmt",)
    """The agents take these kinds in turn, unless the configuration names theirs."""
    sections: dict[str, TomlTable] = field(default_factory=dict)


_PAPER = Preset(sections={"translation": {"beam": 5}, "compute": {"checkpoint_seconds": 600}})

PRESETS = {
    "demo": Preset(sections={"translation": {"beam": 1}, "compute": {"checkpoint_seconds": 5}}),
    "small": Preset(agent_kinds=("nmt", "pbsmt")),
    "gpu": Preset(agent_kinds=("nmt", "pbsmt"), sections={"compute": {"checkpoint_seconds": 60}}),
    "paper-iwslt": _PAPER,
    "paper-wmt": _PAPER,
}
