"""Expanding an experiment over a grid of settings. The runs of the cells reuse each other's tasks."""

import json
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import NoReturn

from engine.api.runs import launch
from engine.api.runs.experiments import Experiment
from engine.config.errors import ConfigError
from engine.config.loading import apply_overrides
from engine.errors import UserError
from engine.store.workspace import Workspace

MAX_CELLS = 500


@dataclass(frozen=True)
class Cell:
    settings: tuple[str, ...]
    """The overrides of this cell, in the `key=value` form of `--set`."""
    experiment: Experiment
    skip_reason: str | None
    """The validation error, if `settings` are incompatible with each other."""


def _parse_axis(grid: str) -> list[str]:
    """Split the `--grid` argument "key=a,b" into the overrides "key=a" and "key=b"."""
    key, equals, text = map(str.strip, grid.partition("="))
    if not equals or not key or not text:
        raise UserError(f"--grid takes key=value,value,... not {grid!r}")
    try:
        values = [json.dumps(value, ensure_ascii=False) for value in tomllib.loads(f"values = [{text}]")["values"]]
    except tomllib.TOMLDecodeError:
        values = [value.strip() for value in text.split(",")]
    return [f"{key}={value}" for value in dict.fromkeys(values)]


def expand_grid(experiment: Experiment, grids: Sequence[str]) -> list[Cell]:
    """Return one cell for each combination of the values in `grids`.

    An invalid key or value raises UserError. An invalid combination, such as k > n, only sets the cell's `skip_reason`.
    """
    axes = [_parse_axis(grid) for grid in grids]
    keys = [axis[0].partition("=")[0] for axis in axes]
    for key in keys:
        if keys.count(key) > 1:
            raise UserError(f"--grid names the setting {key} twice")
    cells: list[Cell] = []
    for settings in product(*axes):
        if len(cells) == MAX_CELLS:
            raise UserError(f"a sweep has at most {MAX_CELLS} cells")
        label = "-".join(setting.replace("=", "").replace('"', "").replace(" ", "") for setting in settings)
        document = apply_overrides(experiment.document, settings)
        cell = Cell(settings, replace(experiment, document=document, name=f"{experiment.name}-{label}"), None)
        try:
            _ = cell.experiment.config
        except ConfigError as error:
            if error.problems.keys() != {""}:  # The key "" holds an error that involves several settings.
                raise
            cell = replace(cell, skip_reason=str(error))
        cells.append(cell)
    if all(cell.skip_reason for cell in cells):
        raise UserError(f"no cell of the grid can run: {cells[0].skip_reason}")
    return cells


class _DryRunComplete(Exception):
    """Ends `launch.start_run` after its last check, before it queues the run."""


def _end_dry_run() -> NoReturn:
    raise _DryRunComplete


def check_cells(workspace: Workspace, cells: Sequence[Cell], until: str | None) -> None:
    """Apply every check of `launch.start_run` to each cell that is not skipped, and start none."""
    for cell in cells:
        if not cell.skip_reason:
            try:
                with suppress(_DryRunComplete):
                    launch.start_run(workspace, cell.experiment, until=until, before_queueing=_end_dry_run)
            except UserError as error:
                raise UserError(f"cell {' '.join(cell.settings)}: {error}. No run was started") from error
