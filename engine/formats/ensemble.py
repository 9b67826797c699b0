"""The "ensemble" format: a subdirectory for each member, all of them Transformers with the same vocabulary."""

from engine.formats import ModelFormat, Translator
from engine.job import Runtime
from engine.neural.model_directory import ModelDirectory, load_pruned_generator, load_torch_generator
from engine.neural.search.translator import NeuralTranslator
from engine.store.artifacts import Artifact


def _load_translator(artifact: Artifact, runtime: Runtime) -> Translator:
    members = [ModelDirectory(artifact.path / name) for name in artifact.read_result()["members"]]
    if runtime.device == "cpu":
        generator = load_pruned_generator(members, runtime.threads)
    else:
        generator = load_torch_generator(members, runtime.device)
    # Long lines are split so that they fit the member with the lowest max_length.
    spec = min((member.load_spec() for member in members), key=lambda spec: spec.max_length)
    return NeuralTranslator(spec, members[0].load_subwords(), generator)


FORMAT = ModelFormat(_load_translator)
