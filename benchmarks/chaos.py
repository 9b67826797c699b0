"""Send SIGKILL to runs of tagging agents at random times, and check their results: `python benchmarks/chaos.py`."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.engine_runner import EngineRunner
from tests.support.failure_injection import inject_failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    start_time = time.monotonic()
    with tempfile.TemporaryDirectory() as directory, EngineRunner(directory) as engine:
        report = inject_failures(engine, options.kills, options.seed)
        leaked_process_count = len(engine.list_processes())
    kills_by_target = ", ".join(f"{target} {count}" for target, count in report.kill_counts.items())
    print(f"{report.kill_counts.total()} kills: {kills_by_target}")
    print(f"{report.run_count} runs, {report.shard_count} shards, {time.monotonic() - start_time:.0f} s")
    print(f"shards restarted after a kill: {report.repeated_call_count}")
    print(f"finished shards lost or rewritten, incorrect corpora and leftover files: {len(report.errors)}")
    print(f"leaked processes: {leaked_process_count}", *report.errors, sep="\n")
    sys.exit(bool(report.errors or leaked_process_count))


if __name__ == "__main__":
    main()
