"""The interface that the dashboard and the command line call.

    runs/      planning, starting, monitoring, stopping and deleting runs
    results/   reports, comparisons, curves, translation and export
    corpus/    reading and searching a run's synthetic corpus
    form/      editing a configuration

Import the module that you need, as in `from engine.api.runs import status`. The packages import none of their modules,
which keeps the start-up time of short commands low.
"""

from engine.config.methods import STUDENT
from engine.console import prepare_console
from engine.errors import TaskError, UserError
from engine.plan.labels import TRAINING_KINDS, TaskKind, TaskLabel
from engine.store.workspace import Workspace
from engine.text.formatting import escape_control_characters, format_duration

__all__ = [
    "STUDENT",
    "TRAINING_KINDS",
    "TaskError",
    "TaskKind",
    "TaskLabel",
    "UserError",
    "Workspace",
    "escape_control_characters",
    "format_duration",
    "prepare_console",
]
