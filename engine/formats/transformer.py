"""The "transformer" format: one `ModelDirectory`, with its subword model."""

from pathlib import Path

from engine.formats import ModelFormat, TransformerFiles, Translator
from engine.job import Runtime
from engine.neural.model_directory import SUBWORDS_FILE, ModelDirectory
from engine.store.artifacts import Artifact


def list_transformer_files(directory: Path) -> TransformerFiles:
    return TransformerFiles(directory, "subwords", [directory / SUBWORDS_FILE])


def _load_translator(artifact: Artifact, runtime: Runtime) -> Translator:
    return ModelDirectory(artifact.path).load_translator(runtime.device, runtime.threads)


def _locate_transformer(artifact: Artifact, target: str) -> TransformerFiles:
    return list_transformer_files(artifact.path)


FORMAT = ModelFormat(_load_translator, _locate_transformer)
