"""Compare the native trainer's throughput with fairseq-train's on one core, with the same model, data and batch size.

    python benchmarks/training.py SOURCE TARGET [--layers 3] [--width 256] [--seconds 15]

SOURCE and TARGET are a parallel text. Start-up, warm-up steps and checkpoints are not counted for either. fairseq runs
in float32, its fastest precision on a CPU: its --bf16 needs a TPU.
"""

import argparse
import itertools
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from engine.config.transformer import Training
from engine.fairseq.installation import require_fairseq
from engine.fairseq.trainer import FairseqTrainer
from engine.formats.fairseq.dataset import write_data_directory
from engine.neural.data.examples import Examples
from engine.neural.data.sentences import SentenceEncoder
from engine.neural.device import select_precision
from engine.neural.model.transformer import Transformer
from engine.neural.model_config import ModelSpec
from engine.neural.training.sampling import ExampleBuilder, SamplingWindow
from engine.neural.training.trainer import Trainer
from engine.students.fairseq.arguments import build_training_arguments
from engine.students.fairseq.spec import FairseqStudent
from engine.text.reading import read_parallel
from engine.text.subwords import SubwordTokenizer
from engine.text.vocabulary import collect_target_vocabulary_ids, count_words, train_joint_subwords

LANGUAGES = ["source", "target"]
WARM_UP_STEPS = 3
DROPOUT = 0.1


class BenchmarkTimeout(Exception):
    pass


class ThroughputMeter:
    """Measures sentences per second after the warm-up steps. Implements `TrainingObserver`."""

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._start_time = 0.0
        self._sentence_count = 0
        self.sentences_per_second = 0.0

    def report_progress(self, step: int, sentence_count: int) -> None:
        if step <= WARM_UP_STEPS:
            self._start_time = time.perf_counter()
            return
        self._sentence_count += sentence_count
        elapsed = time.perf_counter() - self._start_time
        self.sentences_per_second = self._sentence_count / elapsed
        if elapsed > self._timeout_seconds:
            raise BenchmarkTimeout

    def is_stop_requested(self) -> bool:
        return False

    def report_checkpoint(self) -> None: ...
    def report_metrics(self, step: int, values: dict[str, float]) -> None: ...


def run_native(
    spec: ModelSpec,
    subwords: SubwordTokenizer,
    texts: list[list[str]],
    batch_size: int,
    meter: ThroughputMeter,
    scratch_directory: Path,
) -> None:
    pairs: Iterator[tuple[str, ...]] = itertools.cycle(zip(*texts, strict=True))
    encoder = SentenceEncoder(subwords)

    def sample_window(window: SamplingWindow) -> ExampleBuilder:
        parallel_lines = zip(*itertools.islice(pairs, window.sentence_count), strict=True)
        sources, targets = (encoder.encode(lines).to_tokens() for lines in parallel_lines)
        return lambda _generator, _process_group: Examples.create(sources, targets, 1, "translation")

    config = Training(batch_size=batch_size, dropout=DROPOUT)
    trainer = Trainer(Transformer(spec, config.dropout), config, 1, scratch_directory)
    trainer.train(sample_window, meter, None, checkpoint_seconds=1e9)


def run_fairseq(arguments: list[str], meter: ThroughputMeter) -> None:
    with FairseqTrainer([*arguments, "--cpu"], threads=1) as trainer:
        while update := trainer.train_step():
            meter.report_progress(update.step, update.sentence_count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("texts", type=Path, nargs=2)
    for name, default in (("layers", 3), ("width", 256), ("vocabulary", 4000), ("batch", 48), ("seconds", 15)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    require_fairseq()
    torch.set_num_threads(1)
    texts = read_parallel(options.texts)
    word_counts = list(map(count_words, texts))
    subwords = train_joint_subwords(word_counts, options.vocabulary)
    shape = {"encoder_layers": options.layers, "decoder_layers": options.layers, "width": options.width}
    shape |= {"heads": 4, "feed_forward": 4 * options.width, "max_length": 250}
    spec = ModelSpec(LANGUAGES, len(subwords), collect_target_vocabulary_ids(subwords, word_counts), **shape)
    precision = select_precision(torch.device("cpu"))
    native_meter = ThroughputMeter(options.seconds)
    fairseq_meter = ThroughputMeter(options.seconds)
    with TemporaryDirectory() as name:
        with suppress(BenchmarkTimeout):
            run_native(spec, subwords, texts, options.batch, native_meter, Path(name))
        data_directory = Path(name) / "data"
        write_data_directory(data_directory, LANGUAGES, [texts], subwords, spec.max_length)
        student = FairseqStudent(**shape, batch_size=options.batch, dropout=DROPOUT)
        with suppress(BenchmarkTimeout):
            run_fairseq(build_training_arguments(student, data_directory, "source", "target", 1), fairseq_meter)
    mean_target_length = sum(len(subwords.encode(line)) + 1 for line in texts[1]) / len(texts[1])
    print(f"{options.layers}+{options.layers} layers of {spec.width}, {spec.pieces} pieces, batch {options.batch}")
    for system, meter in ((f"ours, {precision}", native_meter), ("fairseq-train", fairseq_meter)):
        tokens_per_second = meter.sentences_per_second * mean_target_length
        speedup = native_meter.sentences_per_second / meter.sentences_per_second
        print(f"{system:22} {tokens_per_second:6.0f} target pieces/s   ours is {speedup:.2f}x")


if __name__ == "__main__":
    main()
