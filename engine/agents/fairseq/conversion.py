"""Converting the checkpoints and tokenizers of a `fairseq` agent."""

import shutil
from pathlib import Path

from engine.agents.fairseq.spec import FairseqAgent, expand_file_pair
from engine.errors import TaskError, UserError
from engine.files import expand_home
from engine.formats.fairseq.checkpoint import read_checkpoint
from engine.formats.fairseq.conversion import compute_max_source_length, convert_checkpoint, get_dictionary_sizes
from engine.formats.fairseq.dataset import list_dictionary_tokens
from engine.formats.fairseq.tokenizer import FIRST_TOKEN_ID, UNKNOWN_ID, FairseqTokenizer
from engine.formats.per_direction import get_direction_directory
from engine.job import Job
from engine.neural.model_directory import SUBWORDS_FILE, ModelDirectory
from engine.plan.task_results import TrainingResult
from engine.plan.task_settings import AgentTaskSettings
from engine.text.subwords import EOS


def _list_tokenizer_files(settings: FairseqAgent, source_index: int) -> dict[str, str]:
    """Return the configured path of each tokenizer file, by the name of its copy."""
    has_reverse_dictionaries = source_index == 1 and settings.reverse_dictionaries
    dictionaries = settings.reverse_dictionaries if has_reverse_dictionaries else settings.dictionaries
    files = {SUBWORDS_FILE: settings.subwords} if settings.subwords else {}
    for suffix, setting in (("dict", dictionaries), ("spm", settings.sentencepiece), ("codes", settings.bpe_codes)):
        if paths := expand_file_pair(setting):
            files |= {f"source.{suffix}": paths[source_index], f"target.{suffix}": paths[1 - source_index]}
    return files


def _load_tokenizer(settings: FairseqAgent, files: dict[str, str], directory: Path) -> FairseqTokenizer:
    try:
        tokenizer = FairseqTokenizer(directory)
        subword_tokens = (
            list_dictionary_tokens(ModelDirectory(directory).load_subwords()) if settings.subwords else None
        )
    except (ValueError, RuntimeError) as error:
        raise UserError(f"cannot read {' and '.join(dict.fromkeys(files.values()))}: {error}") from error
    if subword_tokens and not subword_tokens == tokenizer.source_tokens == tokenizer.target_tokens:
        raise UserError(f"{settings.subwords} and the dictionaries are not of one exported corpus")
    return tokenizer


def import_direction(
    settings: FairseqAgent, config_directory: Path, languages: list[str], source_index: int, output_directory: Path
) -> None:
    """Convert the checkpoint that translates from `languages[source_index]`."""
    target_index = 1 - source_index
    output_directory.mkdir(parents=True, exist_ok=True)
    files = _list_tokenizer_files(settings, source_index)
    for copy_name, path in files.items():
        shutil.copyfile(config_directory / expand_home(path), output_directory / copy_name)
    tokenizer = _load_tokenizer(settings, files, output_directory)

    checkpoint = read_checkpoint(config_directory / expand_home(settings.checkpoints[source_index]))
    trained_source, trained_target = checkpoint.settings.get("source_lang"), checkpoint.settings.get("target_lang")
    if (trained_source, trained_target) == (languages[target_index], languages[source_index]):
        raise UserError(f"it translates {trained_source} to {trained_target}; give the checkpoints in the other order")
    source_size, target_size = get_dictionary_sizes(checkpoint)
    dictionaries = (("source", source_size, tokenizer.source_tokens), ("target", target_size, tokenizer.target_tokens))
    for name, size, tokens in dictionaries:
        if (expected_count := size - FIRST_TOKEN_ID) != len(tokens):
            path = files[f"{name}.dict"]
            raise UserError(f"its {name} dictionary had {expected_count} tokens, but {path} has {len(tokens)}")

    target_vocabulary_ids = [[EOS], [EOS]]
    target_vocabulary_ids[target_index] += [*range(FIRST_TOKEN_ID, target_size), UNKNOWN_ID]
    max_length = min(settings.max_length, compute_max_source_length(checkpoint))
    model = convert_checkpoint(checkpoint, languages, target_vocabulary_ids, max_length)
    ModelDirectory(output_directory).save_model(model, [target_index])


def convert_agent(job: Job[AgentTaskSettings]) -> TrainingResult:
    settings = FairseqAgent.from_payload(job.settings["agent"])
    name = job.settings["name"]
    config_directory = Path(job.runtime.config_directory)
    for source_index, (_, target) in enumerate(job.list_directions()):
        output_directory = get_direction_directory(job.output.path, target)
        try:
            import_direction(settings, config_directory, job.languages, source_index, output_directory)
        except UserError as error:
            raise TaskError(f"agent {name}, {settings.checkpoints[source_index]}: {error}") from error
    return {}
