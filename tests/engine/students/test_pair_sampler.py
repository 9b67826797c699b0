"""Tests of the students' pair filters and pair sampler."""

from collections import Counter

import numpy as np
import pytest

from engine.api.run_queries import load_run, open_corpus
from engine.errors import TaskError
from engine.neural.training.distributed import ProcessGroup
from engine.neural.training.sampling import SamplingWindow
from engine.students.filters import PairFilters, compute_median_length_ratio, find_skip_reason
from engine.students.native.pair_sampler import PairSampler
from engine.students.native.spec import NativeStudent
from engine.text.subwords import SubwordTokenizer, train_subwords
from tests.support.engine_runner import EngineRunner

pytestmark = pytest.mark.xdist_group("students")
SUBWORDS = SubwordTokenizer(train_subwords(Counter(["english", "sentence", "phrase", "française"]), 320))


@pytest.mark.parametrize(
    ("source", "target", "expected_reason"),
    [
        ("a dog runs", "un chien court", None),
        ("a dog runs", "", "empty"),
        ("a dog runs", "a dog runs", "copy"),
        ("a dog runs", "un chien chien", "loop"),
        ("a man on a bike on a hill", "un homme sur un homme sur", "loop"),
        ("very very big", "très très grand", None),
        ("a dog", "un chien court dans un grand parc", "length ratio"),
        ("a dog runs through a large park", "un chien", "length ratio"),
    ],
)
def test_skip_reasons_of_synthetic_targets(source, target, expected_reason):
    assert find_skip_reason(source, target, False, PairFilters()) == expected_reason
    disabled_filters = PairFilters(skip_loops=False, skip_copies=False, max_length_ratio=0)
    assert find_skip_reason(source, target, False, disabled_filters) == find_skip_reason(
        source, target, True, PairFilters()
    )
    assert find_skip_reason(source, target, False, disabled_filters) == (None if target else "empty")


def test_length_ratio_is_relative_to_the_median_ratio():
    source, target = "a dog runs through a large park", "狗在大公园里跑"
    assert (
        find_skip_reason(source, target, False, PairFilters(), compute_median_length_ratio([source], [target])) is None
    )


@pytest.fixture(scope="module")
def tagged_run(tmp_path_factory):
    with EngineRunner(tmp_path_factory.mktemp("tagged")) as runner:
        runner("run", runner.write_tagging_config(), "--name", "tagged", "--until", "corpus")
        yield runner


def sample_pairs(runner, pair_count, start=0, max_length=80, retranslate=None, **settings):
    corpus = open_corpus(runner.workspace, load_run(runner.workspace, "tagged"))
    student = NativeStudent(noise=False, **settings)
    sampler = PairSampler(corpus, "fr", SUBWORDS, max_length, student, 1, retranslate)
    examples = sampler(SamplingWindow(0, start, pair_count, np.random.default_rng(0)))(None, ProcessGroup())
    return [(SUBWORDS.decode(source), SUBWORDS.decode(target)) for source, target, *_ in examples.to_records()]


def test_an_unfiltered_epoch_is_exactly_the_corpus(tagged_run):
    epoch_size = tagged_run.build_expected_corpus().total()
    first, second = (
        sample_pairs(tagged_run, epoch_size, start, synthetic_share=1, max_length_ratio=0) for start in (0, epoch_size)
    )
    assert Counter(first) == Counter(second) == tagged_run.build_expected_corpus()
    assert first != second


def test_levels_and_synthetic_targets_can_be_excluded(tagged_run):
    assert set(sample_pairs(tagged_run, 500, synthetic_share=1, max_level=1)) == set(
        tagged_run.build_expected_corpus(k=1)
    )
    assert {target for _, target in sample_pairs(tagged_run, 100, synthetic_share=0)} == set(tagged_run.french)


def test_only_the_teachers_targets_and_back_translations_are_read(tagged_run):
    pairs = set(sample_pairs(tagged_run, 800, synthetic_share=1, max_length_ratio=0, teachers=["B"]))
    assert pairs == {
        (source, target)
        for source, target in tagged_run.build_expected_corpus()
        if target.startswith("B>") or (target in tagged_run.french and source.startswith("B>"))
    }


def test_retranslation_changes_half_the_pairs_and_no_authentic_target(tagged_run):
    def retranslate(lines, source, target):
        return [f"{source}-{target} {line}" for line in lines]

    settings = {"synthetic_share": 1, "max_length_ratio": 0}
    before = sample_pairs(tagged_run, 400, **settings)
    after = sample_pairs(tagged_run, 400, retranslate=retranslate, **settings)
    removed = Counter(before) - Counter(after)
    added = Counter(after) - Counter(before)
    assert 160 < removed.total() < 240
    assert added == Counter(
        (f"fr-en {target}", target) if target in tagged_run.french else (source, f"en-fr {source}")
        for source, target in removed.elements()
    )


def test_sampling_can_start_at_any_position(tagged_run):
    settings = {"synthetic_share": 0.5, "max_length_ratio": 0}
    assert sample_pairs(tagged_run, 100, start=130, **settings) == sample_pairs(tagged_run, 230, **settings)[130:]


def test_corpus_without_usable_pairs_fails_with_the_skip_reason(tagged_run):
    with pytest.raises(TaskError, match=r"no usable pairs.*too long"):
        sample_pairs(tagged_run, 500, max_length=2)
