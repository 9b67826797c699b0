"""Options that are common to several commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from engine.api import UserError

if TYPE_CHECKING:
    from engine.api.runs.experiments import Experiment

RunName = Annotated[str, typer.Argument(metavar="RUN", help="The run's name.")]
ConfigFile = Annotated[Path | None, typer.Argument(metavar="CONFIG", help="A TOML file.")]
Demo = Annotated[bool, typer.Option("--demo", help="Use the bundled synthetic corpus.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
FormatName = Annotated[str | None, typer.Option("--format", metavar="markdown|latex|html")]
Detach = Annotated[bool, typer.Option("--detach", help="Return once the run is queued.")]
Force = Annotated[bool, typer.Option("--force", help="Replace conflicting files in the output directory.")]
WorkspaceOption = Annotated[
    Path | None,
    typer.Option("--workspace", "-w", metavar="DIR", help="Default: $MACD_WORKSPACE, else ./macd-runs."),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting: a dotted key and a TOML value."),
]


def check_format(format_name: str | None, as_json: bool) -> None:
    from engine.api.results.report import DOCUMENT_FORMATS

    if format_name is not None and (as_json or format_name not in DOCUMENT_FORMATS):
        raise UserError(f"choose --json, or a --format from {', '.join(DOCUMENT_FORMATS)}")


def load_experiment(config_path: Path | None, demo: bool, overrides: list[str] | None) -> "Experiment":
    from engine.api.runs.experiments import Experiment

    if demo == (config_path is not None):
        raise UserError("give either a configuration file or --demo")
    if config_path:
        return Experiment.from_file(config_path, overrides or ())
    return Experiment.load_demo(overrides or ())
