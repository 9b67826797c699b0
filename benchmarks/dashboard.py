"""Measures the latency and CPU usage of `macd-tui` on a pseudo-terminal, in a workspace with 200 runs, a million
metric points and nodes of five million lines. It needs about 1 GB of disk and two minutes.

    python benchmarks/dashboard.py
"""

import argparse
import os
import pty
import random
import re
import select
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from collections import defaultdict
from pathlib import Path

import psutil
from dashboard_workspace import LARGE_RUN_NAME, build_workspace, simulate_training

from engine.api import Workspace

DOWN = "\x1b[B"
RIGHT = "\x1b[C"
PAGE_DOWN = "\x1b[6~"
ESCAPE = "\x1b"
_ESCAPE_SEQUENCE_PATTERN = re.compile(r"\x1b\[[0-9;?<>]*[a-zA-Z]")


class Terminal:
    def __init__(self, workspace, size, *arguments):
        self._master, slave = pty.openpty()
        column_count, row_count = size
        termios.tcsetwinsize(slave, (row_count, column_count))
        command = [sys.executable, "-P", "-m", "macd_tui", "--workspace", workspace.path, *arguments]
        environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": str(column_count), "LINES": str(row_count)}
        self._child = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=environment)
        os.close(slave)
        self._process = psutil.Process(self._child.pid)
        self.peak_memory_bytes = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._child.kill()
        self._child.wait()
        os.close(self._master)

    def _read_output(self, timeout_seconds):
        self.peak_memory_bytes = max(self.peak_memory_bytes, self._process.memory_info().rss)
        readable, _, _ = select.select([self._master], [], [], timeout_seconds)
        return os.read(self._master, 1 << 20) if readable else b""

    def _get_cpu_seconds(self):
        return sum(self._process.cpu_times()[:2])

    def press_keys(self, keys, expected):
        """Send `keys`, and return the wall and CPU seconds until the output contains `expected`."""
        start_time = time.perf_counter()
        start_cpu_seconds = self._get_cpu_seconds()
        output = b""
        os.write(self._master, keys.encode())
        while expected not in _ESCAPE_SEQUENCE_PATTERN.sub("", output.decode(errors="ignore")):
            if time.perf_counter() - start_time > 60:
                raise SystemExit(f"{expected!r} did not appear within 60 s of pressing {keys!r}")
            output += self._read_output(0.1)
        return time.perf_counter() - start_time, self._get_cpu_seconds() - start_cpu_seconds

    def measure_cpu_usage(self, seconds):
        """Wait for `seconds`, and return the fraction of a core that the dashboard used."""
        start_time = time.perf_counter()
        start_cpu_seconds = self._get_cpu_seconds()
        while (remaining_seconds := start_time + seconds - time.perf_counter()) > 0:
            self._read_output(min(remaining_seconds, 0.2))
        return (self._get_cpu_seconds() - start_cpu_seconds) / (time.perf_counter() - start_time)


def run_benchmark(workspace, size, line_count, watch_seconds):
    latencies = defaultdict(list)
    cpu_usages = {}

    def time_keys(label, keys, expected, pause_seconds=0.3):
        latencies[label].append(terminal.press_keys(keys, expected))
        terminal.measure_cpu_usage(pause_seconds)

    for label, arguments, expected in [("list of runs", [], "run-"), ("a run", [LARGE_RUN_NAME], "monolingual")] * 3:
        with Terminal(workspace, size, *arguments) as terminal:
            time_keys(f"first screen: {label}", "", expected, pause_seconds=0)
    with Terminal(workspace, size) as terminal:
        terminal.press_keys("", "run-")
        terminal.measure_cpu_usage(2)
        time_keys("key: open a run", "\r", "monolingual", pause_seconds=0)
        time_keys("then, all its curves", "", "Loss: ", pause_seconds=1)
        cpu_usages["a live run"] = terminal.measure_cpu_usage(watch_seconds)
        for _ in range(5):
            time_keys("key: move in a list", DOWN, "▍")
            time_keys("key: redraw the charts", "y", "Loss: ")
        for label in ("key: first visit to a tab", "key: later visit to a tab"):
            for key, expected in (("2", "Loss: "), ("4", "agent A"), ("5", "Inputs"), ("3", "node1x")):
                time_keys(label, key, expected, pause_seconds=1)
        for _ in range(2):
            time_keys("key: next node", "]", "Pairs · en/A/B")
        for line in [*random.Random(1).sample(range(1000, line_count - 1000), 9), line_count - 500]:
            time_keys("key: open a dialog", "g", "Go to line")
            terminal.press_keys(str(line), str(line))
            terminal.measure_cpu_usage(0.2)
            time_keys("reach a line, with its chain", "\r", f"root{line}x")
            time_keys("key: move in a list", PAGE_DOWN, "▍")
        terminal.press_keys("/", "Search en/")
        terminal.press_keys("77x", "77x")
        time_keys("search: first matches", "\r", "node177x")
        for _ in range(3):
            time_keys("key: while searching", DOWN, "▍", pause_seconds=0.1)
        time_keys("search: cancel", ESCAPE, "cancelled")
        terminal.press_keys("/", "Search en/")
        terminal.press_keys(f"node{line_count}x", f"node{line_count}x")
        time_keys("search: the whole node", "\r", ": 1 found")
        terminal.press_keys(ESCAPE, "lines")
        time_keys("key: back to the runs", ESCAPE, "Runs ·", pause_seconds=2)
        cpu_usages["the list of runs"] = terminal.measure_cpu_usage(watch_seconds)
        time_keys("key: open the form", "c", "method", pause_seconds=1)
        terminal.press_keys(DOWN * 2, "The number of agents")
        time_keys("key: change n in the form", RIGHT, "‹ 5 ›")
    print_results(size, latencies, cpu_usages, terminal.peak_memory_bytes)


def print_results(size, latencies, cpu_usages, peak_memory_bytes):
    print(f"\n{size[0]}x{size[1]}{'':<27}median ms  worst ms  median CPU ms")
    for label, samples in latencies.items():
        wall_seconds, cpu_seconds = zip(*samples, strict=True)
        print(f"{label:<32}{statistics.median(wall_seconds) * 1e3:>10.0f}{max(wall_seconds) * 1e3:>10.0f}", end="")
        print(f"{statistics.median(cpu_seconds) * 1e3:>15.0f}")
    for label, cpu_usage in cpu_usages.items():
        print(f"watching {label}: {cpu_usage:.1%} of a core")
    print(f"peak memory: {peak_memory_bytes / 1e6:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--lines", type=int, default=5_000_000)
    parser.add_argument("--watch", type=float, default=12, help="seconds of each CPU usage measurement")
    parser.add_argument("--size", action="append", help="default: 80x24 and 200x50")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        workspace = Workspace(Path(directory))
        agent_ids, step_count = build_workspace(workspace, options.runs, options.points, options.lines)
        print(f"{options.runs} runs, {options.points:,} points, {options.lines:,} lines a node")
        with simulate_training(workspace, agent_ids, step_count):
            for size in options.size or ("80x24", "200x50"):
                run_benchmark(workspace, tuple(map(int, size.split("x"))), options.lines, options.watch)


if __name__ == "__main__":
    main()
