"""The "per-direction" format: for each target language, a subdirectory that holds an artifact of another format."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from engine.formats import PER_DIRECTION_FORMAT, ModelFormat, Translator, get_format_name
from engine.formats.model import Model
from engine.job import Runtime
from engine.store.artifacts import Artifact


def get_direction_directory(path: Path, target: str) -> Path:
    return path / f"into-{target}"


def get_model_for_target(artifact: Artifact, target: str) -> Artifact:
    """Return the artifact that translates into `target`. In every other format, that is `artifact` itself."""
    if get_format_name(artifact.read_result()) != PER_DIRECTION_FORMAT:
        return artifact
    return Artifact(get_direction_directory(artifact.path, target))


class PerDirectionTranslator:
    """Dispatches on the target language, and calls `load_for_target` on the first use of each."""

    def __init__(self, load_for_target: Callable[[str], Translator]) -> None:
        self._get_translator = cache(load_for_target)

    def translate(self, lines: Sequence[str], source: str, target: str, beam: int) -> list[str]:
        return self._get_translator(target).translate(lines, source, target, beam)


def _load_translator(artifact: Artifact, runtime: Runtime) -> Translator:
    return PerDirectionTranslator(lambda target: Model(get_model_for_target(artifact, target), runtime))


FORMAT = ModelFormat(_load_translator)
