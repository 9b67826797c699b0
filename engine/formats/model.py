"""Translating with a stored model of any format."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched

from engine.errors import TaskError
from engine.formats import get_format_name, load_format
from engine.job import Runtime
from engine.store.artifacts import Artifact
from engine.text.reading import clean_line

_CHUNK_LINE_COUNT = 10_000


class Model:
    """A finished agent, student or ensemble, whose files are verified and then loaded."""

    def __init__(self, artifact: Artifact, runtime: Runtime) -> None:
        artifact.verify_files()
        model_format = load_format(get_format_name(artifact.read_result()))
        self._translator = model_format.load_translator(artifact, runtime)

    def translate(self, lines: Sequence[str], source: str, target: str, beam: int) -> list[str]:
        """Return one line for each of `lines`. Blank lines stay blank."""
        sentences = [line for line in lines if line]
        translations = self._translator.translate(sentences, source, target, beam) if sentences else []
        if len(translations) != len(sentences):
            raise TaskError(f"the model returned {len(translations)} lines for {len(sentences)} input lines")
        remaining_translations = iter(translations)
        return [clean_line(next(remaining_translations)) if line else "" for line in lines]

    def translate_stream(self, lines: Iterable[str], source: str, target: str, beam: int) -> Iterator[str]:
        """Translate `lines` in chunks. Scoring and `engine translate` both use this, so they form the same batches."""
        for chunk in batched(map(clean_line, lines), _CHUNK_LINE_COUNT):
            yield from self.translate(chunk, source, target, beam)
