import itertools
import random
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.nn import functional

from engine.neural.cpu.kernels import apply_gelu, find_top_k
from engine.neural.cpu.linear import create_float32_linear, create_int8_linear, has_fast_int8
from engine.neural.cpu.model import CpuEnsemble, CpuModel
from engine.neural.cpu.search import PrunedGenerator
from engine.neural.data.batches import pad_token_ids
from engine.neural.model.transformer import Transformer
from engine.neural.model_config import ModelSpec, compute_max_output_length
from engine.neural.model_directory import ModelDirectory
from engine.neural.search.torch_generator import TorchGenerator
from engine.text.subwords import BOS, EOS, PAD
from tests.support.engine_runner import read_file_lines

ARCHITECTURE_OPTIONS = [
    {},
    {"pre_norm": False, "learned_positions": True, "shared_embeddings": False},
    {"embedding_norm": True, "scale_embeddings": False, "source_bos": True, "activation": "gelu"},
]
requires_int8 = pytest.mark.skipif(not has_fast_int8(), reason="this CPU lacks AVX-512 VNNI")


def create_model(target_token_ids=range(10, 30), **options):
    torch.manual_seed(0)
    spec = ModelSpec(["a", "b"], 30, [[EOS], [EOS, *target_token_ids]], 2, 2, 24, 2, 40, 80, **options)
    model = Transformer(spec).eval()
    for weight in model.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    return model


def convert_to_cpu_model(model, create_linear=create_float32_linear):
    weights = {name: weight.numpy() for name, weight in model.state_dict().items()}
    return CpuModel(model.spec, weights, 1, create_linear)


def create_generator(model, create_linear=create_float32_linear, **options):
    return PrunedGenerator(lambda _: convert_to_cpu_model(model, create_linear), **options)


def create_sources(count):
    rng = random.Random(0)
    return [rng.choices(range(4, 30), k=rng.randint(1, 20)) for _ in range(count)]


@pytest.mark.parametrize("options", ARCHITECTURE_OPTIONS)
def test_greedy_search_matches_torch(options):
    model = create_model(**options)
    sources = create_sources(30)
    expected = TorchGenerator(model, "float32").decode(sources, 1, beam=1)
    assert create_generator(model).decode(sources, 1, beam=1) == expected


def test_ensemble_of_different_architectures_matches_torch():
    first = create_model()
    second = Transformer(replace(first.spec, width=96, decoder_layers=1)).eval()
    sources = create_sources(30)
    ensemble = CpuEnsemble([convert_to_cpu_model(first), convert_to_cpu_model(second)])
    outputs = PrunedGenerator(lambda _: ensemble).decode(sources, 1, beam=1)
    assert outputs == TorchGenerator(first, "float32", [second]).decode(sources, 1, beam=1)
    assert outputs not in [create_generator(model).decode(sources, 1, beam=1) for model in (first, second)]


@pytest.mark.parametrize("source", [[5], [17]])
def test_unpruned_search_matches_exhaustive_search(source):
    model = create_model([8, 9])
    max_length = compute_max_output_length(1)
    outputs = [
        list(output) for length in range(1, max_length + 1) for output in itertools.product([8, 9], repeat=length)
    ]
    targets = pad_token_ids([[BOS, *output, EOS][: max_length + 1] for output in outputs], torch.device("cpu"))
    with torch.no_grad():
        states = model.decode(targets[:, :-1], model.encode(torch.tensor([[*source, EOS]] * len(outputs))), 1)
        logits = functional.linear(states, *model.get_output_layer(1))
    logits[:, 0, 0] = -torch.inf  # an output is never empty
    is_token = targets[:, 1:] != PAD
    columns = model.output_rows[1, targets[:, 1:, None]].clamp(min=0)
    token_scores = logits.log_softmax(-1).gather(2, columns)[..., 0]
    mean_scores = (token_scores * is_token).sum(1) / is_token.sum(1)
    expected = outputs[mean_scores.argmax()]
    assert create_generator(model, margin=1e6).decode([source], 1, beam=len(outputs) + 1) == [expected]


@pytest.mark.parametrize(
    "create_linear", [create_float32_linear, pytest.param(create_int8_linear, marks=requires_int8)]
)
def test_output_is_independent_of_batching_and_threads(monkeypatch, create_linear):
    generator = create_generator(create_model(), create_linear)
    sources = create_sources(20)
    expected = [generator.decode([source], 1, beam=5)[0] for source in sources]
    for source, output in zip(sources, expected, strict=True):
        assert 0 < len(output) <= compute_max_output_length(len(source))
    assert generator.decode(sources, 1, beam=5) == expected
    monkeypatch.setattr("engine.neural.cpu.search._MAX_BATCH_TOKENS", 70)
    assert generator.decode(sources, 1, beam=5) == expected
    assert create_generator(create_model(), create_linear, threads=3).decode(sources, 1, beam=5) == expected
    assert generator.decode([], 1, beam=5) == []


@requires_int8
@pytest.mark.parametrize(
    ("row_count", "input_size", "output_size"), [(1, 128, 71), (32, 7, 2), (45, 130, 129), (131, 64, 201)]
)
def test_int8_linear_approximates_float32_for_any_shape_and_row_magnitude(row_count, input_size, output_size):
    rng = np.random.default_rng(0)
    weight = rng.standard_normal((output_size, input_size), np.float32)
    weight[0] = 0
    bias = np.full(output_size, 1e-3, np.float32)
    magnitudes = np.geomspace(1e-3, 1e3, row_count, dtype=np.float32)[:, None]
    states = rng.standard_normal((row_count, input_size), np.float32) * magnitudes
    expected = create_float32_linear(weight, bias)(states)
    actual = create_int8_linear(weight, bias)(states)
    np.testing.assert_allclose(actual / magnitudes, expected / magnitudes, atol=0.5)
    assert (actual[:, 0] == bias[0]).all()


@pytest.mark.parametrize("vocabulary_size", [5, 256, 3000])
def test_top_k_matches_torch(vocabulary_size):
    logits = torch.randn(50, vocabulary_size, generator=torch.Generator().manual_seed(0))
    logits *= torch.linspace(0.1, 30, 50)[:, None]
    expected = logits.log_softmax(1).topk(4)
    is_within_margin = expected.values >= expected.values[:, :1] - 2
    columns, scores = find_top_k(logits.numpy(), 4, 2.0)
    np.testing.assert_allclose(scores, expected.values.where(is_within_margin, -torch.inf), atol=1e-4)
    assert (columns == expected.indices.numpy())[is_within_margin].all()


def test_gelu_matches_torch():
    states = torch.linspace(-30, 30, 6000).view(2, -1)
    expected = functional.gelu(states)
    apply_gelu(states.numpy())
    np.testing.assert_allclose(states, expected, atol=1e-5)


def test_duplicate_lines_are_decoded_once(trained, monkeypatch):
    model_directory = ModelDirectory(next(trained.workspace.path.glob("artifacts/agent-*")))
    translator = model_directory.load_translator("cpu", threads=1)
    lines = read_file_lines(trained.directory / "valid.en")[:3]
    expected = translator.translate(lines, "en", "fr", beam=5)
    decode = Mock(wraps=translator.generator.decode)
    monkeypatch.setattr(translator.generator, "decode", decode)
    assert translator.translate(lines * 3, "en", "fr", beam=5) == expected * 3
    assert [len(call.args[0]) for call in decode.call_args_list] == [3]
