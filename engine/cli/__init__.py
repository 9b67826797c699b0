"""The `engine` command. Each subcommand imports its dependencies when it runs, which keeps start-up fast."""

import os
import sys

import typer

from engine.api import TaskError, UserError, escape_control_characters, prepare_console
from engine.cli import comparison_commands, dataset_commands, result_commands, run_commands, standalone_commands
from engine.cli.options import WorkspaceOption
from engine.cli.paths import expand_path_arguments

app = typer.Typer(
    help="Run MACD experiments: train agents, cross-translate, and train students on the pairs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (run_commands, result_commands, comparison_commands, dataset_commands, standalone_commands):
    for command in module.app.registered_commands:
        if command.callback:
            command.callback = expand_path_arguments(command.callback)
    app.add_typer(module.app)


@app.callback()
@expand_path_arguments
def _apply_global_options(workspace_path: WorkspaceOption = None) -> None:
    if workspace_path:
        os.environ["MACD_WORKSPACE"] = str(workspace_path)


def main() -> None:
    prepare_console()
    try:
        app(prog_name="engine")
    except (UserError, TaskError, OSError) as error:
        print("error:", "\n".join(map(escape_control_characters, str(error).split("\n"))), file=sys.stderr)
        _flush_or_discard_stdout()
        sys.exit(2 if isinstance(error, UserError) else 1)


def _flush_or_discard_stdout() -> None:
    """Redirect stdout to /dev/null if it is unwritable, or the interpreter would report the error again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
