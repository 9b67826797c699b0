"""CPU time and peak memory of each stage whose work grows with the corpus, at n=2, k=2.

    python benchmarks/scale.py --lines 500000

The text is generated, with the line lengths of news, and the agents are `tr`. Workers are sampled ten times a
second, so each one's time is underestimated by up to 0.1 s. At 5,000,000 lines it needs about 20 GB of disk.
"""

import argparse
import os
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from engine.api import Workspace
from engine.api.results.report import build_report
from engine.api.run_queries import load_run, open_corpus
from engine.api.runs.status import get_run_status

RUN_NAME = "scale"
CONFIG = """
[data]
languages = ["en", "fr"]
mono = ["mono.en", "mono.fr"]

[agent]
kind = "command"
command = ["tr", "a-z", "b-za"]

[compute]
cores = 1
"""
LETTERS = {"en": "abcdefghijklmnopqrstuvwxyz", "fr": "aaeeiioouubcdfglmnprstvqjxé"}
WORKER_STAGES = {"translate": "shard and cross-translate", "analyse": "count duplicates"}
VOCABULARY_SIZE = 200_000
BLOCK_LINES = 10_000
MAX_SAMPLED_PAIRS = 500_000  # more than the student shuffles at once, so its memory reaches its peak


def generate_corpora(directory: Path, line_count: int) -> None:
    """Write `line_count` lines per language, each of 5 to 40 words with a Zipf distribution."""
    import numpy as np

    for seed, (language, letters) in enumerate(LETTERS.items()):
        spelling_generator = random.Random(seed)
        generator = np.random.default_rng(seed)
        lengths = (2 + len(str(rank)) for rank in range(VOCABULARY_SIZE))
        words = np.array(["".join(spelling_generator.choices(letters, k=length)) for length in lengths], dtype=object)
        with (directory / f"mono.{language}").open("w", encoding="utf-8") as file:
            for start in range(0, line_count, BLOCK_LINES):
                line_ends = generator.integers(5, 41, min(BLOCK_LINES, line_count - start)).cumsum().tolist()
                text = words[(VOCABULARY_SIZE ** generator.random(line_ends[-1])).astype(int) - 1].tolist()
                spans = zip([0, *line_ends], line_ends, strict=False)
                file.writelines(f"{' '.join(text[first:last]).capitalize()}.\n" for first, last in spans)


def sample_training_pairs(directory: Path, line_count: int) -> None:
    """Draw pairs from all of D as the student does, without training on them."""
    import numpy as np

    from engine.neural.training.sampling import SamplingWindow
    from engine.students.native.pair_sampler import PairSampler
    from engine.students.native.spec import NativeStudent
    from engine.text.pretokenizer import split_words
    from engine.text.subwords import SubwordTokenizer, train_subwords

    workspace = Workspace(directory / "workspace")
    corpus = open_corpus(workspace, load_run(workspace, RUN_NAME))
    sample = (line for language in LETTERS for line in corpus.open_root(language)[:1000])
    subwords = SubwordTokenizer(train_subwords(Counter(word for line in sample for word in split_words(line)), 8000))
    sampler = PairSampler(corpus, "fr", subwords, 500, NativeStudent(synthetic_share=1), seed=1)
    for pair_offset in range(0, min(line_count, MAX_SAMPLED_PAIRS), 1000):
        sampler(SamplingWindow(0, pair_offset, 1000, np.random.default_rng(pair_offset)))


def measure_process(*arguments: object) -> tuple[float, int]:
    """Run Python with `arguments`, and return its CPU seconds and peak memory in bytes."""
    process = subprocess.Popen([sys.executable, "-P", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {process.args!r}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure_workers(workspace: Workspace) -> dict[str, tuple[float, int]]:
    """Return the CPU seconds and peak memory by stage. The run has one core, so its workers run in sequence."""
    seconds: dict[str, dict[int, float]] = {kind: {} for kind in WORKER_STAGES}
    peaks = dict.fromkeys(WORKER_STAGES, 0)
    while (status := get_run_status(workspace, RUN_NAME)).state in ("queued", "running"):
        for task in status.tasks:
            if task.pid and task.kind in WORKER_STAGES:
                with suppress(psutil.Error):
                    worker = psutil.Process(task.pid)
                    while worker.status() != psutil.STATUS_ZOMBIE:
                        peaks[task.kind] = max(peaks[task.kind], worker.memory_info().rss)
                        seconds[task.kind][task.pid] = sum(worker.cpu_times()[:4])  # including children
                        time.sleep(0.1)
        time.sleep(0.1)
    if status.state != "done":
        sys.exit(f"the run is {status.state}: {status.error}")
    return {stage: (sum(seconds[kind].values()), peaks[kind]) for kind, stage in WORKER_STAGES.items()}


def print_row(stage: str, item_count: int, seconds: float, peak: int) -> None:
    print(
        f"{stage:<28}{item_count:>12,}{seconds:>9.1f}{seconds / item_count * 1e6:>10.2f}{peak / 1e6:>9.0f}", flush=True
    )


def run_benchmark(directory: Path, line_count: int) -> None:
    workspace = Workspace(directory / "workspace")
    pair_count = 8 * line_count
    os.environ["MACD_WORKSPACE"] = str(workspace.path)
    (directory / "scale.toml").write_text(CONFIG)
    step_arguments = (__file__, "--lines", line_count, "--directory", directory, "--step")
    measure_process(*step_arguments, "generate")
    byte_count = sum(path.stat().st_size for path in directory.glob("mono.*"))
    print(f"{line_count:,} lines per language, {byte_count / 1e6:,.0f} MB of text")
    print(f"{'stage':<28}{'lines/pairs':>12}{'CPU s':>9}{'µs each':>10}{'peak MB':>9}")
    run_arguments = (
        "-m",
        "engine",
        "run",
        directory / "scale.toml",
        "--name",
        RUN_NAME,
        "--until",
        "corpus",
        "--detach",
    )
    print_row("prepare", 2 * line_count, *measure_process(*run_arguments))
    try:
        for stage, usage in measure_workers(workspace).items():
            print_row(stage, pair_count, *usage)
    except KeyboardInterrupt:
        measure_process("-m", "engine", "stop", RUN_NAME)
        raise
    print_row("feed the student", min(line_count, MAX_SAMPLED_PAIRS), *measure_process(*step_arguments, "feed"))
    print_row(
        "export as text",
        pair_count,
        *measure_process("-m", "engine", "export", RUN_NAME, "corpus", "--out", directory / "out"),
    )
    corpus = build_report(workspace, RUN_NAME)["corpus"]
    print(f"{corpus['pairs']:,} pairs, {corpus['duplicates']:,} duplicates (about half, as the agents are the same)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lines", type=int, default=500_000, help="monolingual lines per language")
    parser.add_argument("--directory", type=Path, help="the parent of the temporary directory")
    parser.add_argument("--step", choices=["generate", "feed"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        run_step = {"generate": generate_corpora, "feed": sample_training_pairs}[options.step]
        run_step(options.directory, options.lines)
        return
    with TemporaryDirectory(prefix="macd-scale-", dir=options.directory) as directory:
        run_benchmark(Path(directory).resolve(), options.lines)


if __name__ == "__main__":
    main()
