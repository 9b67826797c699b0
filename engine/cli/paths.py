"""Expanding `~` in every path parameter. A shell does not expand it in `--out=~/x`, and inside quotes."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path

from engine.files import expand_home


def _expand_home(value: object) -> object:
    if isinstance(value, list):
        return list(map(_expand_home, value))
    if isinstance(value, Path) and str(value).startswith("~"):
        # The absolute path prevents a second expansion of a name like ~draft.txt.
        return expand_home(value).absolute()
    return value


def expand_path_arguments(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a Typer command, which is called with keyword arguments."""

    @wraps(command)
    def call_command(**arguments: object) -> None:
        command(**{name: _expand_home(value) for name, value in arguments.items()})

    return call_command
