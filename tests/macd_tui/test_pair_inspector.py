"""The Pairs tab, and the corpus reader and filters that it uses."""

import shutil
import threading
import unicodedata

import pytest
from rich.cells import cell_len

from engine.api import Workspace
from engine.api.corpus import pair_search
from engine.api.corpus.corpus_reader import CorpusReader
from engine.text.shards import Shard, get_shard_path, write_shard
from macd_tui.screens.run.word_diff import CHANGED_STYLE, render_sentence
from tests.macd_tui.conftest import EDGE_CASE_SENTENCES
from tests.support.dashboard_pilot import TIMEOUT_SECONDS, open_dashboard


async def test_paging_jumping_searching_and_filtering(tagged):
    async with open_dashboard(tagged, "tagged") as dashboard:
        await dashboard.wait_for_text("8/8 nodes")
        await dashboard.press_keys("down", "enter")
        await dashboard.wait_for_text("Pairs · en/A/B", "28 lines")
        await dashboard.press_keys("end")
        await dashboard.wait_for_text("line 28", "B>en A>fr english sentence 22", "B>fr english sentence 22")
        await dashboard.press_keys("g")
        await dashboard.submit_input("13")
        await dashboard.wait_for_text("line 13", "B>fr english sentence 7")
        await dashboard.press_keys("slash")
        await dashboard.submit_input("SENTENCE 2")
        await dashboard.wait_for_text(": 4 found", "line 8")
        await dashboard.press_keys("n")
        await dashboard.select_option("fr/B")
        await dashboard.wait_for_text("Pairs · fr/B", ": 0 found")
        await dashboard.press_keys("escape")
        await dashboard.wait_for_text("17 lines", "B>en phrase française 0")
        await dashboard.press_keys("f")
        await dashboard.select_option("worst round trips")
        await dashboard.wait_for_text("Pairs · fr/B/A", "% kept")
        await dashboard.press_keys("x")
        await dashboard.wait_for_text("sample: 17 found")


async def test_a_search_streams_its_matches_and_can_be_cancelled(tagged, monkeypatch):
    unblocked = threading.Event()
    read_shard_indices = set()
    read_shard_text = CorpusReader.read_shard_text
    async with open_dashboard(tagged, "tagged") as dashboard:
        await dashboard.wait_for_text("8/8 nodes")
        await dashboard.press_keys("3")
        await dashboard.wait_for_text("28 lines", "english sentence 1")

        def block_after_two_shards(reader, node, index):
            if threading.current_thread() is not threading.main_thread():
                read_shard_indices.add(index)
                assert index < 2 or unblocked.wait(TIMEOUT_SECONDS)
            return read_shard_text(reader, node, index)

        monkeypatch.setattr(CorpusReader, "read_shard_text", block_after_two_shards)
        await dashboard.press_keys("slash")
        await dashboard.submit_input("english")
        await dashboard.wait_for_text("7 found · reading 40%")
        await dashboard.press_keys("escape")
        unblocked.set()
        await dashboard.wait_for_text("7 found · cancelled at 40%")
        await dashboard.pilot.pause(0.2)
    assert max(read_shard_indices) == 2


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
async def test_markup_and_complex_scripts_render_literally_and_stay_aligned(tagged, size):
    async with open_dashboard(tagged, "tagged", size) as dashboard:
        await dashboard.wait_for_text("8/8 nodes")
        await dashboard.press_keys("3")
        await dashboard.wait_for_text(
            "he said [sic] that [/b] and [bold]this[/bold] is ␛[31mnot red", EDGE_CASE_SENTENCES[4]
        )
        lines = dashboard.get_screen_lines()
    assert {cell_len(line) for line in lines} == {size[0]}
    rows = [line for line in lines if "A>fr" in line][: len(EDGE_CASE_SENTENCES)]
    assert len({cell_len(row.partition("A>fr")[0]) for row in rows}) == 1
    assert rows[3].count("\u2800") == 2 * sum(unicodedata.category(letter) == "Mc" for letter in EDGE_CASE_SENTENCES[3])


@pytest.fixture
def reader(tagged, tmp_path):
    """A reader of a copy of the tagged run, in which each English node has only a fixed first shard."""
    workspace = Workspace(shutil.copytree(tagged.workspace.path, tmp_path / "copy"))
    root = tagged.english[:6]
    nodes = {
        "en/A": ["un", root[1], "trois", "a a a", "", "six"],
        "en/B": ["un", "deux", "autre", "quatre", "cinq", "sept"],
        "en/A/B": ["he said", "nothing alike", root[2], "x", "y", "english sentence 1"],
        "en/B/A": list("abcdef"),
    }
    for node, lines in nodes.items():
        directory = workspace.get_artifact(tagged.get_tasks("tagged")[node].key).path
        for shard in directory.glob("*.shard"):
            shard.unlink()
        write_shard(get_shard_path(directory, 0), Shard.from_lines(lines, "", ""))
    return CorpusReader(workspace, "tagged")


def find_notes_by_line(reader, filter_name, node_id):
    *_, final_progress = pair_search.PAIR_FILTERS[filter_name](reader, reader.nodes[node_id])
    return {match.line: match.note for match in final_progress.matches}


def test_each_filter_finds_the_expected_lines(reader):
    assert find_notes_by_line(reader, "copies", "en/A").keys() == {1}
    assert find_notes_by_line(reader, "repetitions", "en/A").keys() == {1, 3}
    assert find_notes_by_line(reader, "duplicates", "en/A") == {0: "= en/B", 2: "= en/A/B"}
    assert list(find_notes_by_line(reader, "worst round trips", "en/A/B")) == [1, 3, 4, 0, 5]
    assert find_notes_by_line(reader, "sample", "en/A").keys() == set(range(6))
    assert set(find_notes_by_line(reader, "skipped by the student", "en/A/B").values()) == {"node not read"}
    reader.config["student"]["synthetic_share"] = 0.5
    skipped = find_notes_by_line(reader, "skipped by the student", "en/A")
    assert (skipped[1], skipped[3], skipped[4]) == ("copy, into fr", "loop, into fr", "empty, into fr")


def test_a_chain_includes_siblings_and_untranslated_lines(reader):
    def read_chain_texts(line):
        return [[node_line.text for node_line in level] for level in reader.read_chain(reader.nodes["en/A/B"], line)]

    assert read_chain_texts(5) == [["english sentence 0"], ["six", "sept"], ["english sentence 1"]]
    assert read_chain_texts(6) == [["english sentence 1"], [None, None], [None]]


@pytest.mark.parametrize(
    ("text", "original", "expected_text", "expected_changes"),
    [
        ("A big  dog runs.", "A small dog runs.", "A big  dog runs.", ["big"]),
        ("A dog runs!", "A small dog runs.", "A‸ dog runs!", ["!"]),
        ("他明天来", "他今天来", "他明天来", ["明"]),
    ],
)
def test_differences_are_highlighted_by_word(text, original, expected_text, expected_changes):
    result = render_sentence(text, original)
    assert result.plain == expected_text
    assert [
        result.plain[span.start : span.end] for span in result.spans if span.style == CHANGED_STYLE
    ] == expected_changes
