"""Merging a document over its preset, and the errors for invalid settings."""

from typing import get_type_hints, is_typeddict

import pytest

from engine.config.kinds import STUDENT_KINDS
from engine.config.loading import apply_overrides, resolve_config, validate_config
from engine.config.presets import PRESETS
from engine.config.resolved import ResolvedConfig
from engine.errors import UserError

DOCUMENT = {"data": {"languages": ["en", "fr"], "mono": ["mono.en", "mono.fr"]}}


def resolve_overrides(*overrides):
    return resolve_config(apply_overrides(DOCUMENT, overrides))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["k=3"], r"k \(3\) must be at most n \(2\)"),
        (["n=0"], "n: must be a whole number from 1 to 26"),
        (["n=9", "k=9"], "the limit is 2,000"),
        (["sede=2"], "sede: no such setting; did you mean seed?"),
        (["agent.stpes=2"], "agent.stpes: no such setting; did you mean steps?"),
        (["agents.B.widht=2"], "agents.B.widht: no such setting; did you mean width?"),
        (["student.step=2"], "student.step: no such setting; did you mean steps?"),
        (["score.tokenise=none"], "score.tokenise: no such setting; did you mean tokenize?"),
        (["score.tokenize=moses"], "score.tokenize: Input should be '13a'"),
        (["score.tokenize.de=none"], "names de, which is not in data.languages"),
        (["agent.kind=nmtt"], "did you mean nmt?"),
        (["preset=smal"], "did you mean small?"),
        (["student.teachers=['C']"], "student.teachers names C; choose from A, B"),
        (["agent.kind=nmt", "agent.rounds=2"], 'a setting of kind = "pbsmt"'),
        (["agents.B.steps=500"], 'agents.B.steps: this is a setting of kind = "nmt", but the kind is "pbsmt"'),
        (["agents.A.rounds=1"], 'agents.A.rounds: this is a setting of kind = "pbsmt", but the kind is "nmt"'),
        (["agents.A.init=run:first"], "agents.A.init: .* must name a run and its model"),
        (["agent.denoising_noise=[1, 0]"], "agent.denoising_noise: must be a list of three"),
        (["agents.C.steps=200"], "with n = 2 the agents are A, B"),
        (["agent.steps=10"], "fewer than warmup_steps"),
        (["student.steps=10"], "student: steps .* fewer than warmup_steps"),
        (["agent.width=130"], "multiple of heads"),
        (["agent.kind=command"], "agent.command: is required"),
        (["agent.init=some/model", "agent.width=64"], "agent.width: init = "),
        (["student.init=best-agent", "student.width=64"], "student.width: init = "),
        (["agent.init_layers=2"], "only when init names a Hugging Face model"),
        (["agent.kind=pbsmt", "student.init=best-agent"], "needs an nmt or xlm agent"),
        (["method=ensemble-distillation", "agents.B.vocabulary=999"], "of one vocabulary"),
        (["agent.denoising=[[0.5, 1], [0.2, 1]]"], "rising order"),
        (['data.languages=["en"]'], "data.languages: must be a list of two"),
        (["n"], "takes key=value"),
    ],
)
def test_invalid_settings_are_refused_by_key(overrides, message):
    with pytest.raises(UserError, match=message):
        resolve_overrides(*overrides)


def test_an_agents_table_overrides_the_shared_table_which_overrides_the_preset():
    config = resolve_overrides("preset=demo", "n=3", "agent.steps=300", "agents.B.steps=400", "agents.C.kind=pbsmt")
    assert (config.agents["A"].steps, config.agents["B"].steps) == (300, 400)
    assert config.agents["A"].width == 96
    assert config.agents["C"].kind == "pbsmt"


def test_the_student_starts_from_an_agent_only_where_it_can():
    assert resolve_overrides().student.init == "best-agent"
    assert resolve_overrides("agent.kind=pbsmt").student.init == "scratch"
    assert resolve_overrides("student.width=64").student.init == "scratch"


def test_small_alternates_kinds_unless_the_configuration_names_one():
    def get_kinds_and_teachers(*overrides):
        config = resolve_overrides(*overrides)
        return [agent.kind for agent in config.agents.values()], config.student.teachers

    assert get_kinds_and_teachers("n=4") == (["nmt", "pbsmt", "nmt", "pbsmt"], ["B", "D"])
    assert get_kinds_and_teachers("agent.steps=500", "agent.rounds=1") == (["nmt", "pbsmt"], ["B"])
    for override in ("agent.kind=nmt", "agents.B.kind=nmt", "method=ensemble-distillation", "preset=demo"):
        assert get_kinds_and_teachers(override) == (["nmt", "nmt"], None)
    assert get_kinds_and_teachers("agents.B.lexicon_size=500") == get_kinds_and_teachers()
    assert get_kinds_and_teachers("agents.A.kind=command", "agents.A.command=['cat']") == (["command", "pbsmt"], None)
    assert get_kinds_and_teachers("agents.A.init=some/model") == (["nmt", "pbsmt"], None)


def test_each_target_language_gets_its_tokenizer():
    assert [resolve_overrides().score.get_tokenizer(code) for code in ("fr", "zh-CN", "ja")] == ["13a", "zh", "char"]
    assert resolve_overrides("score.tokenize=none").score.get_tokenizer("zh") == "none"
    score = resolve_overrides("score.tokenize.fr=intl").score
    assert (score.get_tokenizer("fr"), score.get_tokenizer("en")) == ("intl", "13a")


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("kind", ["nmt", "xlm", "pbsmt"])
@pytest.mark.parametrize("student", STUDENT_KINDS)
def test_a_stored_configuration_validates_to_an_equal_one(preset, kind, student):
    config = resolve_overrides(f"preset={preset}", f"agent.kind={kind}", f"student.kind={student}")
    assert validate_config(config.model_dump(mode="json")) == config


@pytest.mark.parametrize(("preset", "layers"), [("paper-iwslt", 5), ("paper-wmt", 6)])
def test_the_paper_presets_have_the_published_sizes(preset, layers):
    config = resolve_overrides(f"preset={preset}", "agents.B.kind=xlm")
    nmt, xlm, student = *config.agents.values(), config.student
    assert (nmt.encoder_layers, nmt.decoder_layers, nmt.width, nmt.batch_size) == (layers, layers, 512, 2 * 32)
    assert (xlm.encoder_layers, xlm.width, xlm.mask_share) == (6, 1024, 0.15)
    assert (student.init, student.width, student.feed_forward, student.heads) == ("scratch", 1024, 4096, 16)


def test_the_resolved_type_declares_only_keys_that_a_configuration_has():
    def check_keys(table_type, table):
        for name, value_type in get_type_hints(table_type).items():
            assert name in table
            if is_typeddict(value_type):
                check_keys(value_type, table[name])

    check_keys(ResolvedConfig, resolve_overrides().to_resolved())
