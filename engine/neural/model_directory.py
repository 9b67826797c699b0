"""Saving and loading a trained model. torch is imported lazily, since the import takes about a second."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from engine.neural.model_config import ModelSpec, SequenceGenerator
from engine.neural.search.translator import NeuralTranslator
from engine.text.subwords import SubwordTokenizer

if TYPE_CHECKING:
    from engine.neural.model.transformer import Transformer

SUBWORDS_FILE = "subwords.model"
_MAX_FLOAT32_MODEL_SIZE = 256


class _CpuGenerator:
    """Uses the pruned search for beam search, and CTranslate2 for greedy search or a large model in float32."""

    def __init__(self, directory: "ModelDirectory", threads: int) -> None:
        from engine.neural.search.ct2_generator import Ct2Generator

        self._spec = directory.load_spec()
        self._ct2_generator = Ct2Generator(directory.get_ct2_directory, threads)
        self._load_pruned_generator = cache(lambda: load_pruned_generator([directory], threads))

    def _is_pruned_search_faster(self) -> bool:
        from engine.neural.cpu.linear import has_fast_int8

        return self._spec.width <= _MAX_FLOAT32_MODEL_SIZE or has_fast_int8()

    def decode(self, sources: Sequence[list[int]], language: int, beam: int) -> Sequence[list[int]]:
        if beam > 1 and self._is_pruned_search_faster():
            return self._load_pruned_generator().decode(sources, language, beam)
        return self._ct2_generator.decode(sources, language, beam)


class ModelDirectory:
    """Contains `spec.json`, `weights.safetensors`, `subwords.model`, and a CTranslate2 model per target language."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def get_ct2_directory(self, language: int) -> Path:
        return self._path / f"ct2-{language}"

    def get_weights_path(self) -> Path:
        return self._path / "weights.safetensors"

    def save_model_and_subwords(
        self, model: "Transformer", subwords: SubwordTokenizer, target_languages: list[int]
    ) -> None:
        self.save_model(model, target_languages)
        (self._path / SUBWORDS_FILE).write_bytes(subwords.model)

    def save_model(self, model: "Transformer", target_languages: list[int]) -> None:
        from safetensors.torch import save

        self._path.mkdir(parents=True, exist_ok=True)
        (self._path / "spec.json").write_text(json.dumps(asdict(model.spec)))
        self.get_weights_path().write_bytes(save(model.state_dict()))
        if find_spec("ctranslate2"):
            from engine.neural.search.ct2_export import export_ct2_model

            for language in target_languages:
                export_ct2_model(model, language, self.get_ct2_directory(language))

    def load_spec(self) -> ModelSpec:
        return ModelSpec(**json.loads((self._path / "spec.json").read_text()))

    def load_subwords(self) -> SubwordTokenizer:
        return SubwordTokenizer((self._path / SUBWORDS_FILE).read_bytes())

    def load_weights(self, model: "Transformer") -> None:
        from safetensors.torch import load_file

        model.load_state_dict(load_file(self.get_weights_path()))

    def load_translator(self, device: str, threads: int) -> NeuralTranslator:
        return NeuralTranslator(self.load_spec(), self.load_subwords(), self.load_generator(device, threads))

    def load_generator(self, device_name: str, threads: int) -> SequenceGenerator:
        if device_name == "cpu" and any(self._path.glob("ct2-*")):
            return _CpuGenerator(self, threads)
        return load_torch_generator([self], device_name)


def load_pruned_generator(directories: Sequence[ModelDirectory], threads: int) -> SequenceGenerator:
    """Load the pruned CPU search. Multiple `directories` form an ensemble."""
    from safetensors.numpy import load_file

    from engine.neural.cpu.linear import create_float32_linear, create_int8_linear, has_fast_int8
    from engine.neural.cpu.model import CpuEnsemble, CpuModel
    from engine.neural.cpu.search import PrunedGenerator

    if has_fast_int8():
        create_linear, search_thread_count = create_int8_linear, threads
    else:
        # In float32, numpy's matrix multiplication already uses all threads.
        create_linear, search_thread_count = create_float32_linear, 1

    def load_model(language: int) -> CpuModel | CpuEnsemble:
        models = [
            CpuModel(directory.load_spec(), load_file(directory.get_weights_path()), language, create_linear)
            for directory in directories
        ]
        return CpuEnsemble(models) if len(models) > 1 else models[0]

    return PrunedGenerator(load_model, search_thread_count)


def load_torch_generator(directories: Sequence[ModelDirectory], device_name: str) -> SequenceGenerator:
    """Load the eager or the fused GPU search. Multiple `directories` form an ensemble."""
    from engine.neural.device import open_device, select_precision, supports_fused_kernels
    from engine.neural.model.transformer import Transformer
    from engine.neural.search.torch_generator import TorchGenerator

    device = open_device(device_name)
    models = [Transformer(directory.load_spec()) for directory in directories]
    for directory, model in zip(directories, models, strict=True):
        directory.load_weights(model)
        model.to(device)
    precision = select_precision(device)
    if not supports_fused_kernels(device, precision):
        return TorchGenerator(models[0], precision, ensemble_members=models[1:])
    from engine.neural.gpu.search import GpuGenerator

    return GpuGenerator(models, precision)
