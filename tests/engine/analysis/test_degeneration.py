"""Detection of degenerate translations."""

import pytest

from engine.analysis.degeneration import count_degenerate_lines, detect_degeneration, has_repetition
from engine.text.reading import read_lines


@pytest.mark.parametrize("line", ["a a a", "so the the the end", "x y y y", "我的的的书。", "的的的书在这里。"])
def test_a_tripled_word_is_a_repetition(line):
    assert has_repetition(line)


@pytest.mark.parametrize("line", ["", "a a", "a b a b a", "ba a a", "a a ab", "wait...", "谢谢你的书。"])
def test_other_repeats_are_not_repetitions(line):
    assert not has_repetition(line)


def test_degenerate_lines_are_counted_by_type():
    counts = count_degenerate_lines(["a", "", "c", "d"], ["a", "", "x x x", "y"])
    assert counts == {"lines": 4, "empty": 1, "copies": 1, "repetitions": 1}


@pytest.mark.parametrize("language", ["zho-CN", "hin", "rus"])
def test_the_wrong_language_is_detected_in_any_script(real_data, language):
    source, target = (list(read_lines(real_data / "scripts" / f"ntrex.{name}.gz")) for name in (language, "eng"))
    assert detect_degeneration(source[:100], target[:100], source[200:500], target[500:800]) is None
    assert (
        detect_degeneration(source[:100], source[100:200], source[200:500], target[500:800])
        == "answers in the wrong language"
    )
