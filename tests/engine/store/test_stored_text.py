"""The line index, shards and samples."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.errors import CorruptArtifactError
from engine.store.artifacts import Artifact
from engine.store.corpus import Corpus
from engine.text.indexed import TEXT_FILE, IndexedText, write_indexed_text
from engine.text.sampling import iterate_shuffled_indices, sample_stream
from engine.text.shards import Shard, get_shard_path, read_shard, write_shard

LINE = st.text(st.sampled_from("a \r\x0c\x85\u2028") | st.characters(codec="utf-8", exclude_characters="\n"))
DETERMINISTIC = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def create_indexed_text(directory, lines):
    write_indexed_text(directory, (f"{line}\n".encode() for line in lines))
    return IndexedText(directory)


@DETERMINISTIC
@given(st.lists(LINE), st.slices(12))
def test_the_index_behaves_as_the_list_of_its_lines(tmp_path_factory, lines, line_slice):
    text = create_indexed_text(tmp_path_factory.mktemp("text"), lines)
    assert list(text) == lines
    assert [text[index] for index in range(-len(text), len(text))] == lines * 2
    assert text[line_slice] == lines[line_slice]
    with pytest.raises(IndexError):
        text[len(lines)]


def test_the_index_spans_its_blocks_and_detects_a_truncated_file(tmp_path):
    lines = [f"é{number}" for number in range(2500)]
    text = create_indexed_text(tmp_path, lines)
    assert (list(text), text[1999], text[990:2010]) == (lines, "é1999", lines[990:2010])
    (tmp_path / TEXT_FILE).write_bytes(b"short\n")
    for corrupt_text in (text, IndexedText(tmp_path)):
        with pytest.raises(CorruptArtifactError):
            corrupt_text[-1]


@DETERMINISTIC
@given(st.lists(LINE, min_size=1, max_size=15), st.integers(1, 20))
def test_shards_of_any_size_hold_each_pair_once_and_in_order(tmp_path_factory, lines, size):
    directory = tmp_path_factory.mktemp("corpus")
    create_indexed_text(directory / "root", lines)
    roles = {"mono/en": "root", "node/en/A": "A", "node/en/A/B": "B"}
    corpus = Corpus(["en", "fr"], {role: Artifact(directory / name) for role, name in roles.items()}, {"en": size})
    for node in corpus.nodes:
        for index in range(corpus.count_shards(node)):
            source = corpus.load_shard(node.parent, index)
            assert 0 < len(source.lines) <= size
            shard = Shard.from_lines([line + node.agents[-1] for line in source.lines], source.hash, "")
            write_shard(get_shard_path(directory / node.agents[-1], index), shard)
    pairs = [
        pair for _, edge in corpus.iterate_edges() for pair in zip(edge["en"].lines, edge["fr"].lines, strict=True)
    ]
    assert pairs == [(line, f"{line}A") for line in lines] + [(f"{line}AB", f"{line}A") for line in lines]


@DETERMINISTIC
@given(st.lists(LINE, max_size=5), st.data())
def test_a_shard_truncated_at_any_offset_is_detected(tmp_path_factory, lines, data):
    path = tmp_path_factory.mktemp("shard") / "shard"
    write_shard(path, Shard.from_lines([*lines, "last"], "source", "agent"))
    assert read_shard(path).lines == [*lines, "last"]
    content = path.read_bytes()
    path.write_bytes(content[: data.draw(st.integers(0, len(content) - 1))])
    with pytest.raises(CorruptArtifactError):
        read_shard(path)


def test_a_shard_rejects_a_line_that_contains_a_line_feed():
    with pytest.raises(ValueError, match="line feed"):
        Shard.from_lines(["one\ntwo"], "", "")


@DETERMINISTIC
@given(st.integers(1, 200), st.integers(1, 250), st.text(max_size=3))
def test_samples_take_no_line_twice(count, limit, seed):
    selected_indices = list(sample_stream(range(count), count, limit, seed))
    assert selected_indices == sorted(set(selected_indices))
    assert len(selected_indices) == min(count, limit)
    assert sorted(iterate_shuffled_indices(count, seed, count, count)) == list(range(count))


def test_stream_sampling_is_uniform():
    counts = Counter(line for seed in range(2000) for line in sample_stream(range(10), 10, 3, str(seed)))
    assert all(520 < counts[line] < 680 for line in range(10))
