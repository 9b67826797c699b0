"""Commands that read a run's results."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from engine.api import UserError, Workspace, format_duration
from engine.cli.options import AsJson, Force, FormatName, RunName, WorkspaceOption, check_format
from engine.cli.output import print_json, print_lines, print_table, print_tables
from engine.cli.signals import exit_on_termination

app = typer.Typer()


@app.command("pairs")
def show_pairs(
    name: RunName,
    node: Annotated[str | None, typer.Option(metavar="ID", help="Only this node, as in en/A/B.")] = None,
    search: Annotated[str | None, typer.Option(metavar="TEXT", help="Only pairs that contain this text.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The maximum number of pairs.")] = 10,
    as_json: AsJson = False,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Show sample pairs, each with its chain from the root."""
    from engine.api.corpus.pairs import find_pairs

    pairs = find_pairs(Workspace.locate(workspace_path), name, node, search, limit)
    if as_json:
        print_json(pairs)
        return
    for pair in pairs:
        print_lines(
            f"{pair.node}, line {pair.line}",
            *(f"  {link.node:<{len(pair.node)}}  {link.text}" for link in pair.chain),
            "",
        )
    if not pairs:
        print_lines("No pair matches." if search else "No pairs yet.")


@app.command("translate")
def translate_stdin(
    name: RunName,
    source: Annotated[str, typer.Option("--from", metavar="LANGUAGE")],
    target: Annotated[str, typer.Option("--to", metavar="LANGUAGE")],
    model: Annotated[str, typer.Option(metavar="student|ensemble|A|B")] = "student",
    beam_size: Annotated[
        int | None, typer.Option("--beam", min=1, max=64, help="Default: the run's score.beam.")
    ] = None,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Translate stdin to stdout, line for line."""
    from engine.api.results.translate import RunTranslator

    for stream_name, stream in (("input", sys.__stdin__), ("output", sys.__stdout__)):
        if stream is None:
            raise UserError(f"standard {stream_name} is closed; translate reads stdin and writes stdout")
    translator = RunTranslator(Workspace.locate(workspace_path), name, source, target, model)
    for line in translator.translate_file(sys.stdin.buffer, beam_size):
        sys.stdout.buffer.write(f"{line}\n".encode())
    sys.stdout.flush()


@app.command("report")
def show_report(
    name: RunName,
    as_json: AsJson = False,
    format_name: FormatName = None,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Show a run's scores and the statistics of its corpus."""
    from engine.api.results import report

    check_format(format_name, as_json)
    workspace = Workspace.locate(workspace_path)
    results = report.build_report(workspace, name)
    if as_json:
        print_json(results)
        return
    title = f"{name} ({results['state']}, {format_duration(results['wall_seconds'])})"
    plots = report.build_plots(workspace, name) if format_name == "html" else []
    print_tables(title, report.build_report_tables(results), format_name, plots)


@app.command("lexicon")
def show_lexicon(
    name: RunName,
    source: Annotated[str, typer.Option("--from", metavar="LANGUAGE")],
    target: Annotated[str, typer.Option("--to", metavar="LANGUAGE")],
    search: Annotated[str, typer.Option(metavar="TEXT", help="Only entries that contain this text.")] = "",
    limit: Annotated[int, typer.Option(min=1, help="The maximum number of words.")] = 40,
    as_json: AsJson = False,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Show the induced lexicon, most frequent words first, and its confidence."""
    from engine.api.results.lexicon import search_lexicon

    lexicon = search_lexicon(Workspace.locate(workspace_path), name, f"{source}-{target}", search, limit)
    if lexicon is None:
        raise UserError(f"{name!r} has no lexicon yet, or its agents need none")
    if as_json:
        print_json(lexicon)
        return
    rows = []
    for word, candidates in lexicon.entries:
        rows.append([word, ", ".join(f"{translation} {probability:.2f}" for translation, probability in candidates)])
    print_table([source, target], rows)
    print_lines("", f"Confidence {lexicon.confidence:.2f}. {lexicon.verdict}")


@app.command("export")
def export_results(
    name: RunName,
    content: Annotated[str, typer.Argument(metavar="corpus|model|metrics|hypotheses")],
    output_directory: Annotated[Path, typer.Option("--out", metavar="DIR")],
    format_name: Annotated[
        str | None,
        typer.Option(
            "--format", help="corpus: text, jsonl or fairseq. model: ctranslate2. metrics: csv or tensorboard."
        ),
    ] = None,
    model: Annotated[str, typer.Option(metavar="student|A|B", help="Which model to export.")] = "student",
    force: Force = False,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Write out the synthetic corpus, a model, every point of the curves, or the scored translations."""
    from engine.api.results.export import export_run

    exit_on_termination()
    workspace = Workspace.locate(workspace_path)
    paths = export_run(workspace, name, content, format_name, output_directory, model, force)
    print_lines(*map(str, paths))
