"""Word and subword tokenization round-trips every line exactly."""

from collections import Counter

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from engine.text import pretokenizer
from engine.text.pretokenizer import CASE_MARKS, JOINER, join_words, split_words
from engine.text.reading import read_lines
from engine.text.subwords import MASK, SubwordTokenizer, train_subwords
from tests.support.engine_runner import SAMPLE_DIRECTORY, read_file_lines

EDGE_CASES = [
    *" \t\r\x0c\x85\xa0\u202f\u2028\u2029\u200d\ufeff\ufffd\u0301￭⇧⇪␛▁▅0167aAßẞİǅΣς'.(中のカー々เกี่ำ្ក",
    *["  ", "@@", "@@ ", "<unk>", "</s>", "<s>", "<pad>", "<0x41>", "&apos;", "NATO", "The", "iPhone", "👩‍👩‍👧"],
]
LINES = st.lists(st.sampled_from(EDGE_CASES) | st.characters(codec="utf-8", exclude_characters="\n\0")).map("".join)
deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=600)


@pytest.fixture(scope="module")
def subwords():
    counts = Counter(word for line in read_file_lines(SAMPLE_DIRECTORY / "mono.fr")[:500] for word in split_words(line))
    return SubwordTokenizer(train_subwords(counts, 600))


@deterministic
@given(LINES)
@example("a @@ b@@ <unk> </s> ▁c 𓂀")
def test_any_line_round_trips_through_words_and_subwords(subwords, line):
    tokens = split_words(line)
    assert all(token and " " not in token for token in tokens)
    assert join_words(tokens) == line
    token_ids = subwords.encode(line)
    assert token_ids == [token_id for word in subwords.encode_words(tokens) for token_id in word]
    assert all(token_id > 3 for token_id in token_ids), f"text was encoded to a reserved id such as {MASK}"
    assert subwords.decode(token_ids) == line


@settings(deterministic, max_examples=200)
@given(st.lists(st.sampled_from([*CASE_MARKS, JOINER, "a", "b⇧", "⇪c", "￭.", "(￭", "￭中"])))
def test_marks_at_invalid_positions_are_removed(tokens):
    line = join_words(tokens)
    assert not set(line) & {*CASE_MARKS, JOINER}
    assert "  " not in line
    assert line == line.strip()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("L'Europe, NATO.", "⇧ l ￭'￭ ⇧ europe ￭, ⇪ nato ￭."),
        ("a man &apos;s dog , too .", "a man &apos;s dog , too ."),
        ("McDonald iPhone", "McDonald iPhone"),
        ("यह किताब है।", "यह किताब है ￭।"),
        ("한국어 문장입니다.", "한국어 문장입니다 ￭."),
        ("我有3个。", "￭我 ￭有 ￭ 3 ￭个 ￭。"),
        ("威尔士 国民 议会 。", "威尔士 国民 议会 。"),
        ("私はコンピューターで食べた。", "￭私 ￭は ￭コンピューター ￭で ￭食 ￭べ ￭た ￭。"),
        ("เด็กไปกินน้ำนะ", "￭เด็ ￭ก ￭ไป ￭กิ ￭น ￭น้ำ ￭นะ"),
        ("ខ្ញុំស្រលាញ់អ្នក", "￭ខ្ញុំ ￭ស្រ ￭លា ￭ញ់ ￭អ្ន ￭ក"),
    ],
)
def test_split_words_gives_the_expected_tokens(line, expected):
    assert split_words(line) == expected.split(" ")


def test_the_cache_is_bounded_and_callers_cannot_change_it(monkeypatch):
    monkeypatch.setattr(pretokenizer, "_MAX_CACHED_CHUNKS", 10)
    for number in range(50):
        split_words(f"Unseen{number}").clear()
        assert split_words(f"Unseen{number}") == ["⇧", f"unseen{number}"]
        assert len(pretokenizer._chunk_cache) <= 10


def test_small_text_gives_fewer_tokens_than_vocabulary_size():
    counts = Counter(word for line in read_file_lines(SAMPLE_DIRECTORY / "mono.en")[:200] for word in split_words(line))
    assert 260 < len(SubwordTokenizer(train_subwords(counts, 60_000))) < 3000


@pytest.mark.parametrize("language", ["eng", "rus", "arb", "hin", "zho-CN"])
def test_real_scripts_round_trip_and_give_few_singletons(real_data, language):
    lines = list(read_lines(real_data / "scripts" / f"ntrex.{language}.gz"))
    sentences = [split_words(line) for line in lines]
    assert list(map(join_words, sentences)) == lines
    counts = Counter(word for sentence in sentences for word in sentence)
    assert sum(count == 1 for count in counts.values()) < (0.02 if language == "zho-CN" else 0.2) * counts.total()
    subwords = SubwordTokenizer(train_subwords(counts, 6000))
    assert [subwords.decode(subwords.encode(line)) for line in lines[:300]] == lines[:300]
