"""Counting the pairs and duplicates of the synthetic corpus."""

import random

import pytest

from engine.stages import corpus_statistics
from engine.store.artifacts import Artifact
from engine.store.corpus import Corpus
from engine.text.indexed import write_indexed_text
from engine.text.shards import Shard, get_shard_path, write_shard

LINES = ["", "a", "b", "ab", "a\u2028b", "c", "d"]


@pytest.mark.parametrize("pairs_per_bucket", [7, 1000])
def test_duplicates_are_exact_across_shards_roots_and_buckets(tmp_path, monkeypatch, pairs_per_bucket):
    monkeypatch.setattr(corpus_statistics, "_PAIRS_PER_BUCKET", pairs_per_bucket)
    generator = random.Random(1)
    roles = ["mono/en", "mono/fr", "node/en/A", "node/fr/A"]
    corpus = Corpus(["en", "fr"], {role: Artifact(tmp_path / role) for role in roles}, {"en": 4, "fr": 9})
    distinct_pairs = set()
    for node in corpus.nodes:
        root_lines = generator.choices(LINES, k=30)
        write_indexed_text(tmp_path / "mono" / node.root, (f"{line}\n".encode() for line in root_lines))
        for shard_index in range(corpus.count_shards(node)):
            source = corpus.load_shard(node.parent, shard_index)
            hypotheses = generator.choices(LINES, k=len(source.lines))
            shard_path = get_shard_path(tmp_path / "node" / node.id, shard_index)
            write_shard(shard_path, Shard.from_lines(hypotheses, source.hash, ""))
            lines = {node.root: source.lines, node.language: hypotheses}
            distinct_pairs.update(zip(lines["en"], lines["fr"], strict=True))
    for _attempt in range(2):
        assert corpus_statistics.count_pairs(corpus, tmp_path) == {"pairs": 60, "duplicates": 60 - len(distinct_pairs)}
