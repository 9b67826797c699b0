"""The [data] table: a run's input files."""

import codecs
import glob
import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError, ValidatorFunctionWrapHandler, WrapValidator, field_validator

from engine.config.fields import Language, NonNegativeInt, PositiveInt, Section
from engine.files import expand_home
from engine.roles import TEST, VALID, TextSet

_SET_NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


def _validate_file_patterns(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Give one error message, where pydantic would give one for each member of the union."""
    try:
        if value:
            return validate(value)
    except ValidationError:
        pass
    raise ValueError("each language needs a file, a glob, or a list of them")


FilePatterns = Annotated[Path | list[Path], WrapValidator(_validate_file_patterns)]


def resolve_path(config_directory: Path, path: Path) -> Path:
    return config_directory / expand_home(path)


def _expand_pattern(config_directory: Path, pattern: Path) -> list[Path]:
    """Return the files that match `pattern`, sorted by name.

    An existing path is never a glob. A pattern without matches is returned unchanged, for the reader to refuse.
    """
    literal_path = resolve_path(config_directory, pattern)
    if os.path.lexists(literal_path):
        return [literal_path]
    names = glob.glob(str(expand_home(pattern)), root_dir=config_directory, recursive=True)  # noqa: PTH207
    paths = [config_directory / name for name in sorted(names)]
    return [path for path in paths if not path.is_dir()] or [literal_path]


class Data(Section):
    languages: tuple[Language, Language]
    """The two language codes."""
    mono: tuple[FilePatterns, FilePatterns]
    """Monolingual text for each language, one sentence a line: a file, a glob, or a list of them."""
    valid: tuple[Path, Path] | None = None
    """A parallel set for the BLEU curves and for choosing the best agent. Without it, round trips choose."""
    test: tuple[Path, Path] | None = None
    """A parallel set for the final scores. It never selects a model."""
    tests: dict[str, tuple[Path, Path]] = {}  # noqa: RUF012
    """Further test sets, by name."""
    dictionary: Path | None = None
    """Word pairs in two columns, the first language first. It makes the run weakly supervised."""
    max_lines: PositiveInt | None = None
    """The most monolingual lines of each language. A larger corpus is sampled evenly."""
    sample_seed: NonNegativeInt = 1
    """The seed of the sample that `max_lines` takes. `seed` does not affect it."""
    encoding: str = "utf-8"
    """The encoding of all these files."""
    synthetic: bool = False
    """Label the scores as coming from generated text."""

    @field_validator("languages")
    @classmethod
    def _check_languages_differ(cls, languages: tuple[str, str]) -> tuple[str, str]:
        if languages[0].lower() == languages[1].lower():
            raise ValueError("the two languages must differ")
        return languages

    @field_validator("tests")
    @classmethod
    def _check_set_names(cls, tests: dict[str, tuple[Path, Path]]) -> dict[str, tuple[Path, Path]]:
        for name in tests:
            if not _SET_NAME_PATTERN.fullmatch(name):
                raise ValueError(f"{name!r} cannot name a test set; use up to 64 letters, digits, '.', '_' and '-'")
        return tests

    @field_validator("encoding")
    @classmethod
    def _normalize_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except (LookupError, UnicodeError):
            raise ValueError(f'{encoding!r} is no text encoding; try "utf-8", "latin-1" or "utf-16"') from None
        return codecs.lookup(encoding).name

    def list_mono_files(self, config_directory: Path) -> dict[str, list[Path]]:
        """Return each language's files in the configured order, without duplicates."""
        files = {}
        for language, setting in zip(self.languages, self.mono, strict=True):
            patterns = setting if isinstance(setting, list) else [setting]
            paths = (path for pattern in patterns for path in _expand_pattern(config_directory, pattern))
            files[language] = list({os.path.realpath(path): path for path in paths}.values())
        return files

    def list_parallel_files(self, config_directory: Path) -> dict[TextSet, list[Path]]:
        pairs = {VALID: self.valid, TEST: self.test}
        pairs |= {TextSet.create_test_set(name): pair for name, pair in self.tests.items()}
        return {
            text_set: [resolve_path(config_directory, path) for path in pair]
            for text_set, pair in pairs.items()
            if pair
        }

    def list_files(self, config_directory: Path) -> list[Path]:
        """Return every input file as an absolute path without symbolic links, whether or not it exists."""
        groups = [
            *self.list_mono_files(config_directory).values(),
            *self.list_parallel_files(config_directory).values(),
        ]
        if self.dictionary:
            groups.append([resolve_path(config_directory, self.dictionary)])
        return list(dict.fromkeys(Path(os.path.realpath(path)) for group in groups for path in group))
