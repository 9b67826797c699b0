"""Finding an earlier export's files by name. `--force` deletes them, so the patterns are narrow."""

import re
from collections.abc import Sequence
from pathlib import Path

_DIRECTION = r"[\w-]+-[\w-]+"
_HYPOTHESIS_NAME = rf"(test|valid)(-.+)?\.{_DIRECTION}\.hyp\.([A-Z]|student|draft|ensemble)"
_FAIRSEQ_SPLIT_NAME = rf"(train|valid)\.{_DIRECTION}\.[\w-]+\.(bin|idx)"
_TOKENIZER_NAME = r"(source|target)\.(dict|spm|codes)|subwords\.model|(shared|source|target)_vocabulary\.(json|txt)"


def _list_matching_paths(directory: Path, pattern: str) -> list[Path]:
    return [path for path in directory.glob("*") if re.fullmatch(pattern, path.name)]


def _filter_existing_paths(paths: Sequence[Path]) -> list[Path]:
    return [path for path in paths if path.exists()]


def find_hypothesis_files(directory: Path) -> list[Path]:
    hypotheses = _list_matching_paths(directory, _HYPOTHESIS_NAME)
    texts = [path.with_suffix("").with_suffix(suffix) for path in hypotheses for suffix in (".src", ".ref")]
    return hypotheses + _filter_existing_paths(texts)


def find_fairseq_files(directory: Path) -> list[Path]:
    splits = _list_matching_paths(directory, _FAIRSEQ_SPLIT_NAME)
    return splits + _filter_existing_paths([directory / f"dict{path.suffixes[-2]}.txt" for path in splits])


def find_event_files(directory: Path) -> list[Path]:
    return list(directory.glob("*/events.out.tfevents.*.macd"))


def find_model_files(model: str, languages: Sequence[str], directory: Path) -> list[Path]:
    """Return the tokenizer and vocabulary files, which could override those of a newly exported `model`."""
    names = (f"{model}-{source}-{target}" for source, target in (languages, languages[::-1]))
    return [path for name in names for path in _list_matching_paths(directory / name, _TOKENIZER_NAME)]
