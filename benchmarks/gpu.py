"""Run the GPU path's tests, speed benchmark and end-to-end run on one GPU, and write the results as JSON.

    python benchmarks/gpu.py [--data DIRECTORY] [--languages de hsb] [--out gpu.json] [--parts tests speed run]

DIRECTORY holds parallel, mono, valid and test files of both languages, as in mono.de.gz. By default it is
$MACD_TEST_DATA/sorbian. The run has shortened training, unless --full is given.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from engine.runner.devices import list_visible_gpus

BENCHMARK_DIRECTORY = Path(__file__).parent
SHORT_AGENT_OVERRIDES = ("agent.steps=3000", "agent.embedding_epochs=1", "agent.lexicon_size=2500", "agent.rounds=0")
SHORT_STUDENT_OVERRIDES = ("student.steps=1500", "student.second_round=0", "compute.checkpoint_seconds=8")


def run_part(arguments: list[str | Path], results_path: Path) -> dict[str, Any]:
    start_time = time.monotonic()
    exit_status = subprocess.run([sys.executable, *arguments], cwd=BENCHMARK_DIRECTORY.parent, check=False).returncode
    part_results = json.loads(results_path.read_bytes()) if results_path.exists() else {}
    return part_results | {"exit_status": exit_status, "part_seconds": round(time.monotonic() - start_time)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path(os.environ.get("MACD_TEST_DATA", ".")) / "sorbian")
    parser.add_argument("--languages", nargs=2, default=["de", "hsb"])
    parser.add_argument("--out", type=Path, default=Path("gpu.json"))
    parser.add_argument("--parts", nargs="+", choices=("tests", "speed", "run"), default=["tests", "speed", "run"])
    parser.add_argument("--full", action="store_true")
    options = parser.parse_args()
    gpus = list_visible_gpus()
    if not gpus:
        parser.error("no GPU is visible")
    data_directory = options.data.resolve()
    parallel_paths = [path for language in options.languages for path in data_directory.glob(f"parallel.{language}*")]
    if len(parallel_paths) != 2 and options.parts != ["tests"]:
        languages = " and ".join(options.languages)
        parser.error(f"{data_directory} has no parallel text of {languages}; set --data or MACD_TEST_DATA")
    overrides = (
        [] if options.full else [f"--set={setting}" for setting in (*SHORT_AGENT_OVERRIDES, *SHORT_STUDENT_OVERRIDES)]
    )
    run_arguments = [data_directory, *options.languages, *overrides]
    os.environ.setdefault("MACD_FUSED_KERNELS", "1")
    results: dict[str, Any] = {"gpu": gpus[0].name}
    with TemporaryDirectory() as temporary_directory:
        for part in options.parts:
            results_path = Path(temporary_directory) / f"{part}.json"
            commands: dict[str, list[str | Path]] = {
                "tests": ["-m", "pytest", "-q", "-n", "8", "-m", "gpu", "tests/engine/neural"],
                "speed": [BENCHMARK_DIRECTORY / "gpu_speed.py", *parallel_paths, "--out", results_path],
                "run": [BENCHMARK_DIRECTORY / "gpu_run.py", *run_arguments, "--out", results_path],
            }
            results[part] = run_part(commands[part], results_path)
            options.out.write_text(json.dumps(results, indent=2))
    sys.exit(any(results[part]["exit_status"] for part in options.parts))


if __name__ == "__main__":
    main()
