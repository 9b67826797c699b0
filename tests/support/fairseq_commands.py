"""Running the real fairseq, and exported scripts, for the tests."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from engine.fairseq.installation import LAUNCHER_COMMAND, is_installed

needs_fairseq = pytest.mark.skipif(not is_installed(), reason="fairseq is not installed; run `engine setup fairseq`")


def run_fairseq(command, *arguments):
    result = subprocess.run([*LAUNCHER_COMMAND, command, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def train_tiny_model(data_directory, output_directory, source, target, steps, flags=""):
    """Train for `steps` updates, and return the path of the checkpoint."""
    sizes = {"layers": 1, "embed-dim": 32, "ffn-embed-dim": 64, "attention-heads": 2}
    size_flags = [f"--{stack}-{name}={size}" for stack in ("encoder", "decoder") for name, size in sizes.items()]
    training_flags = "--optimizer adam --lr 1e-2 --batch-size 32 --dropout 0 --cpu --log-format none"
    training_flags += " --arch transformer --disable-validation --no-epoch-checkpoints --save-interval 1000"
    arguments = [data_directory, "-s", source, "-t", target, "--save-dir", output_directory, "--max-update", steps]
    run_fairseq("train", *arguments, *size_flags, *training_flags.split(), *flags.split())
    return output_directory / "checkpoint_last.pt"


def generate_translations(data_directory, checkpoint, source, target, *flags):
    """Return fairseq-generate's greedy output, in the order of the input."""
    arguments = [data_directory, "--path", checkpoint, "-s", source, "-t", target]
    output = run_fairseq("generate", *arguments, "--beam", 1, "--cpu", *flags)
    rows = [line.split("\t") for line in output.split("\n") if line.startswith("H-")]
    return [row[2] for row in sorted(rows, key=lambda row: int(row[0][2:]))]


def run_standalone(path, *arguments, text):
    """Run the exported script `path`, with the installed `engine` shadowed by a module that fails on import."""
    with TemporaryDirectory() as stub_directory:
        Path(stub_directory, "engine.py").write_text("raise ImportError('the script imported the installed package')")
        result = subprocess.run(
            [sys.executable, path, *map(str, arguments)],
            input=text.encode(),
            stdout=subprocess.PIPE,
            check=True,
            cwd=path.parent,
            env=os.environ | {"PYTHONPATH": stub_directory},
        )
    return result.stdout.decode()
