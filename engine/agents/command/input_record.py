"""The record, kept in a `command` agent's artifact, of every file that its stored translations depend on."""

import fcntl
import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from engine.errors import CorruptArtifactError
from engine.files import write_json
from engine.store.artifacts import Artifact

# Hidden, so that they stay out of the artifact's manifest.
_RECORD_FILE = ".inputs.json"
_LOCK_FILE = ".inputs.lock"


@dataclass
class InputRecord:
    """Paths are relative to the configuration's directory, or absolute."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Also in the artifact's result, so that losing the record invalidates the translations."""
    inputs: dict[str, str | None] = field(default_factory=dict)
    """The digest of each file that a call read. A change invalidates the agent."""
    context: dict[str, str | None] = field(default_factory=dict)
    """The same for system files, the agent's caches and paths found missing. A change only prevents reuse."""
    links: dict[str, str] = field(default_factory=dict)
    """The target of each symbolic link that a call resolved."""
    listings: dict[str, list[str]] = field(default_factory=dict)
    """The entries of each directory that a call listed."""
    outputs: list[str] = field(default_factory=list)
    """Files that the program writes, such as logs."""
    possible_outputs: dict[str, list[int]] = field(default_factory=dict)
    """The modification times of named files that changed during calls whose writes were not all visible."""
    small_inputs: list[str] = field(default_factory=list)
    """Inputs too small to hold a model."""
    programs: list[str] = field(default_factory=list)
    has_traced_call: bool = False
    has_untraced_call: bool = False
    uses_server: bool = False
    has_changed_settings: bool = False
    """Whether its run continued after a change of settings or of `context`, which rules out reuse."""

    @property
    def has_hidden_inputs(self) -> bool:
        return self.has_untraced_call or self.uses_server


def _read_record(agent: Artifact) -> InputRecord | None:
    with suppress(FileNotFoundError, ValueError, TypeError):
        return InputRecord(**json.loads((agent.path / _RECORD_FILE).read_bytes()))
    return None


def load_record(agent: Artifact) -> InputRecord | None:
    """Return an empty record for an agent that has not run, and None if its record was lost."""
    try:
        expected_id = agent.read_result().get("record_id")
    except CorruptArtifactError:
        expected_id = None
    record = _read_record(agent) or InputRecord()
    return record if expected_id in (None, record.id) else None


@contextmanager
def update_record(agent: Artifact) -> Iterator[InputRecord]:
    """Lock the record against the agent's other workers, and save it when the block ends."""
    with (agent.path / _LOCK_FILE).open("ab") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        stored_record = _read_record(agent)
        stored_fields = asdict(stored_record) if stored_record else None
        record = stored_record or InputRecord()
        yield record
        if asdict(record) != stored_fields:
            write_json(agent.path / _RECORD_FILE, asdict(record))


class ReferenceCall(NamedTuple):
    source: str
    target: str
    lines: Sequence[str]
    outputs: Sequence[str]


def save_reference_call(
    agent: Artifact, source: str, target: str, lines: Sequence[str], outputs: Sequence[str]
) -> None:
    """Store the first call into `target`, which is repeated later to test whether the agent has changed."""
    if not (path := agent.path / f".reference-{target}.json").exists():
        write_json(path, ReferenceCall(source, target, lines, outputs))


def load_reference_calls(agent: Artifact) -> list[ReferenceCall]:
    with suppress(ValueError, TypeError):
        return [ReferenceCall(*json.loads(path.read_bytes())) for path in agent.path.glob(".reference-*.json")]
    return []
