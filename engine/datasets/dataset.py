"""The definition of a public corpus, and its preparation in a directory whose other files are preserved."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from engine.datasets.download import Fetcher
from engine.errors import UserError
from engine.output_directory import publish_files

EXPERIMENT_FILE = "experiment.toml"
DOWNLOAD_DIRECTORY = "downloads"
_SPLITS = ("mono", "valid", "test")
_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}(_[A-Za-z]{2,4})?")

Splits = Mapping[str, Sequence[Iterable[str]]]
"""The lines of both languages, under the keys "mono", "valid" and "test"."""


@dataclass(frozen=True)
class Dataset:
    title: str
    credit: str
    """The header comment of the experiment file."""
    preset: str
    pairs: tuple[str, ...]
    """Language pairs, each in alphabetical order. The first is the default."""
    read_splits: Callable[[Fetcher, str, str], Splits]
    """Receives the languages in alphabetical order, so that en-fr and fr-en produce the same files."""
    allows_any_pair: bool = False
    caches_downloads: bool = True

    def prepare_corpus(
        self,
        pair: str | None,
        output_directory: Path,
        mirror: str | None = None,
        archives: Sequence[Path] = (),
        notify: Callable[[str], None] = lambda message: None,
        force: bool = False,
    ) -> Path:
        """Write the corpus and its experiment file into `output_directory`, and return that file's path."""
        languages = self._parse_pair(pair)
        for path in archives:
            if not path.exists():
                raise UserError(f"--from {path}: no such file or directory.")
        first, second = sorted(languages)
        try:
            with TemporaryDirectory() as temporary_directory:
                download_directory = (
                    output_directory / DOWNLOAD_DIRECTORY if self.caches_downloads else Path(temporary_directory)
                )
                splits = self.read_splits(Fetcher(download_directory, mirror, archives, notify), first, second)
                files = {
                    f"{split}.{language}": lines
                    for split in _SPLITS
                    for language, lines in zip((first, second), splits[split], strict=True)
                }
                if force or not _is_already_prepared(output_directory, languages):
                    files[EXPERIMENT_FILE] = self._format_experiment(languages)
                publish_files(output_directory, partial(_write_files, files), force=force)
        except OSError as error:
            raise UserError(f"Cannot write to {output_directory}: {error}.") from error
        return output_directory / EXPERIMENT_FILE

    def _parse_pair(self, pair: str | None) -> list[str]:
        languages = (self.pairs[0] if pair is None else pair).split("-")
        is_well_formed = len(set(languages)) == len(languages) == 2 and all(map(_LANGUAGE_CODE.fullmatch, languages))
        is_supported = self.allows_any_pair or "-".join(sorted(languages)) in self.pairs
        if not (is_well_formed and is_supported):
            hint = "Give two language codes, as in" if self.allows_any_pair else "Choose, in either order, from"
            raise UserError(f"{self.title} has no pair {pair!r}. {hint} {', '.join(self.pairs)}.")
        return languages

    def _format_experiment(self, languages: Sequence[str]) -> list[str]:
        first, second = languages
        return [
            *(f"# {line}" for line in self.credit.splitlines()),
            f'preset = "{self.preset}"',
            "",
            "[data]",
            f'languages = ["{first}", "{second}"]',
            *(f'{split} = ["{split}.{first}", "{split}.{second}"]' for split in _SPLITS),
        ]


def _is_already_prepared(directory: Path, languages: Sequence[str]) -> bool:
    """Check whether `directory` has an experiment file, which the user may have edited, and data in `languages`."""
    return (directory / EXPERIMENT_FILE).is_file() and all(
        any((directory / f"{split}.{language}").exists() for split in _SPLITS) for language in languages
    )


def _write_files(files: Mapping[str, Iterable[str]], directory: Path) -> list[Path]:
    for name, lines in files.items():
        with (directory / name).open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(f"{line}\n" for line in lines)
    return [directory / name for name in files]
