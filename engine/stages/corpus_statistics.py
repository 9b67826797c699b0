"""The task that counts the pairs and the duplicates of the synthetic corpus."""

from pathlib import Path

import numpy as np

from engine.analysis.evaluation_results import CorpusStatistics
from engine.job import Job
from engine.plan.task_settings import CorpusSettings
from engine.store.corpus import Corpus
from engine.text.shards import count_shards

_PAIRS_PER_BUCKET = 8_000_000


def analyse_corpus(job: Job[CorpusSettings]) -> CorpusStatistics:
    return count_pairs(job.open_corpus(), job.scratch)


def count_pairs(corpus: Corpus, scratch_directory: Path) -> CorpusStatistics:
    """Count the pairs, and the duplicates: all pairs minus those with distinct 64-bit hashes.

    The hashes are partitioned into bucket files in `scratch_directory`, and only one bucket is in memory at a time.
    """
    pair_count = sum(map(corpus.count_lines, corpus.nodes))
    bucket_count = count_shards(pair_count, _PAIRS_PER_BUCKET)
    bucket_paths = [scratch_directory / f"hashes-{bucket_index}.bin" for bucket_index in range(bucket_count)]
    for path in bucket_paths:
        path.write_bytes(b"")  # `hash` is salted per process, so the buckets of an earlier attempt are invalid.
    for _, edge in corpus.iterate_edges():
        lines_by_language = [edge[language].text.split(b"\n")[:-1] for language in corpus.languages]
        hashes = np.fromiter(map(hash, zip(*lines_by_language, strict=True)), np.int64)
        bucket_indices = hashes % bucket_count
        for bucket_index, path in enumerate(bucket_paths):
            with path.open("ab") as file:
                file.write(hashes[bucket_indices == bucket_index].tobytes())
    duplicate_count = 0
    for path in bucket_paths:
        hashes = np.fromfile(path, np.int64)
        hashes.sort()
        duplicate_count += int(np.count_nonzero(hashes[1:] == hashes[:-1]))
    return CorpusStatistics(pairs=pair_count, duplicates=duplicate_count)
