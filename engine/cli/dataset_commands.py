"""The command that prepares public corpora."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from engine.cli.options import Force, WorkspaceOption
from engine.cli.output import print_lines
from engine.cli.signals import exit_on_termination

app = typer.Typer()


@app.command("data")
def prepare_dataset(
    dataset: Annotated[str, typer.Argument(metavar="multi30k|tatoeba|iwslt14|wmt")],
    output_directory: Annotated[Path, typer.Option("--out", metavar="DIR", help="The directory for the corpus.")],
    pair: Annotated[str | None, typer.Option(metavar="en-fr", help="Default: en-fr, or de-en for iwslt14.")] = None,
    mirror: Annotated[str | None, typer.Option(metavar="URL", help="Download from this copy of the host.")] = None,
    archives: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="PATH", help="A local archive, or a directory of them. Repeatable."),
    ] = None,
    force: Force = False,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Download, check and split a public corpus, and write its experiment.toml."""
    from engine.api.datasets import fetch_dataset

    exit_on_termination()
    config_path = fetch_dataset(
        dataset, pair, output_directory, mirror, archives or (), notify=print_lines, force=force
    )
    print_lines(f"Ready: engine run {shlex.quote(str(config_path))}")
