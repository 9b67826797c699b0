"""The events that a worker appends to its events file, one JSON object per line, and that the controller records."""

import json
from dataclasses import dataclass
from typing import Any, Literal

Outcome = Literal["done", "stopped", "retry", "failed", "killed"]
"""How an attempt ended. A task is attempted again after "stopped", "retry" and "killed"."""


@dataclass(frozen=True)
class StartEvent:
    pid: int
    host: str


@dataclass(frozen=True)
class ResumeEvent:
    """The task continues from `step`, which is 0 without a checkpoint. Metrics of later steps are obsolete."""

    step: int


@dataclass(frozen=True)
class CheckpointEvent:
    """The task has saved work that a later attempt will not repeat."""


@dataclass(frozen=True)
class ProgressEvent:
    done: int
    """The number of completed steps or shards."""
    sentences_per_second: float
    seconds_left: float


@dataclass(frozen=True)
class MetricsEvent:
    step: int
    values: dict[str, float]


@dataclass(frozen=True)
class SamplesEvent:
    samples: dict[str, Any]
    """Sample translations, stored unchanged in `Task.samples`."""


@dataclass(frozen=True)
class WorkTimeEvent:
    seconds: float
    """The time spent in the task's code."""


@dataclass(frozen=True)
class EndEvent:
    """The last event that a worker writes."""

    outcome: Outcome
    error: str | None = None
    result: dict[str, Any] | None = None
    """The artifact's result, stored unchanged in `Task.result`."""


@dataclass(frozen=True)
class ExitEvent:
    """Written by a Slurm job after its worker has exited."""

    status: int


WorkerEvent = (
    StartEvent
    | ResumeEvent
    | CheckpointEvent
    | ProgressEvent
    | MetricsEvent
    | SamplesEvent
    | WorkTimeEvent
    | EndEvent
    | ExitEvent
)

_EVENT_TYPES: dict[str, type[WorkerEvent]] = {
    "started": StartEvent,
    "resumed": ResumeEvent,
    "saved": CheckpointEvent,
    "progress": ProgressEvent,
    "metrics": MetricsEvent,
    "samples": SamplesEvent,
    "worked": WorkTimeEvent,
    "ended": EndEvent,
    "exited": ExitEvent,
}
_EVENT_NAMES = {event_type: name for name, event_type in _EVENT_TYPES.items()}


def serialize_event(event: WorkerEvent) -> bytes:
    fields = {name: value for name, value in vars(event).items() if value is not None}
    return json.dumps({"event": _EVENT_NAMES[type(event)], **fields}).encode()


def parse_event(line: bytes) -> WorkerEvent | None:
    """Return None if `line` is malformed, as after a power failure or a write to a full disk."""
    try:
        fields = {**json.loads(line)}
        event_type = _EVENT_TYPES[fields.pop("event")]
        return event_type(**fields)
    except (ValueError, KeyError, TypeError):
        return None
