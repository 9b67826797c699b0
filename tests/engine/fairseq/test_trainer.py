"""fairseq-train as a subprocess: its DataLoader workers, and resuming under another precision."""

import signal
from collections import Counter
from dataclasses import asdict

import psutil
import pytest

from engine.errors import TaskError
from engine.fairseq.trainer import FairseqTrainer
from engine.formats.fairseq.dataset import write_data_directory
from engine.students.fairseq.arguments import build_training_arguments
from engine.students.fairseq.spec import FairseqStudent
from engine.text.subwords import SubwordTokenizer, train_subwords
from tests.support.engine_runner import SAMPLE_DIRECTORY, TINY_MODEL, read_file_lines, wait_until
from tests.support.fairseq_commands import needs_fairseq

pytestmark = needs_fairseq

# fairseq stores the flat float32 parameters of --fp16 under the index of the current GPU. A CPU tensor's is None.
FP16_ON_CPU = "import torch\ntorch.cuda.current_device = lambda: None\n"


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fairseq-trainer")
    corpora = [read_file_lines(SAMPLE_DIRECTORY / f"test.{language}") for language in ("en", "fr")]
    subwords = SubwordTokenizer(train_subwords(Counter(" ".join(corpora[0] + corpora[1]).split()), 500))
    write_data_directory(directory / "data", ["en", "fr"], [corpora], subwords, 80)
    (directory / "fp16_on_cpu").mkdir()
    (directory / "fp16_on_cpu/__init__.py").write_text(FP16_ON_CPU)
    settings = FairseqStudent(**TINY_MODEL, steps=20, warmup_steps=2, batch_size=16, dropout=0, learning_rate=1e-2)
    flags = ["--cpu", f"--user-dir={directory / 'fp16_on_cpu'}", "--fp16-init-scale=1"]
    return build_training_arguments(settings, directory / "data", "en", "fr", 1) + flags


@pytest.mark.parametrize(
    ("saving_flags", "resuming_flags"), [([], ["--fp16"]), (["--fp16"], [])], ids=["to float16", "to float32"]
)
def test_training_resumes_under_another_precision_with_its_optimizer_state(
    arguments, tmp_path, saving_flags, resuming_flags
):
    checkpoint = tmp_path / "checkpoint.pt"
    with FairseqTrainer(arguments + saving_flags, 1) as trainer:
        for _ in range(6):
            trainer.train_step()
        trainer.save_checkpoint(checkpoint)
        expected = [asdict(trainer.train_step()) for _ in range(5)]
    with FairseqTrainer([*arguments, *resuming_flags, f"--restore-file={checkpoint}"], 1) as trainer:
        actual = [asdict(trainer.train_step()) for _ in range(5)]
    assert actual == [pytest.approx(update, abs=0.005) for update in expected]


def list_trainer_processes(arguments):
    return [process for process in psutil.Process().children(recursive=True) if arguments[0] in process.cmdline()]


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_default_data_loader_worker_survives_sigterm_and_exits_with_the_trainer(arguments, tmp_path):
    with FairseqTrainer(arguments, 1) as trainer:
        trainer.train_step()
        processes = list_trainer_processes(arguments)
        assert len(processes) == 2
        for process in processes:  # as Slurm does when it preempts a job
            process.send_signal(signal.SIGTERM)
        assert [trainer.train_step().step for _ in range(19)] == list(range(2, 21))
        trainer.save_checkpoint(tmp_path / "checkpoint.pt")
    assert (tmp_path / "checkpoint.pt").exists()
    wait_until(lambda: all(map(has_exited, processes)), 60)


def test_an_error_in_the_trainer_is_reported_although_its_data_loader_worker_blocks_sigterm(arguments, tmp_path):
    (tmp_path / "file").touch()
    with FairseqTrainer(arguments, 1) as trainer, pytest.raises(TaskError, match="ended early, with status 1"):
        trainer.train_step()
        trainer.save_checkpoint(tmp_path / "file/checkpoint.pt")
