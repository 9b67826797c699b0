"""Preparing public corpora."""

from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

from engine.datasets.dataset import Dataset
from engine.errors import UserError

DATASETS = ("multi30k", "tatoeba", "iwslt14", "wmt")


def fetch_dataset(
    name: str,
    pair: str | None,
    output_directory: Path,
    mirror: str | None = None,
    archives: Sequence[Path] = (),
    notify: Callable[[str], None] = lambda message: None,
    force: bool = False,
) -> Path:
    """Prepare the dataset `name` in `output_directory`, and return the path of its experiment.toml.

    `archives` are local copies to use instead of downloading, or directories that contain them.
    """
    if name not in DATASETS:
        raise UserError(f"unknown dataset {name!r}; choose from {', '.join(DATASETS)}")
    dataset: Dataset = import_module(f"engine.datasets.{name}").DATASET
    return dataset.prepare_corpus(pair, output_directory, mirror, archives, notify, force)
