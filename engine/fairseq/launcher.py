"""Runs fairseq's commands on current Python and torch: `python -m engine.fairseq.launcher train ARGUMENTS`.

It patches the interpreter that it runs in, so it is only ever a subprocess.
"""

import json
import math
import multiprocessing
import os
import signal
import sys
from typing import Any
from unittest import mock

from engine.errors import UserError
from engine.fairseq.compatibility import import_command
from engine.fairseq.installation import require_fairseq

_FAIRSEQ_COMMANDS = ("train", "generate", "interactive", "preprocess", "validate")
STEPWISE_TRAIN_COMMAND = "stepwise-train"


def _allow_precision_change(train: Any) -> None:
    """Make --restore-file accept a checkpoint that was saved with or without --fp16."""
    from engine.fairseq.optimizer_state import convert_optimizer_state

    load_checkpoint = train.Trainer.load_checkpoint
    read_checkpoint = train.checkpoint_utils.load_checkpoint_to_cpu

    def load_converted_checkpoint(trainer: Any, path: str, reset_optimizer: bool, *args: Any, **kwargs: Any) -> Any:
        def read_and_convert(*args: Any, **kwargs: Any) -> Any:
            checkpoint = read_checkpoint(*args, **kwargs)
            if not reset_optimizer and "last_optimizer_state" in checkpoint:
                convert_optimizer_state(checkpoint, trainer)
            return checkpoint

        with mock.patch.object(train.checkpoint_utils, "load_checkpoint_to_cpu", read_and_convert):
            return load_checkpoint(trainer, path, reset_optimizer, *args, **kwargs)

    train.Trainer.load_checkpoint = load_converted_checkpoint


def _kill_data_loader_workers() -> None:
    """They have SIGTERM blocked, so multiprocessing would wait for them forever at exit."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # torch's handler raises when a worker is killed
    for worker in multiprocessing.active_children():
        worker.kill()


def _train_stepwise() -> None:
    """Run fairseq-train. After each update, write a `StepReport` as JSON to stdout, and wait for a request on stdin."""
    # The parent receives these signals too, and requests a checkpoint. SIG_IGN would not protect the DataLoader
    # workers, which install their own SIGTERM handler but inherit the mask.
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT))
    report_stream = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    train = import_command("train")
    _allow_precision_change(train)
    train_step = train.Trainer.train_step
    last_update: dict[str, float] = {}

    def run_and_record_step(trainer: Any, samples: list[Any]) -> Any:
        output = train_step(trainer, samples)
        last_update.clear()
        if output is not None:  # otherwise fairseq skipped the update
            last_update["nll_loss"] = float(output["nll_loss"]) * math.log(2)  # fairseq counts in bits
            last_update["sentence_count"] = sum(sample["nsentences"] for sample in samples)
            last_update["token_count"] = sum(sample["ntokens"] for sample in samples)
        return output

    def report_and_await_request(
        _settings: Any, trainer: Any, _task: Any, batches: Any, *_: Any
    ) -> tuple[list[None], bool]:
        if last_update:
            print(json.dumps({"step": trainer.get_num_updates(), **last_update}), file=report_stream, flush=True)
            while path := _read_request():
                trainer.consolidate_optimizer()
                trainer.save_checkpoint(path, {"train_iterator": batches.state_dict()})
                print(json.dumps({"saved": path}), file=report_stream, flush=True)
        return [None], False  # no validation loss, and training continues

    train.Trainer.train_step = run_and_record_step
    train.validate_and_save = report_and_await_request
    try:
        train.cli_main()
    finally:
        _kill_data_loader_workers()


def _read_request() -> str | None:
    """Return the path at which to save a checkpoint, or None to run the next step. Exit at the end of the input."""
    line = sys.stdin.readline()
    if not line:
        sys.exit(0)
    checkpoint_path: str | None = json.loads(line)
    return checkpoint_path


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in (*_FAIRSEQ_COMMANDS, STEPWISE_TRAIN_COMMAND):
        sys.exit(f"usage: python -m engine.fairseq.launcher {{{','.join(_FAIRSEQ_COMMANDS)}}} [fairseq's arguments]")
    try:
        require_fairseq()
    except UserError as error:
        sys.exit(f"error: {error}")
    name = sys.argv.pop(1)
    if name == STEPWISE_TRAIN_COMMAND:
        _train_stepwise()
    else:
        import_command(name).cli_main()


if __name__ == "__main__":
    main()
