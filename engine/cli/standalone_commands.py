"""Commands that need no run."""

from pathlib import Path
from typing import Annotated

import typer

from engine.api import Workspace
from engine.cli.options import AsJson, WorkspaceOption
from engine.cli.output import print_json, print_lines, print_table

app = typer.Typer()


@app.command("score")
def score_hypothesis(
    hypothesis_path: Annotated[Path, typer.Argument(metavar="HYP")],
    reference_paths: Annotated[list[Path], typer.Argument(metavar="REF...")],
    tokenize: Annotated[str, typer.Option(help="sacreBLEU's tokenizer: 13a, none, intl, char or zh.")] = "13a",
    as_json: AsJson = False,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Score a file of translations with BLEU and chrF."""
    from engine.api.results.translate import score_files

    scores = score_files(hypothesis_path, reference_paths, tokenize)
    if as_json:
        print_json(scores)
    else:
        print_lines(
            f"BLEU {scores['bleu']:.2f}  {scores['signature']}",
            f"chrF {scores['chrf']:.2f}  {scores['chrf_signature']}",
        )


@app.command("setup")
def set_up_package(
    package: Annotated[str, typer.Argument(metavar="[gensim|fairseq]")] = "gensim",
    workspace_path: WorkspaceOption = None,
) -> None:
    """Install gensim, or fairseq, into this Python environment. Each is compiled, which takes g++ and 1-2 minutes."""
    from engine.api.diagnostics import install_package

    was_missing = install_package(package, lambda: print_lines(f"Building {package}, which takes a minute or two"))
    print_lines(f"{package} is {'now' if was_missing else 'already'} installed")


@app.command("doctor")
def show_diagnostics(as_json: AsJson = False, workspace_path: WorkspaceOption = None) -> None:
    """Check the packages, devices and workspace of this machine."""
    from engine.api import diagnostics

    findings = diagnostics.run_diagnostics(Workspace.locate(workspace_path))
    if as_json:
        print_json(findings)
    else:
        print_table(
            ["check", "", ""],
            ([finding.subject, "ok" if finding.ok else "PROBLEM", finding.detail] for finding in findings),
        )
    raise typer.Exit(0 if all(finding.ok for finding in findings) else 1)
