"""Writes docs/screenshot.svg from a real run: by default the demo, captured while its second student trains.

python benchmarks/screenshot.py [--workspace DIR --run NAME]
"""

import argparse
import asyncio
import re
import tempfile
import time
from pathlib import Path

from engine.api import TaskKind, Workspace
from engine.api.runs import lifecycle
from engine.api.runs.status import FINAL_STATES, get_run_status
from macd_tui.app import Dashboard
from macd_tui.screens.run_actions import start_demo

TERMINAL_SIZE = (160, 46)


def wait_for_student_progress(workspace, run_name):
    while (run := get_run_status(workspace, run_name)).state not in FINAL_STATES:
        if all(task.done >= 0.6 * task.total for task in run.tasks if task.kind is TaskKind.STUDENT):
            return
        time.sleep(0.2)


async def capture_screenshot(workspace, run_name):
    app = Dashboard(workspace, run_name)
    async with app.run_test(size=TERMINAL_SIZE) as pilot:
        while "Loss:" not in app.export_screenshot():
            await pilot.pause(0.3)
        await pilot.press("down")
        await pilot.pause(0.5)
        # Remove the web fonts, so that the SVG loads no external resources.
        svg = re.sub(r"@font-face \{.*?\}", "", app.export_screenshot(), flags=re.DOTALL)
        return svg.replace("<svg ", '<svg xml:space="preserve" ')


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=Path)
    parser.add_argument("--run", help="an existing run, instead of a new demo")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "screenshot.svg")
    options = parser.parse_args()
    if options.run:
        svg = asyncio.run(capture_screenshot(Workspace.locate(options.workspace), options.run))
    else:
        with tempfile.TemporaryDirectory() as directory:
            workspace = Workspace(Path(directory))
            run_name = start_demo(workspace)
            try:
                wait_for_student_progress(workspace, run_name)
                svg = asyncio.run(capture_screenshot(workspace, run_name))
            finally:
                lifecycle.stop_run(workspace, run_name)
    options.out.write_text(svg, encoding="utf-8")
    print(options.out)


if __name__ == "__main__":
    main()
