"""Export of a run's corpus, models, metrics and hypotheses to a directory outside the workspace."""

import csv
import io
import json
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from engine.api.results import export_layouts
from engine.api.results.curves import Curve, load_curves
from engine.api.results.model_export import export_fairseq_corpus, export_model
from engine.api.run_queries import get_run_tasks, load_run, open_corpus
from engine.config.data import Data
from engine.config.methods import STUDENT
from engine.errors import TaskError, UserError
from engine.files import open_atomic, write_atomic
from engine.output_directory import RelatedFileFinder, publish_files
from engine.plan.labels import TaskKind
from engine.roles import MONO, TextSet
from engine.stages.evaluation import get_hypothesis_file_name
from engine.store.corpus import Corpus
from engine.store.workspace import Workspace
from engine.text.indexed import TEXT_FILE


class _ExportFormat(NamedTuple):
    write: Callable[[Workspace, str, Path], list[Path]]
    """Writes a run's files into an empty directory, and returns every file's path."""
    find_related: RelatedFileFinder = lambda directory: ()


def _open_finished_corpus(workspace: Workspace, name: str) -> Corpus:
    run = load_run(workspace, name)
    node_tasks = get_run_tasks(run, TaskKind.TRANSLATE)
    if not node_tasks:
        raise UserError(f"{name!r} ended with its agents, and has no corpus")
    pending = [run_task.label for run_task in node_tasks if run_task.task.state != "done"]
    if pending:
        raise UserError(f"the corpus of {name!r} is not finished: {len(pending)} node(s) are left, first {pending[0]}")
    root_keys = [text["key"] for text in MONO.select_members(run.texts).values()]
    node_keys = [run_task.task.key for run_task in node_tasks]
    for key in root_keys + node_keys:
        workspace.get_artifact(key).verify_files()
    return open_corpus(workspace, run)


def _write_corpus_text(workspace: Workspace, name: str, output_directory: Path) -> list[Path]:
    corpus = _open_finished_corpus(workspace, name)
    paths = {language: output_directory / f"corpus.{language}" for language in corpus.languages}
    with ExitStack() as stack:
        files = {language: stack.enter_context(open_atomic(path)) for language, path in paths.items()}
        for _, edge in corpus.iterate_edges():
            for language, shard in edge.items():
                files[language].write(shard.text)
    return list(paths.values())


def _write_corpus_jsonl(workspace: Workspace, name: str, output_directory: Path) -> list[Path]:
    corpus = _open_finished_corpus(workspace, name)
    with open_atomic(output_directory / "corpus.jsonl") as file:
        for node in corpus.nodes:
            for shard_index in range(corpus.count_shards(node)):
                corpus.load_edge(node, shard_index)  # Raises if the shard is stale.
                chains = zip(*(corpus.load_shard(ancestor, shard_index).lines for ancestor in node.chain), strict=True)
                first_line_number = shard_index * corpus.shard_lines[node.root] + 1
                for line_number, chain in enumerate(chains, first_line_number):
                    pair = {node.parent.language: chain[-2], node.language: chain[-1]}
                    record = {"node": node.id, "line": line_number, "translation": pair, "chain": chain}
                    file.write(json.dumps(record).encode() + b"\n")
    return [output_directory / "corpus.jsonl"]


def _write_corpus_fairseq(workspace: Workspace, name: str, output_directory: Path) -> list[Path]:
    return export_fairseq_corpus(
        _open_finished_corpus(workspace, name), load_run(workspace, name).config["student"], output_directory
    )


def _write_metrics_csv(workspace: Workspace, name: str, output_directory: Path) -> list[Path]:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["task", "metric", "step", "value"])
    for curve in load_curves(workspace, name):
        writer.writerows((curve.task, curve.name, *point) for point in zip(curve.steps, curve.values, strict=True))
    write_atomic(output_directory / "metrics.csv", text.getvalue().encode())
    return [output_directory / "metrics.csv"]


def _write_metrics_tensorboard(workspace: Workspace, name: str, output_directory: Path) -> list[Path]:
    """Write one subdirectory for each model, which TensorBoard shows as a run."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter
    from tensorboardX.summary import scalar

    # tensorboardX's FileWriter loses the errors of its background thread, and stamps each export with the current time.
    timestamp = load_run(workspace, name).created_at
    curves_by_path: dict[Path, list[Curve]] = {}
    for curve in load_curves(workspace, name):
        path = output_directory / curve.task.replace(":", "-") / f"events.out.tfevents.{int(timestamp)}.macd"
        curves_by_path.setdefault(path, []).append(curve)
    for path, curves in curves_by_path.items():
        path.parent.mkdir()
        with closing(RecordWriter(str(path))) as writer:
            writer.write(Event(wall_time=timestamp, file_version="brain.Event:2").SerializeToString())
            for curve in curves:
                for step, value in zip(curve.steps, curve.values, strict=True):
                    event = Event(wall_time=timestamp, step=step, summary=scalar(curve.name, value))
                    writer.write(event.SerializeToString())
    return list(curves_by_path)


def _write_hypotheses(workspace: Workspace, name: str, output_directory: Path) -> list[Path]:
    """Write the sources, the references and each model's hypotheses for each set and direction, as COMET reads them."""
    run = load_run(workspace, name)
    stored_paths = {}
    languages = run.config["data"]["languages"]
    for run_task in get_run_tasks(run, TaskKind.SCORE):
        if run_task.task.state != "done":
            continue
        artifact = workspace.get_artifact(run_task.task.key)
        artifact.verify_files()
        text_sets = map(TextSet, artifact.read_result())
        for text_set, (source, target) in product(text_sets, (languages, languages[::-1])):
            hypothesis_path = artifact.path / get_hypothesis_file_name(text_set, f"{source}-{target}")
            stored_paths[f"{hypothesis_path.stem}.hyp.{run_task.label.subject}"] = hypothesis_path
            for suffix, language in (("src", source), ("ref", target)):
                text = workspace.get_artifact(run.texts[text_set.get_role(language)]["key"])
                text.verify_files()
                stored_paths[f"{hypothesis_path.stem}.{suffix}"] = text.path / TEXT_FILE
    if not stored_paths:
        raise UserError(f"{name!r} has scored no model: it needs data.test or data.valid, and a finished model")
    for file_name, path in stored_paths.items():
        write_atomic(output_directory / file_name, path.read_bytes())
    return sorted(output_directory / file_name for file_name in stored_paths)


def _list_export_formats(model: str, languages: list[str]) -> dict[str, dict[str, _ExportFormat]]:
    """Return the formats by subject, then by name. The first format of a subject is its default."""
    find_model_files = partial(export_layouts.find_model_files, model, languages)
    return {
        "corpus": {
            "text": _ExportFormat(_write_corpus_text),
            "jsonl": _ExportFormat(_write_corpus_jsonl),
            "fairseq": _ExportFormat(_write_corpus_fairseq, export_layouts.find_fairseq_files),
        },
        "model": {"ctranslate2": _ExportFormat(partial(export_model, model=model), find_model_files)},
        "metrics": {
            "csv": _ExportFormat(_write_metrics_csv),
            "tensorboard": _ExportFormat(_write_metrics_tensorboard, export_layouts.find_event_files),
        },
        "hypotheses": {"text": _ExportFormat(_write_hypotheses, export_layouts.find_hypothesis_files)},
    }


def export_run(
    workspace: Workspace,
    name: str,
    subject: str,
    format_name: str | None,
    output_directory: Path,
    model: str = STUDENT,
    force: bool = False,
) -> list[Path]:
    """Return the top-level paths written to `output_directory`. Without `force`, a conflict is an error."""
    run = load_run(workspace, name)
    formats_by_subject = _list_export_formats(model, run.config["data"]["languages"])
    if subject not in formats_by_subject:
        raise UserError(f"cannot export {subject!r}; choose from {', '.join(formats_by_subject)}")
    formats = formats_by_subject[subject]
    if format_name is not None and format_name not in formats:
        raise UserError(f"{subject} has no format {format_name!r}; choose from {', '.join(formats)}")
    export_format = formats[format_name or next(iter(formats))]
    try:
        relative_paths = publish_files(
            output_directory,
            partial(export_format.write, workspace, name),
            force=force,
            find_related=export_format.find_related,
            protected_paths=Data.model_validate(run.config["data"]).list_files(Path(run.config_directory)),
        )
    except OSError as error:
        raise TaskError(f"cannot export to {output_directory}: {error}") from error
    return list(dict.fromkeys(output_directory / relative_path.parts[0] for relative_path in relative_paths))
