"""The "fairseq" format: for each target language, a checkpoint converted to a `ModelDirectory`, with its tokenizer.

The tokenizer is a subword model if the checkpoint was trained on an exported corpus, and else fairseq's own files.
"""

from pathlib import Path

from engine.formats import ModelFormat, TransformerFiles, Translator
from engine.formats.fairseq.tokenizer import FairseqTokenizer
from engine.formats.per_direction import PerDirectionTranslator, get_direction_directory
from engine.formats.transformer import list_transformer_files
from engine.job import Runtime
from engine.neural.model_directory import SUBWORDS_FILE, ModelDirectory
from engine.neural.search.translator import NeuralTranslator
from engine.store.artifacts import Artifact


def _has_subword_model(directory: Path) -> bool:
    return (directory / SUBWORDS_FILE).exists()


def load_direction(directory: Path, device: str, threads: int) -> NeuralTranslator:
    model = ModelDirectory(directory)
    if _has_subword_model(directory):
        return model.load_translator(device, threads)
    return NeuralTranslator(model.load_spec(), FairseqTokenizer(directory), model.load_generator(device, threads))


def _load_translator(artifact: Artifact, runtime: Runtime) -> Translator:
    return PerDirectionTranslator(
        lambda target: load_direction(get_direction_directory(artifact.path, target), runtime.device, runtime.threads)
    )


def _locate_transformer(artifact: Artifact, target: str) -> TransformerFiles:
    directory = get_direction_directory(artifact.path, target)
    if _has_subword_model(directory):
        return list_transformer_files(directory)
    return TransformerFiles(directory, "fairseq", [*directory.glob("source.*"), *directory.glob("target.*")])


FORMAT = ModelFormat(_load_translator, _locate_transformer)
