"""Exports that work without this package: models for CTranslate2, and the corpus for fairseq."""

import json
from collections.abc import Mapping
from pathlib import Path

from engine.api.run_queries import load_run
from engine.api.runs.external_inputs import get_finished_model_task
from engine.config.resolved import ModelTable
from engine.config.transformer import Architecture
from engine.errors import UserError
from engine.files import write_atomic
from engine.formats import get_format_name, load_format
from engine.formats.ct2_export import build_export_files
from engine.formats.fairseq.dataset import iterate_corpus_shards, write_data_directory
from engine.formats.per_direction import get_model_for_target
from engine.formats.standalone.bundle import bundle_tokenization_script
from engine.neural.model_directory import SUBWORDS_FILE
from engine.store.corpus import Corpus
from engine.store.workspace import Workspace
from engine.text.vocabulary import count_words, train_joint_subwords


def _write_files(directory: Path, contents: Mapping[str, bytes]) -> list[Path]:
    for name, content in contents.items():
        write_atomic(directory / name, content)
    return [directory / name for name in contents]


def export_model(workspace: Workspace, name: str, output_directory: Path, model: str) -> list[Path]:
    """Write `model` of the run `name` into one subdirectory for each direction, such as "student-en-fr"."""
    run = load_run(workspace, name)
    languages = run.config["data"]["languages"]
    paths = []
    for source, target in (languages, languages[::-1]):
        task = get_finished_model_task(run, model, source, target)
        artifact = get_model_for_target(workspace.get_artifact(task.key), target)
        artifact.verify_files()
        format_name = get_format_name(artifact.read_result())
        locate_transformer = load_format(format_name).locate_transformer
        if locate_transformer is None:
            raise UserError(
                f"the model {model} of {name!r} has the format {format_name!r}; only one Transformer can be exported"
            )
        contents = build_export_files(locate_transformer(artifact, target), source, target, run.config["score"]["beam"])
        paths += _write_files(output_directory / f"{model}-{source}-{target}", contents)
    return paths


def export_fairseq_corpus(corpus: Corpus, student: ModelTable, output_directory: Path) -> list[Path]:
    """Write the training data of a fairseq student with the settings `student`, and the tokenizer for new text."""
    # A kind of student that lacks these settings gets their defaults.
    settings = Architecture.model_validate(
        {name: value for name, value in student.items() if name in ("vocabulary", "max_length")}
    )
    word_counts = [count_words(corpus.open_root(language)) for language in corpus.languages]
    subwords = train_joint_subwords(word_counts, settings.vocabulary)
    summary = write_data_directory(
        output_directory, corpus.languages, iterate_corpus_shards(corpus), subwords, settings.max_length
    )
    contents = {SUBWORDS_FILE: subwords.model, "skipped.json": json.dumps(summary.skip_counts).encode()}
    return summary.paths + _write_files(output_directory, contents | bundle_tokenization_script())
