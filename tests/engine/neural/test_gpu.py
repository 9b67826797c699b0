"""Compares the fused GPU path with eager torch, on a GPU if one is available and otherwise on a fake GPU."""

import copy
import random
from dataclasses import replace

import numpy as np
import pytest
import torch

pytest.importorskip("triton")

from engine.agents.nmt.training import train_agent
from engine.api.run_queries import get_run_tasks, load_run
from engine.api.runs import lifecycle
from engine.config.transformer import Training
from engine.job import Job, JobSpec, Runtime
from engine.neural.data.examples import MASKED_LM, Examples
from engine.neural.gpu.residual import add_and_normalize
from engine.neural.gpu.search import GpuGenerator, _BeamSearch
from engine.neural.model.transformer import Transformer
from engine.neural.model_config import ModelSpec
from engine.neural.model_directory import ModelDirectory
from engine.neural.search.torch_generator import TorchGenerator
from engine.neural.training.optimizer import Optimizer
from engine.neural.training.packed_gradients import PackedGradients
from engine.neural.training.padded_gradients import PaddedGradients
from engine.text.subwords import EOS, PAD
from tests.support.engine_runner import wait_until
from tests.support.fake_gpu import SynchronizationCounter, use_fake_gpu

pytestmark = pytest.mark.gpu
HAS_GPU = torch.cuda.is_available()
# A head size of 12 and a vocabulary larger than one chunk give every kernel a partial tile.
SPEC = ModelSpec(["en", "fr"], 300, [[EOS, *range(4, 170)], [EOS, *range(150, 300)]], 1, 2, 24, 2, 40, 50)
IMPORTED_SPEC = replace(
    SPEC,
    decoder_layers=1,
    pre_norm=False,
    activation="gelu",
    learned_positions=True,
    scale_embeddings=False,
    embedding_norm=True,
    shared_embeddings=False,
    source_bos=True,
)


@pytest.fixture
def device(monkeypatch):
    if HAS_GPU:
        monkeypatch.setenv("MACD_FUSED_KERNELS", "1")
        monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")
        yield torch.device("cuda")
    else:
        with use_fake_gpu(monkeypatch):
            yield torch.device("cpu")


def create_model(spec, device, seed=0, dropout=0.0):
    torch.manual_seed(seed)
    model = Transformer(spec, dropout)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    return model.to(device)


def create_examples(lengths, seed=0, is_masked=False):
    rng = random.Random(seed)
    records = []
    for index, (source_length, target_length) in enumerate(lengths):
        language = index % 2
        source = rng.choices(range(4, 300), k=source_length)
        target = rng.choices(SPEC.target_pieces[language][1:], k=source_length if is_masked else target_length)
        if is_masked:
            target = [PAD if position % 3 else token for position, token in enumerate(target)]
            objective = MASKED_LM
        else:
            objective = "denoising" if index == 0 else "translation"
        records.append((source, target, language, objective))
    return Examples.from_records(records)


def create_gradient_function(gradients_class, model, precision="float32"):
    """Return a function that maps a batch to its NLL sums and each weight's gradient."""
    model = copy.deepcopy(model)
    gradients = gradients_class(model, Optimizer(model, model, Training(), precision), 0.1, precision)

    def compute(batch, seed=0):
        nll_sums = gradients.compute([batch], int(batch.target_token_counts.sum()), seed)
        return {"nll": nll_sums.clone()} | {name: weight.grad.clone() for name, weight in model.named_parameters()}

    return compute


@pytest.mark.parametrize(("spec", "is_masked"), [(SPEC, False), (IMPORTED_SPEC, False), (IMPORTED_SPEC, True)])
def test_gradients_match_eager_torch(device, spec, is_masked):
    model = create_model(spec, device)
    compute_fused = create_gradient_function(PackedGradients, model)
    compute_eager = create_gradient_function(PaddedGradients, model)
    # The second batch has the shape of the first, and so replays its graph.
    for seed, lengths in enumerate([[(3, 5), (40, 35), (1, 1)], [(2, 36), (6, 2), (35, 4)]]):
        batch = create_examples(lengths, seed, is_masked)
        torch.testing.assert_close(compute_fused(batch), compute_eager(batch), rtol=1e-3, atol=2e-5)


@pytest.mark.skipif(not HAS_GPU, reason="Triton's interpreter has no bfloat16")
def test_bfloat16_gradients_are_as_accurate_as_autocast(device):
    model = create_model(replace(SPEC, width=512, heads=8, feed_forward=1024), device)
    batch = create_examples(np.random.default_rng(0).integers(1, 100, (64, 2)).tolist())

    def compute_flat_gradient(gradients_class, precision):
        results = create_gradient_function(gradients_class, model, precision)(batch)
        return torch.cat([value.flatten() for name, value in results.items() if name != "nll"])

    exact = compute_flat_gradient(PaddedGradients, "float32")
    autocast = compute_flat_gradient(PaddedGradients, "bfloat16")
    fused = compute_flat_gradient(PackedGradients, "bfloat16")
    assert (fused - exact).norm() < 1.5 * (autocast - exact).norm()


def test_dropout_is_determined_by_the_step_seed(device):
    compute = create_gradient_function(PackedGradients, create_model(IMPORTED_SPEC, device, dropout=0.3))
    batch = create_examples([(3, 5), (4, 2)])
    first, second, repeated = (compute(batch, seed)["nll"] for seed in (1, 2, 1))
    torch.testing.assert_close(first, repeated)
    assert not torch.allclose(first, second)


def test_dropout_mask_is_uncorrelated_and_recomputed_in_the_backward_pass(device):
    residual = torch.zeros(300, 96, device=device)
    update = torch.ones_like(residual, requires_grad=True)
    norm = torch.nn.LayerNorm(96).to(device)
    masks = []
    for seed in ([1, 2], [1, 3]):
        output, _ = add_and_normalize(residual, update, residual[0], norm, True, 0.25, torch.tensor(seed).to(device))
        torch.testing.assert_close(torch.autograd.grad(output.sum(), update)[0], output)
        assert output.unique().tolist() == pytest.approx([0, 4 / 3])
        masks.append(output == 0)
    assert masks[0].float().mean().item() == pytest.approx(0.25, abs=0.01)
    adjacent_rows = masks[0][1:], masks[0][:-1]
    adjacent_columns = masks[0][:, 1:], masks[0][:, :-1]
    for first, second in (masks, adjacent_rows, adjacent_columns):
        assert (first & second).float().mean().item() == pytest.approx(0.25**2, abs=0.01)


def test_training_batch_is_split_when_out_of_memory(device, monkeypatch):
    model = create_model(IMPORTED_SPEC, device)
    batch = create_examples([(9, 8)] * 4)
    expected = create_gradient_function(PaddedGradients, model)(batch)
    run_pass = PackedGradients._run_pass

    def run_small_pass(self, batch, target_token_count):
        if len(batch) > 2:
            raise torch.OutOfMemoryError
        run_pass(self, batch, target_token_count)

    monkeypatch.setattr(PackedGradients, "_run_pass", run_small_pass)
    torch.testing.assert_close(create_gradient_function(PackedGradients, model)(batch), expected, rtol=1e-3, atol=2e-5)


def create_search_model(spec, device, seed=0):
    """Create a model whose hypotheses end at various lengths, some only at the maximum length."""
    model = create_model(spec, device, seed)
    model.output_bias.data[:, EOS] = 2.0
    return model


def create_sources(count):
    rng = random.Random(0)
    max_length = 4
    if HAS_GPU:
        count *= 100
        max_length = 50
    return [rng.choices(range(4, 300), k=rng.randint(1, max_length)) for _ in range(count)]


def assert_same_outputs(actual, expected):
    """Allow 2% of the outputs to differ: among the many sentences on a GPU, rounding breaks some ties differently."""
    assert np.mean([first == second for first, second in zip(actual, expected, strict=True)]) >= 0.98


@pytest.mark.parametrize(("spec", "beam_size", "model_count"), [(SPEC, 1, 1), (SPEC, 3, 1), (IMPORTED_SPEC, 2, 2)])
def test_search_matches_eager_torch(device, spec, beam_size, model_count):
    models = [create_search_model(spec, device, seed) for seed in range(model_count)]
    sources = create_sources(4)
    expected = TorchGenerator(models[0], "float32", models[1:]).decode(sources, 1, beam_size)
    assert len(set(map(len, expected))) > 1
    assert_same_outputs(GpuGenerator(models, "float32").decode(sources, 1, beam_size), expected)


def test_generator_refreshes_weights_and_splits_batches_when_out_of_memory(device, monkeypatch):
    model = create_search_model(IMPORTED_SPEC, device)
    sources = create_sources(2)
    generator = GpuGenerator([model], "float32")
    assert list(generator.decode([], 0, 1)) == []
    generator.decode(sources, 0, 1)
    model.load_state_dict(create_search_model(IMPORTED_SPEC, device, seed=5).state_dict())
    generator.refresh_weights()
    expected = TorchGenerator(model, "float32").decode(sources, 0, 1)
    assert_same_outputs(generator.decode(sources, 0, 1), expected)

    decode_batch = GpuGenerator._decode_batch

    def decode_small_batch(self, batch, language, beam_size):
        if len(batch) > len(sources) // 2:
            raise torch.OutOfMemoryError
        return decode_batch(self, batch, language, beam_size)

    monkeypatch.setattr(GpuGenerator, "_decode_batch", decode_small_batch)
    assert_same_outputs(generator.decode(sources, 0, 1), expected)


def test_training_task_synchronizes_only_at_intervals(device, engine, monkeypatch):
    agent = {"width": 16, "heads": 1, "feed_forward": 16, "encoder_layers": 1, "decoder_layers": 1, "lexicon": False}
    agent |= {"steps": 10, "warmup_steps": 1, "batch_size": 2, "round_steps": 10, "embedding_epochs": 0}
    config = engine.write_tagging_config(n=1, k=1, agent=agent, student={}, compute={"device": "cpu"})
    engine.start_run(config, "run", until="agents")
    wait_until(lambda: engine.get_tasks("run")["subwords:2000"].state == "done")
    lifecycle.stop_run(engine.workspace, "run")
    run = load_run(engine.workspace, "run")
    task = get_run_tasks(run, "agent")[0].task
    compute = run.config["compute"] | {"precision": "bfloat16" if HAS_GPU else "float32", "checkpoint_seconds": 1e9}
    runtime = Runtime(device.type, 1, run.config_directory, run.config | {"compute": compute})
    job = Job(engine.workspace, JobSpec(f"agent-{'0' * 24}", "agent", 0, task.settings, task.input_keys, {}, runtime))
    monkeypatch.setattr("engine.neural.training.trainer._VALIDATION_COUNT", 1)
    monkeypatch.setattr("engine.agents.validation._VALIDATION_LINES", 1)
    cumulative_call_counts = []
    search_counts = []
    monkeypatch.setattr(job, "emit_event", lambda *_, **__: None)
    monkeypatch.setattr(job, "report_progress", lambda *_: cumulative_call_counts.append(len(counter.calls)))
    run_search = _BeamSearch.decode_batch

    def run_counted_search(self, *arguments):
        previous_call_count = len(counter.calls)
        outputs = run_search(self, *arguments)
        search_counts.append((len(counter.calls) - previous_call_count, self._position.item()))
        return outputs

    monkeypatch.setattr(_BeamSearch, "decode_batch", run_counted_search)
    with SynchronizationCounter() as counter:
        train_agent(job)
    assert ModelDirectory(job.output.path).get_weights_path().exists()
    # The synchronizations between consecutive steps. The losses are read after step 5.
    assert np.diff(cumulative_call_counts).tolist() == [0, 0, 0, 0, 1, 0, 0, 0, 0]
    assert len(search_counts) == 6  # a back-translation and a round trip for each language
    assert all(call_count == step_count / 4 + 3 for call_count, step_count in search_counts)
