"""The "phrase-based" format: the language models of both languages, and a phrase table for each direction."""

from engine.formats import ModelFormat, Translator
from engine.job import Runtime
from engine.statistical.phrase_system import MonolingualModels, PhraseSystem, load_tables
from engine.store.artifacts import Artifact


def _load_translator(artifact: Artifact, runtime: Runtime) -> Translator:
    return PhraseSystem(MonolingualModels.load(artifact.path), load_tables(artifact.path), runtime.threads)


FORMAT = ModelFormat(_load_translator)
