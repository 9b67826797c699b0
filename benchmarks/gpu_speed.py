"""Training and beam-5 decoding on one GPU, against bfloat16 eager torch with sorted token batches.

    MACD_FUSED_KERNELS=1 python benchmarks/gpu_speed.py SOURCE TARGET [--sizes SIZE ...] [--profile]

SOURCE and TARGET are a parallel text of over 20,000 lines. Each model trains on it, and then translates lines that it
has not seen. Both implementations use the same model, tokens per step and target vocabulary. Tokenization is not
timed. The decoding baseline runs at several batch sizes, and the fastest is reported.
"""

import argparse
import gc
import json
import random
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from engine.agents.nmt.spec import NmtAgent
from engine.analysis.scores import compute_bleu
from engine.config.transformer import Architecture, Training
from engine.neural.data.examples import Examples
from engine.neural.data.sentences import SentenceEncoder
from engine.neural.model.transformer import Transformer
from engine.neural.model_config import ModelSpec, SequenceGenerator
from engine.neural.search.torch_generator import TorchGenerator
from engine.neural.training.sampling import ExampleBuilder, SamplingWindow
from engine.neural.training.trainer import Trainer
from engine.students.native.spec import NativeStudent
from engine.text.reading import read_parallel
from engine.text.subwords import BOS, EOS, PAD, SubwordTokenizer
from engine.text.vocabulary import collect_target_vocabulary_ids, count_words, train_joint_subwords

BEAM_SIZE = 5
WARM_UP_LINES = 4000
DECODED_LINES = 10_000
BASELINE_WARM_UP_STEPS = 10
BASELINE_STEPS = 60
BLEU_LINES = 2000
BASELINE_BATCH_TOKENS = (40_000, 160_000, 640_000)
"""Source tokens times the beam size."""
SETTINGS_BY_SIZE: dict[str, dict[str, Any]] = {
    "gpu": NmtAgent.presets["gpu"] | {"steps": 1200},
    "paper-agent": NmtAgent.presets["paper-wmt"] | {"steps": 1500},
    "paper-student": NativeStudent.presets["paper-wmt"] | {"steps": 400},
}
# Enough for hypotheses of realistic lengths within those few steps. Only `pre_norm` changes the work of a step.
FAST_CONVERGENCE_SETTINGS: dict[str, Any] = {
    "pre_norm": True,
    "schedule": "linear",
    "warmup_steps": 100,
    "learning_rate": 7e-4,
}


@dataclass
class Corpus:
    subwords: SubwordTokenizer
    target_vocabulary_ids: list[list[int]]
    examples: Examples


def read_clock() -> float:
    torch.cuda.synchronize()
    return time.perf_counter()


class StepTimer:
    """A `TrainingObserver` that times the last three quarters of `steps`, and stops before the final checkpoint."""

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._start_time = 0.0
        self._sentence_count = 0

    def report_progress(self, step: int, sentence_count: int) -> None:
        self._sentence_count += sentence_count
        if step == self._steps // 4:
            self._start_time = read_clock()
            self._sentence_count = 0
        if step == self._steps:
            raise TimingFinished(self._sentence_count / (read_clock() - self._start_time))

    def is_stop_requested(self) -> bool:
        return False

    def report_checkpoint(self) -> None: ...
    def report_metrics(self, step: int, values: dict[str, float]) -> None: ...


class TimingFinished(Exception):
    """Raised with the training speed, in sentences per second."""


def time_trainer(trainer: Trainer, examples: Examples, steps: int) -> float:
    def sample_window(window: SamplingWindow) -> ExampleBuilder:
        sampled_examples = examples.take(window.generator.integers(len(examples), size=window.sentence_count))
        return lambda _generator, _process_group: sampled_examples

    try:
        trainer.train(sample_window, StepTimer(steps), None, checkpoint_seconds=1e9)
    except TimingFinished as finished:
        return float(finished.args[0])
    raise AssertionError("StepTimer did not raise TimingFinished")


def time_baseline_training(model: Transformer, examples: Examples, batch_size: int) -> float:
    """Return the sentences per second, with batches preloaded on the GPU, no synchronization and no EMA model."""
    order = np.lexsort((examples.targets.lengths, np.maximum(examples.sources.lengths, examples.targets.lengths)))
    batch_numbers = np.cumsum(examples.target_token_counts[order]) // (batch_size * examples.target_token_counts.mean())
    all_batches = np.split(order, np.flatnonzero(np.diff(batch_numbers)) + 1)
    batches: list[list[Tensor]] = []
    for batch in map(examples.take, random.Random(0).choices(all_batches, k=BASELINE_WARM_UP_STEPS + BASELINE_STEPS)):
        sequences = batch.sources.append(EOS), batch.targets.prepend(BOS), batch.targets.append(EOS)
        batches.append([torch.from_numpy(rows.to_matrix(PAD)).cuda() for rows in sequences])
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)

    def run_steps(batches: Sequence[list[Tensor]]) -> float:
        for sources, decoder_inputs, targets in batches:
            with torch.autocast("cuda", torch.bfloat16):
                states = model.decode(decoder_inputs, model.encode(sources), 1)
                logits = functional.linear(states, *model.get_output_layer(1))
                labels = model.output_rows[1, targets.flatten()]
                loss = functional.cross_entropy(logits.flatten(0, 1), labels, ignore_index=-1, label_smoothing=0.1)
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        return read_clock()

    start_time = run_steps(batches[:BASELINE_WARM_UP_STEPS])
    timed_batches = batches[BASELINE_WARM_UP_STEPS:]
    seconds = run_steps(timed_batches) - start_time
    token_count = sum(int((targets != PAD).sum()) for _, _, targets in timed_batches)
    return float(token_count / examples.target_token_counts.mean() / seconds)


def time_decoding(generator: SequenceGenerator, sources: list[list[int]]) -> tuple[float, list[list[int]]]:
    start_time = read_clock()
    outputs = list(generator.decode(sources, 1, BEAM_SIZE))
    return len(sources) / (read_clock() - start_time), outputs


def print_profile(function: Callable[[], object]) -> None:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        function()
    events = sorted(profile.key_averages(), key=lambda event: -event.self_device_time_total)
    print(f"{sum(event.self_device_time_total for event in events) / 1000:8.1f} ms in total", file=sys.stderr)
    for event in events[:40]:
        print(f"{event.self_device_time_total / 1000:8.1f} ms {event.count:6} x {event.key[:190]}", file=sys.stderr)


def measure_size(
    settings: dict[str, Any], corpus: Corpus, scratch_directory: Path, is_profiled: bool
) -> dict[str, Any]:
    settings = settings | FAST_CONVERGENCE_SETTINGS
    architecture = {key: settings[key] for key in Architecture.model_fields.keys() - {"vocabulary"}}
    spec = ModelSpec(["source", "target"], len(corpus.subwords), corpus.target_vocabulary_ids, **architecture)
    config = Training(**{key: value for key, value in settings.items() if key in Training.model_fields})
    lengths = np.maximum(corpus.examples.sources.lengths, corpus.examples.targets.lengths)
    usable_indices = np.random.default_rng(0).permutation(np.flatnonzero(lengths <= spec.max_length))
    warm_up, held_out, training = map(
        corpus.examples.take, np.split(usable_indices, [WARM_UP_LINES, WARM_UP_LINES + DECODED_LINES])
    )
    with torch.device("cuda"):
        model = Transformer(spec, config.dropout).cuda()
    trainer = Trainer(model, config, 1, scratch_directory)
    training_rate = time_trainer(trainer, training, config.steps)

    sources = list(held_out.sources)
    generator = trainer.get_generator()
    first_call_rate, _ = time_decoding(generator, list(training.sources[:DECODED_LINES]))
    decoding_rate, outputs = time_decoding(generator, sources)
    if is_profiled:
        print_profile(lambda: generator.decode(sources, 1, BEAM_SIZE))
    baseline = TorchGenerator(trainer.ema_model, "bfloat16")
    baseline.max_batch_tokens = BASELINE_BATCH_TOKENS[-1]
    baseline.decode(list(warm_up.sources), 1, BEAM_SIZE)
    baseline_rates = {}
    for max_batch_tokens in BASELINE_BATCH_TOKENS:
        baseline.max_batch_tokens = max_batch_tokens
        baseline_rates[max_batch_tokens], baseline_outputs = time_decoding(baseline, sources)
    if is_profiled:
        trainer.step -= 20
        print_profile(lambda: time_trainer(trainer, training, config.steps))
    baseline_training_rate = time_baseline_training(model, training, config.batch_size)

    def detokenize_lines(sentences: Sequence[list[int]]) -> list[str]:
        return [corpus.subwords.decode(token_ids) for token_ids in sentences[:BLEU_LINES]]

    references = detokenize_lines(held_out.targets)
    return {
        "model": f"{spec.encoder_layers}+{spec.decoder_layers} layers of {spec.width}, {spec.pieces} pieces",
        "target_tokens_per_step": round(config.batch_size * training.target_token_counts.mean()),
        "training": {
            "sentences_per_second": round(training_rate),
            "baseline": round(baseline_training_rate),
            "ratio": round(training_rate / baseline_training_rate, 2),
        },
        "decoding": {
            "sentences_per_second": round(decoding_rate),
            "first_call": round(first_call_rate),
            "baseline_by_batch_tokens": {tokens: round(rate) for tokens, rate in baseline_rates.items()},
            "ratio": round(decoding_rate / max(baseline_rates.values()), 2),
            "bleu": round(compute_bleu(detokenize_lines(outputs), references, "13a"), 2),
            "baseline_bleu": round(compute_bleu(detokenize_lines(baseline_outputs), references, "13a"), 2),
        },
    }


def measure_speeds(paths: Sequence[Path], sizes: Sequence[str], is_profiled: bool = False) -> dict[str, Any]:
    texts = read_parallel(paths)
    word_counts = list(map(count_words, texts))

    @cache
    def encode_corpus(vocabulary_size: int) -> Corpus:
        subwords = train_joint_subwords(word_counts, vocabulary_size)
        sources, targets = (SentenceEncoder(subwords).encode(lines).to_tokens() for lines in texts)
        return Corpus(
            subwords,
            collect_target_vocabulary_ids(subwords, word_counts),
            Examples.create(sources, targets, 1, "translation"),
        )

    results = {}
    for size in sizes:
        with TemporaryDirectory() as temporary_directory:
            results[size] = measure_size(
                SETTINGS_BY_SIZE[size],
                encode_corpus(SETTINGS_BY_SIZE[size]["vocabulary"]),
                Path(temporary_directory),
                is_profiled,
            )
        print(size, json.dumps(results[size]), flush=True)
        gc.collect()
        torch.cuda.empty_cache()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("texts", type=Path, nargs=2)
    parser.add_argument("--sizes", nargs="+", choices=SETTINGS_BY_SIZE, default=list(SETTINGS_BY_SIZE))
    parser.add_argument("--profile", action="store_true", help="list the kernels that take the most time")
    parser.add_argument("--out", type=Path, help="write the results to this JSON file")
    options = parser.parse_args()
    results = measure_speeds(options.texts, options.sizes, options.profile)
    if options.out:
        options.out.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
