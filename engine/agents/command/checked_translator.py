"""Running a `command` agent under strace, so that one node never mixes the output of two versions of it."""

import logging
import tempfile
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from engine.agents.command.input_checker import InputChecker
from engine.agents.command.input_record import (
    InputRecord,
    ReferenceCall,
    load_record,
    load_reference_calls,
    save_reference_call,
    update_record,
)
from engine.agents.command.process import CommandTranslator
from engine.agents.command.tracing import Trace, build_trace_prefix, is_tracing_available, parse_trace
from engine.errors import TaskError
from engine.store.artifacts import Artifact


class CheckedTranslator:
    """Records the files that each call reads, and rejects the output if they differ from those of earlier calls."""

    def __init__(self, program: CommandTranslator, artifact: Artifact, checker: InputChecker) -> None:
        self._program = program
        self._artifact = artifact
        self._checker = checker
        self._tracing_failed = False

    def translate(self, lines: Sequence[str], source: str, target: str, beam: int) -> list[str]:
        changed = self._checker.list_changed_inputs(load_record(self._artifact) or InputRecord())
        if changed and not self.verify_settings_change(changed):
            raise self._build_change_error(changed)
        start_time = time.time()
        outputs, trace = self._run_traced(lines, source, target)
        with update_record(self._artifact) as record:
            changed = self._checker.record_call(record, trace, start_time)
        if changed and self.verify_settings_change(changed):
            with update_record(self._artifact) as record:
                changed = self._checker.record_call(record, trace, start_time, verified_files=changed)
        if changed:
            raise self._build_change_error(changed)
        save_reference_call(self._artifact, source, target, lines, outputs)
        return outputs

    def verify_settings_change(self, changed_files: Collection[str]) -> bool:
        """Accept the current environment and `changed_files` if they are settings that leave the output unchanged.

        A delay, a batch size or an API key is distinguished from a model by repeating one call in each direction.
        """
        record = load_record(self._artifact)
        reference_calls = load_reference_calls(self._artifact)
        if not record or not reference_calls or not self._checker.are_settings_files(record, changed_files):
            return False
        start_time = time.time()
        digests = {name: self._checker.get_digest(name) for name in changed_files}
        if any(digest == record.inputs[name] for name, digest in digests.items()):
            return False  # it was edited and restored, and the version in between cannot be tested
        if not all(map(self._reproduces_call, reference_calls)):
            return False
        if self._checker.was_any_modified(changed_files, start_time):
            return False
        with update_record(self._artifact) as record:
            record.inputs |= digests
            record.has_changed_settings = True
        return True

    def _reproduces_call(self, call: ReferenceCall) -> bool:
        try:
            return self._program.translate(call.lines, call.source, call.target, beam=1) == call.outputs
        except TaskError:
            return False

    def _run_traced(self, lines: Sequence[str], source: str, target: str) -> tuple[list[str], Trace | None]:
        if is_tracing_available() and not self._tracing_failed:
            with tempfile.NamedTemporaryFile("r", encoding="ascii", errors="replace") as trace_file:
                prefix = build_trace_prefix(Path(trace_file.name))
                try:
                    outputs = self._program.translate(lines, source, target, beam=1, prefix=prefix)
                except TaskError:
                    if not parse_trace(trace_file, self._program.working_directory).conflicts_with_tracing():
                        raise
                    self._tracing_failed = True
                else:
                    trace = parse_trace(trace_file, self._program.working_directory)
                    return outputs, trace if trace.programs else None
        logging.info("strace cannot trace agent %s here, so no other run will reuse its output", self._program.name)
        return self._program.translate(lines, source, target, beam=1), None

    def _build_change_error(self, changed_files: Collection[str]) -> TaskError:
        return TaskError(
            f"agent {self._program.name}: {', '.join(sorted(set(changed_files))[:5])} changed during the run. Restore "
            "the files and resume to keep its finished shards, or resume to redo them with the new files",
            retry=True,
        )
