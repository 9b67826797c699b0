"""Running the real `engine` command in a temporary workspace."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import tomli_w

from engine.api import Workspace
from engine.api.run_queries import load_run, open_corpus
from engine.api.runs import launch
from engine.api.runs.experiments import Experiment
from engine.api.runs.status import get_run_status
from engine.runner.processes import ATTEMPT_TAG_VARIABLE
from tests.support.paths import PROJECT_DIRECTORY

SAMPLE_DIRECTORY = PROJECT_DIRECTORY / "sample_data"
TINY_TRAINING = {"batch_size": 16, "warmup_steps": 10, "round_steps": 16, "dropout": 0.1}
TINY_MODEL = {"width": 32, "heads": 2, "feed_forward": 64, "encoder_layers": 1, "decoder_layers": 1}


def wait_until(condition, timeout=300, poll_interval=0.05):
    """Return the first truthy result of `condition`. `timeout` is in seconds, and only guards against a hang."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} seconds"
        time.sleep(poll_interval)
    return result


def read_file_lines(path):
    return Path(path).read_bytes().decode().split("\n")[:-1]


def write_lines(path, lines):
    Path(path).write_bytes("".join(f"{line}\n" for line in lines).encode())


def build_tagged_corpus(english, french, n, k):
    """Return the pairs of Algorithm 1 for tagging agents, computed independently of the planner."""
    pairs = Counter()
    for root_language, other_language, lines in (("en", "fr", english), ("fr", "en", french)):
        for level, line in itertools.product(range(1, k + 1), lines):
            for agents in itertools.permutations("ABCD"[:n], level):
                chain = [line]
                for agent, target in zip(agents, itertools.cycle((other_language, root_language)), strict=False):
                    chain.append(f"{agent}>{target} {chain[-1]}")
                source_line, target_line = chain[-2:]
                pairs[(source_line, target_line) if target == "fr" else (target_line, source_line)] += 1
    return pairs


class EngineRunner:
    """Calling an instance runs `engine` in `directory`. On exit, it kills every process of its workspace."""

    def __init__(self, directory):
        self.directory = Path(directory).resolve()
        self.workspace = Workspace(self.directory / "workspace")
        self.english = [f"english sentence {number}" for number in range(23)]
        self.french = [f"phrase française {number}" for number in range(17)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill_processes()

    def _build_process_options(self, **variables):
        return {"cwd": self.directory, "env": os.environ | {"MACD_WORKSPACE": str(self.workspace.path)} | variables}

    def _build_command(self, arguments):
        return [sys.executable, "-P", "-m", "engine", *map(str, arguments)]

    def __call__(self, *arguments, status=0, stdin=b"", variables=None):
        """Run `engine`, and assert that it exits with `status` and prints no traceback."""
        options = self._build_process_options(**(variables or {}))
        result = subprocess.run(self._build_command(arguments), input=stdin, capture_output=True, **options)
        result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        assert result.returncode == status, result.stdout + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def spawn_command(self, *arguments):
        return subprocess.Popen(
            self._build_command(arguments), stdout=subprocess.DEVNULL, **self._build_process_options()
        )

    def start_run(self, config, name, *overrides, until="corpus"):
        """Do what `engine run --detach` does, without the cost of a subprocess."""
        launch.start_run(self.workspace, Experiment.from_file(config, overrides), name, until)

    def resume_until_done(self, name, *overrides):
        launch.resume_run(self.workspace, name, overrides)
        self.wait_for_state(name, "done")

    def run_json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def get_status(self, name):
        return get_run_status(self.workspace, name)

    def get_tasks(self, name):
        return {task.id: task for task in self.get_status(name).tasks}

    def wait_for_state(self, name, state):
        wait_until(lambda: self.get_status(name).state not in ("queued", "running"), poll_interval=0.2)
        assert self.get_status(name).state == state, self.get_status(name)

    def write_config(self, document, name="config.toml"):
        (self.directory / name).write_text(tomli_w.dumps(document), encoding="utf-8")
        return self.directory / name

    def write_tagging_config(self, delay=0, **settings):
        """Configure fake_translator.py agents that take `delay` seconds for each six-line shard, and a tiny student."""
        shutil.copy(Path(__file__).with_name("fake_translator.py"), self.directory / "tagger.py")
        (self.directory / "delay").write_text(str(delay))
        write_lines(self.directory / "mono.en", self.english)
        write_lines(self.directory / "mono.fr", self.french)
        command = [sys.executable, "-S", "tagger.py", "{agent}", "{source}", "{target}"]
        document = {
            "preset": "demo",
            "data": {"languages": ["en", "fr"], "mono": ["mono.en", "mono.fr"]},
            "agent": {"kind": "command", "command": command},
            "student": TINY_MODEL | TINY_TRAINING | {"steps": 20},
            "translation": {"shard_lines": 6},
        }
        return self.write_config(document | settings)

    def write_neural_config(self, **settings):
        """Configure tiny `nmt` agents on part of the sample corpus. A full run takes about 30 seconds."""
        for language in ("en", "fr"):
            for split, line_count in (("mono", 1000), ("valid", 40), ("test", 40)):
                filename = f"{split}.{language}"
                write_lines(self.directory / filename, read_file_lines(SAMPLE_DIRECTORY / filename)[:line_count])
        splits = {split: [f"{split}.en", f"{split}.fr"] for split in ("mono", "valid", "test")}
        document = {
            "preset": "demo",
            "data": {"languages": ["en", "fr"], "synthetic": True} | splits,
            "agent": TINY_MODEL | TINY_TRAINING | {"steps": 160, "learning_rate": 8e-3, "embedding_epochs": 1},
            "student": TINY_TRAINING | {"steps": 120, "synthetic_share": 0.3, "synthetic_until": 0.5},
            "translation": {"shard_lines": 100, "beam": 2},
            "compute": {"checkpoint_seconds": 0.3, "device": "cpu"},
        }
        return self.write_config(document | settings)

    def export_corpus(self, name):
        self("export", name, "corpus", "--format", "text", "--out", self.directory / "out")
        texts = (read_file_lines(self.directory / "out" / f"corpus.{language}") for language in ("en", "fr"))
        return Counter(zip(*texts, strict=True))

    def read_corpus(self, name):
        """Return the same pairs as `export_corpus`, without the cost of a subprocess."""
        edges = open_corpus(self.workspace, load_run(self.workspace, name)).iterate_edges()
        return Counter(pair for _, edge in edges for pair in zip(edge["en"].lines, edge["fr"].lines, strict=True))

    def count_repeated_calls(self):
        """Count the calls in which a tagging agent received a shard that it had already received."""
        calls = self.read_calls()
        return len(calls) - len({(call["agent"], call["input"]) for call in calls})

    def build_expected_corpus(self, n=2, k=2):
        return build_tagged_corpus(self.english, self.french, n, k)

    def read_calls(self):
        path = self.directory / "calls.log"
        return [json.loads(line) for line in read_file_lines(path)] if path.exists() else []

    def add_program(self, monkeypatch, name, script):
        """Install the shell `script` as the program `name`, first on PATH."""
        path = self.directory / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        monkeypatch.setenv("PATH", str(path.parent), prepend=os.pathsep)
        return path

    def set_fault(self, fault):
        """Inject `fault` into the tagging agents, in the format of fake_translator.py. None clears it."""
        for path in (self.directory / "fault", *self.directory.glob("waiting-*")):
            path.unlink(missing_ok=True)
        if fault:
            (self.directory / "fault").write_text(fault)

    def wait_for_taggers(self, count=1):
        """Wait until the fault `wait` blocks at least `count` calls."""
        wait_until(lambda: len(list(self.directory.glob("waiting-*"))) >= count)

    def list_processes(self):
        """Return the processes that this runner started, directly or indirectly."""
        processes = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and self._is_workspace_process(process):
                    processes.append(process)
        return processes

    def _is_workspace_process(self, process):
        workspace = str(self.workspace.path)
        if workspace in process.cmdline():
            return True
        variables = process.environ()
        tagged_workspace = variables.get(ATTEMPT_TAG_VARIABLE, "").partition(" ")[2]
        return workspace in (variables.get("MACD_WORKSPACE"), tagged_workspace)

    def wait_for_processes_to_exit(self):
        wait_until(lambda: not self.list_processes(), timeout=60)

    def kill_processes(self):
        while processes := self.list_processes():
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.05)
