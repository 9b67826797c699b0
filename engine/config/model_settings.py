"""The base classes of agent and student kinds.

A kind is a settings class. Its fields are the user's settings, and its class variables and methods tell the rest of
the engine how to plan, schedule and train it. It names its implementation by import path, so it imports no torch.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self, cast

from engine.config.fields import Section
from engine.config.resolved import ModelTable, TomlTable


@dataclass(frozen=True)
class Traits:
    is_trained: bool = True
    """Its training task does real work. Otherwise the task is instant, and runs on the controller's machine."""
    uses_gpu: bool = False
    """Its tasks take a GPU where the run has one."""
    is_distributed: bool = False
    """Its training honours `compute.processes_per_model`."""
    is_external_program: bool = False
    """It translates in another program, which ignores the beam size and needs no torch."""
    must_pass_check: bool = True
    """The run fails if it copies its input, collapses or writes the wrong language."""
    can_initialize_student: bool = False
    """Its model can be a built-in Transformer, whose weights a student can start from."""

    @property
    def trains_transformer(self) -> bool:
        """Whether the run itself trains it as a built-in Transformer."""
        return self.can_initialize_student and self.is_trained


class RunModel(NamedTuple):
    """A finished model of another run in the workspace."""

    run: str
    model: str


class PretrainedModel(NamedTuple):
    location: str
    """A name on the Hugging Face hub, or a directory."""
    layer_count: int | None
    max_length: int


class EmbeddingRequest(NamedTuple):
    width: int
    epochs: int
    max_lines: int


@dataclass(frozen=True)
class Prerequisites:
    """What is planned before a model's training task, and passed to it in `Job.inputs`."""

    needs_monolingual_text: bool = True
    vocabulary_size: int | None = None
    lexicon_size: int | None = None
    embeddings: EmbeddingRequest | None = None
    pretrained_model: PretrainedModel | None = None
    initial_model: RunModel | None = None
    """A model whose weights the training starts from."""
    copied_model: RunModel | None = None
    """A model that is used as it is."""
    needs_best_agent: bool = False
    """Whether it selects its initial model among the agents. It then receives each candidate with its check."""
    files: tuple[str, ...] = ()
    """Paths relative to the configuration file. Their digests are part of the task key."""

    def __post_init__(self) -> None:
        if self.files and (self.pretrained_model or self.initial_model or self.copied_model):
            raise ValueError("Prerequisites.files cannot be combined with a pretrained, initial or copied model")


class ModelSettings(Section):
    kind: str

    trainer: ClassVar[str]
    """The "module:function" that takes the `Job`, writes the model to `job.output.path` and returns a JSON object."""
    model_format: ClassVar[str]
    """The name of the format that loads what `trainer` wrote."""
    traits: ClassVar[Traits] = Traits()
    version: ClassVar[int] = 1
    """Increment it when the same settings and inputs must no longer reuse a stored model."""
    presets: ClassVar[Mapping[str, TomlTable]] = {}
    """Overrides of the field defaults, by preset name."""
    neutral_values: ClassVar[Mapping[str, object]] = {}
    """For each setting added after a release, the value that gives the earlier behaviour and the earlier task key."""
    path_settings: ClassVar[frozenset[str]] = frozenset()
    """The settings that can hold relative paths. The form warns about them when it saves to another directory."""

    @classmethod
    def check_definition(cls, name: str) -> None:
        """Raise `TypeError` unless this class is a complete definition of the kind `name`."""
        if cls.model_fields["kind"].default != name:
            raise TypeError(f'it must declare `kind: Literal["{name}"] = "{name}"`')
        for attribute in ("trainer", "model_format"):
            if not isinstance(getattr(cls, attribute, None), str):
                raise TypeError(f"it must declare `{attribute}: ClassVar[str]`")
        # Presets, `[agent]` and the form all merge and show settings by their top-level name.
        if cls.model_json_schema().get("$defs"):
            raise TypeError("its settings must be flat: scalars, literals, lists or dictionaries, not nested models")

    @classmethod
    def check_overrides(cls, overrides: TomlTable, inherited: TomlTable, key_path: str) -> None:
        """Raise `ConfigError` for a setting in `overrides`, the table at `key_path`, that would be ignored."""

    def get_prerequisites(self) -> Prerequisites:
        return Prerequisites()

    def check_requirements(self) -> None:
        """Raise `UserError` if this machine lacks software that the training needs."""

    @property
    def total_steps(self) -> int:
        return 1

    def count_parameters(self) -> int:
        """Return the approximate number of trained weights, for the disk estimate."""
        return 0

    def list_unused_settings(self) -> set[str]:
        """Return the settings that cannot change the model, given the others, or that an input's key covers."""
        return set()

    def get_payload(self) -> ModelTable:
        """Return the settings that the training task receives, which are also those that its key hashes."""
        values = self.model_dump(mode="json", exclude=self.list_unused_settings())
        for name, neutral_value in self.neutral_values.items():
            if name in values and values[name] == neutral_value:
                del values[name]
        return cast(ModelTable, values)

    @classmethod
    def from_payload(cls, payload: ModelTable) -> Self:
        return cls.model_validate({**cls.neutral_values, **payload})


class AgentSettings(ModelSettings):
    resumable_settings: ClassVar[frozenset[str]] = frozenset()
    """The settings that no result depends on, and that a resume may therefore change."""
    input_tracker: ClassVar[str | None] = None
    """The "module:class" of an `InputTracker`, for an agent that reads more than `Prerequisites.files` can list."""
    teacher_presets: ClassVar[frozenset[str]] = frozenset()
    """The presets under which it is measurably stronger than a Transformer from scratch, and so teaches alone."""

    @classmethod
    def get_defaults(cls, preset_name: str, overrides: TomlTable) -> TomlTable:
        """Return the values that apply beneath `overrides`, which the user wrote and which are not yet validated."""
        return dict(cls.presets.get(preset_name, {}))

    def get_ensemble_group(self) -> Hashable | None:
        """Return a value that is equal for built-in Transformers with the same vocabulary, or else None."""
        return None

    def get_paper_deviations(self) -> dict[str, bool]:
        """Return a description of each possible deviation from the paper's method, and whether it applies."""
        return {}


class StudentSettings(ModelSettings):
    @classmethod
    def get_defaults(cls, preset_name: str, overrides: TomlTable, agents: Mapping[str, TomlTable]) -> TomlTable:
        """Return the values that apply beneath `overrides`. Neither they nor `agents` are validated yet."""
        return dict(cls.presets.get(preset_name, {}))

    def list_teachers(self) -> list[str]:
        """Return the agents that the settings name."""
        return []

    def plan_rounds(self, authentic_target_count: int) -> list[Self]:
        """Return the settings of one or two rounds. The second receives the first round's students as inputs."""
        return [self]

    def get_paper_deviations(self, k: int) -> dict[str, bool]:
        """Return a description of each possible deviation from the paper's method, and whether it applies."""
        return {}
