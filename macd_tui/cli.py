"""The `macd-tui` command."""

import argparse
import gc
import os
import sys
from pathlib import Path


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="macd-tui", description="Start, watch and compare MACD experiments. Closing the dashboard stops nothing."
    )
    target = parser.add_mutually_exclusive_group()
    target.add_argument("run", nargs="?", metavar="RUN", help="open this run")
    target.add_argument("--demo", action="store_true", help="start the demo run and open it")
    parser.add_argument(
        "--workspace", "-w", type=Path, metavar="DIR", help="default: $MACD_WORKSPACE, else ./macd-runs"
    )
    return parser.parse_args()


def main() -> None:
    os.environ.setdefault("ESCDELAY", "20")  # In milliseconds. Textual reads it at import time.
    gc.disable()  # Imports allocate many objects and produce no garbage.
    from engine.api import UserError, Workspace, escape_control_characters, prepare_console

    prepare_console()
    arguments = _parse_arguments()
    from engine.api.runs import status
    from macd_tui.app import Dashboard
    from macd_tui.screens.run_actions import start_demo

    workspace = Workspace.locate(arguments.workspace)
    run_name = arguments.run
    try:
        if sys.__stdin__ is None or sys.__stdout__ is None or sys.__stderr__ is None:
            raise UserError("a standard stream is closed; the dashboard needs a terminal")
        if workspace.path.is_file():
            raise UserError(f"workspace path {workspace.path} is a file; expected a directory")
        if arguments.demo:
            run_name = start_demo(workspace)
        elif run_name is not None:
            status.get_run_status(workspace, run_name)  # Raises UserError if the run does not exist.
        runs = status.list_runs(workspace) if run_name is None else None
    except (UserError, OSError) as error:
        print("error:", escape_control_characters(str(error)), file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
    # Background threads read the workspace, and must release the GIL soon after a key press.
    sys.setswitchinterval(0.001)
    app = Dashboard(workspace, run_name, runs)
    gc.freeze()
    gc.enable()
    app.run()
    sys.exit(app.return_code)
