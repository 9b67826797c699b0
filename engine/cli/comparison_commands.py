"""Commands on several runs at once."""

from dataclasses import replace
from typing import Annotated

import typer

from engine.api import Workspace
from engine.cli.options import (
    AsJson,
    ConfigFile,
    Demo,
    Detach,
    FormatName,
    Overrides,
    WorkspaceOption,
    check_format,
    load_experiment,
)
from engine.cli.output import print_json, print_lines, print_tables

app = typer.Typer()


@app.command("compare")
def show_comparison(
    names: Annotated[list[str], typer.Argument(metavar="RUN...")],
    as_json: AsJson = False,
    format_name: FormatName = None,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Show runs' scores side by side, their mean over seeds, and the settings that differ."""
    from engine.api.results.compare import build_comparison_tables, compare_runs

    check_format(format_name, as_json)
    comparison = compare_runs(Workspace.locate(workspace_path), names)
    if as_json:
        print_json(comparison)
    else:
        print_tables(", ".join(names), build_comparison_tables(comparison), format_name)


@app.command("sweep")
def run_sweep(
    grids: Annotated[list[str], typer.Option("--grid", metavar="KEY=A,B", help="A setting and the values to try.")],
    config_path: ConfigFile = None,
    demo: Demo = False,
    name: Annotated[str | None, typer.Option(metavar="PREFIX", help="Default: the file's name.")] = None,
    overrides: Overrides = None,
    until: Annotated[str | None, typer.Option(metavar="agents|corpus", help="End each run after this stage.")] = None,
    detach: Detach = False,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Start a run for each combination of settings, follow them, and compare them."""
    from engine.api.runs import launch
    from engine.api.runs.sweep import check_cells, expand_grid
    from engine.cli.progress import follow_runs

    workspace = Workspace.locate(workspace_path)
    experiment = load_experiment(config_path, demo, overrides)
    cells = expand_grid(replace(experiment, name=name or experiment.name), grids)
    check_cells(workspace, cells, until)
    names = []
    for cell in cells:
        if cell.skip_reason:
            print_lines(f"skipped {' '.join(cell.settings)}: {cell.skip_reason}")
        else:
            names.append(launch.start_run(workspace, cell.experiment, until=until))
            print_lines(f"{names[-1]}: started")
    if not detach:
        exit_status = follow_runs(workspace, names)
        show_comparison(names, workspace_path=workspace_path)
        raise typer.Exit(exit_status)
