"""The time and peak memory of each command and dashboard tab, on a finished run that you provide.

    python benchmarks/commands.py CONFIG RUN [--workspace DIR]

RUN was made from CONFIG, and has a test set, a lexicon and a native student.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from dashboard import DOWN, ESCAPE, Terminal

from engine.api import STUDENT, Workspace
from engine.api.results.translation_subprocess import TranslationSubprocess
from engine.api.run_queries import load_run
from engine.roles import TEST
from engine.text.indexed import IndexedText


def print_timing(description, seconds, note=""):
    print(f"{description:<64}{seconds:>7.2f} s  {note}", flush=True)


def time_commands(workspace, config, name, output_directory):
    def time_command(*arguments, stdin=None):
        command = [sys.executable, "-P", "-m", "engine", "--workspace", workspace.path, *arguments]
        with (stdin or Path(os.devnull)).open() as input_file:
            start_time = time.perf_counter()
            process = subprocess.Popen(command, stdin=input_file, stdout=subprocess.DEVNULL, cwd=output_directory)
            _, wait_status, usage = os.wait4(process.pid, 0)
        if wait_status:
            sys.exit(f"failed: {arguments}")
        description = " ".join(map(str, arguments))
        if stdin:
            description += f" < {stdin.name}"
        print_timing(
            description.replace(str(config), "CONFIG"),
            time.perf_counter() - start_time,
            f"{usage.ru_maxrss / 1e3:5.0f} MB",
        )

    run = load_run(workspace, name)
    source, target = run.config["data"]["languages"]
    for language in (source, target):
        lines = list(IndexedText(workspace.get_artifact(run.texts[TEST.get_role(language)]["key"]).path))
        (output_directory / f"test.{language}").write_text("\n".join([*lines, ""]))
        (output_directory / f"line.{language}").write_text(f"{lines[0]}\n")
    print(f"{len(lines):,} test lines")
    direction = ("--from", source, "--to", target)
    time_command("plan", config)
    for command in ("status", "logs", "resume", "report", "compare", "pairs"):
        time_command(command, name)
    time_command("report", name, "--format", "html")
    time_command("pairs", name, "--search", "nowhere to be found")
    time_command("lexicon", name, *direction)
    time_command("score", f"test.{source}", f"test.{target}")
    for model in (STUDENT, *run.config["agents"]):
        for text in ("line", "test"):
            time_command("translate", name, *direction, "--model", model, stdin=output_directory / f"{text}.{source}")
    formats = {
        "corpus": "text jsonl fairseq",
        "model": "ctranslate2",
        "metrics": "csv tensorboard",
        "hypotheses": "text",
    }
    for content, format_names in formats.items():
        for format_name in format_names.split():
            time_command("export", name, content, "--format", format_name, "--out", content[0] + format_name)
    time_command("doctor")


def time_dashboard(workspace, name):
    with Terminal(workspace, (200, 50), name) as terminal:
        for description, keys, expected in [
            ("open the run", "", "monolingual"),
            ("Curves", "2", "Loss: "),
            ("Pairs", "3", "▍"),
            ("the next pair", DOWN, "▍"),
            ("open the search", "/", "Search "),
            ("search: the first hits", "e\r", " found"),
            ("leave the search", ESCAPE, "lines"),
            ("Logs", "4", "started on"),
            ("Results", "5", "Inputs"),
            ("Lexicon", "7", "onfidence"),
            ("Translate", "6", "Finished models"),
        ]:
            print_timing(f"dashboard: {description}", terminal.press_keys(keys, expected)[0])
            terminal.measure_cpu_usage(0.5)  # Also drains the output until the screen is stable.
    run = load_run(workspace, name)
    translator = TranslationSubprocess(workspace, name)
    for description in ("the first sentence", "a later one"):
        start_time = time.perf_counter()
        for model in (STUDENT, *run.config["agents"]):
            translator.translate(model, *run.config["data"]["languages"], description)
        print_timing(f"dashboard: translate {description} with every model", time.perf_counter() - start_time)
    translator.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("run")
    parser.add_argument("--workspace", type=Path)
    options = parser.parse_args()
    workspace = Workspace.locate(options.workspace)
    with TemporaryDirectory() as output_directory:
        time_commands(workspace, options.config.resolve(), options.run, Path(output_directory))
    time_dashboard(workspace, options.run)


if __name__ == "__main__":
    main()
