"""Translating one node, shard by shard."""

import logging
from collections import Counter

from engine.analysis.degeneration import count_degenerate_lines, detect_degeneration
from engine.errors import CorruptArtifactError, TaskError
from engine.formats.model import Model
from engine.job import Job
from engine.plan.task_results import NodeResult
from engine.plan.task_settings import TranslateSettings
from engine.plan.tree import Node
from engine.roles import Input
from engine.store.corpus import Corpus
from engine.text.pretokenizer import has_unspaced_script
from engine.text.sampling import sample_evenly
from engine.text.shards import Shard, get_shard_path, read_shard, write_shard

_SAMPLE_LINES = 2000


def translate_node(job: Job[TranslateSettings]) -> NodeResult:
    node_id = job.settings["node"]
    artifacts = job.inputs | {Input.NODE.get_role(node_id): job.output}
    corpus = Corpus(job.languages, artifacts, job.settings["shard_lines"])
    node = corpus.parse_node(node_id)
    agent_hash = job.inputs[Input.AGENT].read_hash()
    shard_count = corpus.count_shards(node)

    def is_shard_finished(index: int) -> bool:
        try:
            shard = read_shard(get_shard_path(job.output.path, index))
        except CorruptArtifactError:
            return False
        return shard.agent_hash == agent_hash and shard.source_hash == corpus.load_shard(node.parent, index).hash

    missing_indices = [index for index in range(shard_count) if not is_shard_finished(index)]
    finished_count = shard_count - len(missing_indices)
    job.report_resume(finished_count)
    model = Model(job.inputs[Input.AGENT], job.runtime)
    for index in missing_indices:
        source = corpus.load_shard(node.parent, index)
        try:
            lines = model.translate(source.lines, node.parent.language, node.language, job.settings.get("beam", 1))
        except TaskError as error:
            raise TaskError(f"shard {index + 1} of {shard_count}: {error}", retry=error.retry) from error
        write_shard(get_shard_path(job.output.path, index), Shard.from_lines(lines, source.hash, agent_hash))
        logging.info("shard %d of %d: %d lines", index + 1, shard_count, len(lines))
        finished_count += 1
        job.report_checkpoint()
        job.report_progress(finished_count, shard_count, len(lines))
    return _compute_node_statistics(corpus, node)


def _compute_node_statistics(corpus: Corpus, node: Node) -> NodeResult:
    counts: Counter[str] = Counter()
    sampled_sources, sampled_hypotheses, sampled_roots = [], [], []
    shard_count = corpus.count_shards(node)
    root = corpus.open_root(node.root)
    for shard_index in range(shard_count):
        edge = corpus.load_edge(node, shard_index)
        sources = edge[node.parent.language].lines
        hypotheses = edge[node.language].lines
        counts.update(count_degenerate_lines(sources, hypotheses))
        for line_index in sample_evenly(range(len(hypotheses)), max(1, _SAMPLE_LINES // shard_count)):
            sampled_sources.append(sources[line_index])
            sampled_hypotheses.append(hypotheses[line_index])
            sampled_roots.append(root[shard_index * corpus.shard_lines[node.root] + line_index])

    result = NodeResult(
        lines=counts["lines"], empty=counts["empty"], copies=counts["copies"], repetitions=counts["repetitions"]
    )
    if node.level == 1:
        target_text = sample_evenly(corpus.open_root(node.language), _SAMPLE_LINES)
        result["fault"] = detect_degeneration(sampled_sources, sampled_hypotheses, sampled_sources, target_text)
    elif node.language == node.root:
        from engine.analysis.scores import compute_bleu

        # The text selects the tokenizer, because `score.tokenize` is not part of this task's key.
        is_unspaced = sum(map(has_unspaced_script, sampled_roots)) > len(sampled_roots) / 2
        tokenizer = "char" if is_unspaced else "13a"
        result["reconstruction_bleu"] = compute_bleu(sampled_hypotheses, sampled_roots, tokenizer)
    return result
