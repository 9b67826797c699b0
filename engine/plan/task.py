"""A unit of work, and the content key that identifies its result."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from engine.files import hash_value
from engine.plan.labels import TaskKind, TaskLabel
from engine.plan.task_settings import TaskSettings

VERSIONS: dict[str, int] = dict.fromkeys(TaskKind, 1)
"""Increment a kind's version when the same settings and inputs must no longer reuse its stored results."""

KEY_PATTERN = re.compile(f"({'|'.join(TaskKind)})-[0-9a-f]{{24}}")


def compute_content_key(kind: str, *content: object) -> str:
    return f"{kind}-{hash_value([VERSIONS[kind], *content])[:24]}"


@dataclass(frozen=True)
class TaskSpec:
    id: TaskLabel
    settings: TaskSettings
    input_keys: dict[str, str] = field(default_factory=dict)
    """The keys of the artifacts that it reads, by role."""
    after: list[str] = field(default_factory=list)
    """The keys of tasks that must succeed first, but that do not affect its result."""
    total: int = 1
    """The number of steps or shards."""

    @property
    def kind(self) -> TaskKind:
        return self.id.kind

    @cached_property
    def key(self) -> str:
        return compute_content_key(self.kind, self.settings, self.input_keys)
