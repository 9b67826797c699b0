"""Tests of the Transformer, the training loop and the sequence generators, on each available device."""

import math
import random
from collections import Counter
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional

from engine.errors import StopRequested, TaskError
from engine.neural.data.batches import form_packed_steps, form_padded_steps, pad_token_ids
from engine.neural.data.examples import Examples
from engine.neural.model.transformer import Transformer
from engine.neural.model_config import ModelSpec, compute_max_output_length
from engine.neural.search.torch_generator import TorchGenerator
from engine.neural.training.distributed import ProcessGroup
from engine.neural.training.loss import compute_smoothed_cross_entropy
from engine.neural.training.masked_lm import MaskedLmSampler, copy_encoder_into_decoder
from engine.neural.training.monolingual import MonolingualCorpus
from engine.neural.training.optimizer import compute_learning_rate
from engine.neural.training.sampling import SamplingWindow
from engine.neural.training.trainer import Trainer
from engine.text.subwords import BOS, EOS, MASK, PAD, SubwordTokenizer, train_subwords

pytestmark = pytest.mark.xdist_group("neural")
SPEC = ModelSpec(["en", "fr"], 24, [[EOS, *range(4, 14)], [EOS, *range(14, 24)]], 1, 1, 32, 2, 64, 20)
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, requires_gpu])]


def create_config(**overrides):
    settings = {"steps": 300, "batch_size": 32, "round_steps": 10, "learning_rate": 8e-3, "schedule": "linear"}
    settings |= {"warmup_steps": 10, "weight_decay": 0.0, "label_smoothing": 0.1, "average_decay": 0.9}
    return SimpleNamespace(**settings | overrides)


def generate_sources(count, generator):
    return [sorted(generator.sample(range(4, 14), generator.randint(1, 6))) for _ in range(count)]


def shift_token_ids(source):
    return [token_id + 10 for token_id in source]


def sample_shift_task(window):
    """Sample a toy task whose target is the source with 10 added to each token id."""
    sources = generate_sources(window.sentence_count, random.Random(window.first_step))
    return lambda *_: Examples.from_records([(source, shift_token_ids(source), 1, "translation") for source in sources])


def create_window(sentence_count):
    return SamplingWindow(0, 0, sentence_count, np.random.default_rng(0))


class RecordingObserver:
    def __init__(self, stop_step=None):
        self.stop_step = stop_step
        self.step = 0
        self.losses = {}

    def is_stop_requested(self):
        return self.step == self.stop_step

    def report_checkpoint(self):
        pass

    def report_progress(self, step, sentence_count):
        self.step = step

    def report_metrics(self, step, values):
        self.losses[step] = values


def create_trainer(directory, device="cpu", seed=1, dropout=0.0, spec=SPEC, **overrides):
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    trainer = Trainer(Transformer(spec, dropout).to(device), create_config(**overrides), seed, directory)
    if not trainer.restore_checkpoint():
        trainer.initialize_weights(lambda model: None, RecordingObserver())
    return trainer


def run_training(trainer, sampler=sample_shift_task, stop_step=None):
    observer = RecordingObserver(stop_step)
    trainer.train(sampler, observer, None, checkpoint_seconds=math.inf)
    return observer


@pytest.fixture(scope="module", params=DEVICES)
def converged_trainer(request, tmp_path_factory):
    trainer = create_trainer(tmp_path_factory.mktemp("converged"), request.param, steps=500)
    run_training(trainer)
    return trainer


def test_loss_and_gradient_match_torch():
    logits = torch.randn(9, 30, generator=torch.Generator().manual_seed(0), requires_grad=True)
    targets = torch.arange(9)
    actual, nll_loss = compute_smoothed_cross_entropy(logits, targets, 0.1)
    expected = functional.cross_entropy(logits, targets, label_smoothing=0.1, reduction="sum")
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(nll_loss, functional.cross_entropy(logits, targets, reduction="none"))
    torch.testing.assert_close(torch.autograd.grad(actual / 3, logits), torch.autograd.grad(expected / 3, logits))


@pytest.mark.parametrize("count", [1, 7, 50, 487, 1001])
def test_steps_contain_each_example_once_with_few_batch_sizes(count):
    examples = sample_shift_task(create_window(count))()
    padded, packed = (
        [batch for step in form_steps(examples, np.arange(count), 10, np.random.default_rng(0)) for batch in step]
        for form_steps in (form_padded_steps, form_packed_steps)
    )
    assert sorted(np.concatenate(padded)) == sorted(np.concatenate(packed)) == list(range(count))
    assert count < 480 or sum(len(batch) % 8 > 0 for batch in padded) <= 1
    token_counts = [examples.target_token_counts[batch].sum() for batch in packed]
    assert np.ptp(token_counts) <= 2 * examples.target_token_counts.max()


def test_learning_rate_schedules():
    linear = create_config(learning_rate=1)
    assert [compute_learning_rate(linear, step) for step in (4, 9, 150, 225)] == [0.5, 1, 1, 0.5]
    inverse_sqrt = create_config(learning_rate=1, schedule="inverse-sqrt")
    assert [compute_learning_rate(inverse_sqrt, step) for step in (4, 9, 39)] == [0.5, 1, 0.5]


@pytest.mark.parametrize("beam", [1, 4])
def test_trained_model_is_accurate_with_both_generators(converged_trainer, beam):
    sources = generate_sources(100, random.Random(0))
    for generator in (
        converged_trainer.get_generator(),
        TorchGenerator(converged_trainer.ema_model, converged_trainer.precision),
    ):
        outputs = generator.decode(sources, 1, beam)
        assert sum(output == shift_token_ids(source) for source, output in zip(sources, outputs, strict=True)) >= 95


@pytest.mark.parametrize("device", DEVICES)
def test_max_output_length_depends_on_the_source_and_not_on_its_batch(tmp_path, device):
    trainer = create_trainer(tmp_path, device)
    trainer.ema_model.output_bias.data[:, EOS] = -100
    for generator in (trainer.get_generator(), TorchGenerator(trainer.ema_model, "float32")):
        outputs = generator.decode([[5], [5] * 12], 1, 2)
        assert list(map(len, outputs)) == [compute_max_output_length(1), compute_max_output_length(12)]


@pytest.mark.parametrize("device", DEVICES)
@torch.no_grad()
def test_an_ensemble_averages_probabilities(tmp_path, device):
    models = [create_trainer(tmp_path / str(seed), device, seed).ema_model for seed in (1, 2, 3)]
    sources = generate_sources(5, random.Random(0))
    outputs = TorchGenerator(models[0], "float32", models[1:]).decode(sources, 1, 1)
    for source, output in zip(sources, outputs, strict=True):
        encoder_inputs = pad_token_ids([[*source, EOS]], device)
        decoder_inputs = pad_token_ids([[BOS, *output[:-1]]], device)
        probability_sums = 0
        for model in models:
            states = model.decode(decoder_inputs, model.encode(encoder_inputs), 1)[0]
            probability_sums += functional.linear(states, *model.get_output_layer(1)).softmax(1)
        probability_sums[0, 0] = 0  # search forbids EOS as the first token
        assert models[0].get_target_vocabulary_ids(1)[probability_sums.argmax(1)].tolist() == output


def test_resuming_inside_a_window_matches_uninterrupted_training(tmp_path):
    uninterrupted = create_trainer(tmp_path / "uninterrupted", steps=30, dropout=0.1)
    losses = run_training(uninterrupted).losses
    with pytest.raises(StopRequested):
        run_training(create_trainer(tmp_path / "interrupted", steps=30, dropout=0.1), stop_step=13)
    resumed = create_trainer(tmp_path / "interrupted", steps=30, dropout=0.1)
    assert resumed.step == 13
    assert run_training(resumed).losses == {step: loss for step, loss in losses.items() if step > 13}
    torch.testing.assert_close(resumed.ema_model.state_dict(), uninterrupted.ema_model.state_dict(), rtol=0, atol=0)


def test_truncated_checkpoint_falls_back_to_the_previous_one(tmp_path):
    for step in (5, 8, 12):
        with pytest.raises(StopRequested):
            run_training(create_trainer(tmp_path), stop_step=step)
    _, newest = sorted(tmp_path.glob("step-*"))
    newest.write_bytes(newest.read_bytes()[:1000])
    assert create_trainer(tmp_path).step == 8


def test_nan_loss_fails_the_task_and_retains_the_last_valid_checkpoint(tmp_path):
    trainer = create_trainer(tmp_path)
    with pytest.raises(StopRequested):
        run_training(trainer, stop_step=5)
    trainer.model.embeddings.data[4] = math.nan
    with pytest.raises(TaskError, match="NaN"):
        trainer.train(sample_shift_task, RecordingObserver(), None, checkpoint_seconds=0)
    restored = create_trainer(tmp_path)
    assert restored.step == 5
    assert restored.model.embeddings.isfinite().all()


def test_batches_are_split_on_out_of_memory(tmp_path):
    def raise_out_of_memory(module, inputs):
        if len(inputs[0]) > 5:
            raise torch.OutOfMemoryError

    unlimited, limited = (create_trainer(tmp_path / name, steps=10) for name in ("unlimited", "limited"))
    for model in (limited.model, limited.ema_model):
        model.encoder_layers[0].self_attention.register_forward_pre_hook(raise_out_of_memory)
    assert run_training(limited).losses[10] == pytest.approx(run_training(unlimited).losses[10], rel=0.02)
    assert len(TorchGenerator(limited.ema_model, "float32").decode(generate_sources(20, random.Random(0)), 1, 2)) == 20


def create_corpora(lines_by_language):
    word_counts = Counter(" ".join(chain(*lines_by_language)).split())
    subwords = SubwordTokenizer(train_subwords(word_counts, 400))
    target_vocabulary_ids = [sorted({EOS}.union(*map(subwords.encode, lines))) for lines in lines_by_language]
    spec = ModelSpec(["en", "fr"], len(subwords), target_vocabulary_ids, 1, 1, 32, 2, 64, 30)
    return [MonolingualCorpus(lines, {}, subwords, "seed") for lines in lines_by_language], spec


def test_languages_are_drawn_equally_and_long_lines_are_counted():
    corpora, _ = create_corpora([["the cat"] * 500, ["le chat"] * 49 + ["chat " * 600]])
    window = create_window(200)
    assert [len(corpus.draw_sentences(window, max_length=30)) for corpus in corpora] == [100, 98]
    assert window.skipped == {"too long": 1}


def test_masked_language_modelling(tmp_path):
    lines_by_language = [[" ".join(f"{letter}{stem}" for letter in "abcdefghijklmnopqrst")] for stem in ("x", "y")]
    corpora, spec = create_corpora(lines_by_language)
    sampler = MaskedLmSampler(corpora, spec, 0.15)
    examples = sampler(create_window(400))(None, ProcessGroup())
    pairs = list(zip(examples.sources.values, examples.targets.values, strict=True))
    masked_pairs = [(input_id, label) for input_id, label in pairs if label != PAD]
    assert len(masked_pairs) / len(pairs) == pytest.approx(0.15)
    assert sum(input_id == MASK for input_id, _ in masked_pairs) / len(masked_pairs) == pytest.approx(0.8, abs=0.04)
    assert sum(input_id == label for input_id, label in masked_pairs) / len(masked_pairs) == pytest.approx(
        0.1, abs=0.03
    )

    trainer = create_trainer(tmp_path, spec=spec, steps=100, batch_size=16)
    assert run_training(trainer, sampler).losses[100]["loss/masked-lm"] < 0.6
    model = trainer.model
    copy_encoder_into_decoder(model)
    assert torch.equal(
        model.decoder_layers[0].feed_forward.output.weight, model.encoder_layers[0].feed_forward.output.weight
    )
