"""Task keys. A changed key makes every new run redo work that its workspace already holds."""

from collections.abc import Mapping
from typing import ClassVar

import pytest

from engine.agents.pbsmt.spec import PbsmtAgent
from engine.config.loading import apply_overrides, resolve_config
from engine.plan.corpus_metadata import TextMetadata
from engine.plan.labels import TaskKind, TaskLabel
from engine.plan.tasks import plan_tasks
from engine.roles import MONO, TEST, VALID

DOCUMENT = {"data": {"languages": ["en", "fr"], "mono": ["mono.en", "mono.fr"]}}
TEXTS = {
    text_set.get_role(language): TextMetadata(f"text-{text_set}-{language}", 1000, 50_000)
    for text_set in (MONO, VALID, TEST)
    for language in ("en", "fr")
}
EXTERNAL_INPUTS = {name: {"files": {}, "models": {"en": "agent-1", "fr": "agent-1"}} for name in ("A", "student")}
COMMAND = ["agents.A.kind=command", "agents.A.command=['cat']"]
FAIRSEQ = ["agents.A.kind=fairseq", "agents.A.checkpoints=['a', 'b']", "agents.A.dictionaries=['c', 'd']"]

PINNED_KEYS = [
    ([], "subwords:4000", "subwords-e57f88a311e932f19361ff8c"),
    ([], "lexicon:2500", "lexicon-b4b37216004d59ef79e87fd5"),
    ([], "embeddings:A", "embeddings-9702c338e41af04fe4fd2366"),
    ([], "agent:A", "agent-e8b0608d697db7f6ddf9f57c"),
    ([], "agent:B", "agent-e2b509207331dc54438b53ea"),
    ([], "check:A", "check-e765837ef1ef86419ea2653e"),
    ([], "score:B", "score-8b5ea26d33592c3bcf4af7ff"),
    ([], "en/A/B", "translate-139d78a4600b4421d3dd3496"),
    ([], "analyse", "analyse-c2a3d49f49e85887d73453e4"),
    ([], "draft:en-fr", "student-869b0b33a95650f2c2661630"),
    ([], "student:en-fr", "student-9374d64711668a81b48d6252"),
    ([], "significance", "significance-a5ba3bb2d97691eff84282bf"),
    (["agent.kind=xlm"], "agent:A", "agent-d25f56504a6d99eb8bcd7e4a"),
    (["agent.kind=xlm"], "ensemble", "ensemble-a006617dea748f858923321b"),
    (["agents.A.init=some/model"], "pretrained:A", "pretrained-896aa5fe1f07001da6f58c94"),
    (["agents.A.kind=trained", "agents.A.run=first"], "agent:A", "agent-ac2033cf7a902dcf6f0b6b4d"),
    (COMMAND, "en/A", "translate-94d8d285d65e8f91b705bdfa"),
    (FAIRSEQ, "agent:A", "agent-9d4df5626af1b2388f1c2913"),
    (["student.kind=fairseq"], "student:en-fr", "student-86f98c92e631cd3add877dea"),
]


def plan_keys(config):
    return {task.id: task.key for task in plan_tasks(config, TEXTS, EXTERNAL_INPUTS)}


def resolve_overrides(*overrides):
    return resolve_config(apply_overrides(DOCUMENT, overrides))


@pytest.mark.parametrize(("overrides", "label", "expected_key"), PINNED_KEYS)
def test_keys_are_pinned(overrides, label, expected_key):
    assert plan_keys(resolve_overrides(*overrides))[label] == expected_key


@pytest.mark.parametrize(
    ("overrides", "unused_override"),
    [
        (["agents.A.lexicon=false"], "agents.A.lexicon_size=50"),
        (["agents.A.lexicon=false"], "agents.A.word_for_word_share=0.9"),
        (["agents.A.lexicon=false"], "agents.A.back_translation_ramp=[0, 1]"),
        (["agents.A.embedding_epochs=0"], "agents.A.embedding_lines=10"),
        (["agents.A.init=run:first/A"], "agents.A.embedding_epochs=9"),
        (["agents.A.init=run:first/A"], "agents.A.max_length=20"),
        (["agent.kind=nmt", "agent.lexicon=false"], "lexicon.romanise=false"),
        (["student.synthetic_share=0"], "student.skip_loops=false"),
        (["student.synthetic_share=0"], "student.synthetic_until=0.1"),
        ([], "student.max_steps=20000"),
        ([], "student.max_length=20"),
        ([], "compute.precision=float32"),
        (COMMAND, "agents.A.timeout_seconds=5"),
    ],
)
def test_an_unused_setting_changes_no_key(overrides, unused_override):
    assert plan_keys(resolve_overrides(*overrides, unused_override)) == plan_keys(resolve_overrides(*overrides))


def test_a_new_setting_changes_keys_only_away_from_its_neutral_value():
    class NewerAgent(PbsmtAgent):
        smoothing: float = 0.5
        neutral_values: ClassVar[Mapping[str, object]] = {"smoothing": 0.0}

    config = resolve_overrides()
    old_keys = plan_keys(config)
    old_payload = config.agents["B"].get_payload()
    config.agents["B"] = NewerAgent(smoothing=0)
    assert plan_keys(config) == old_keys
    config.agents["B"] = NewerAgent()
    assert plan_keys(config)["agent:B"] != old_keys["agent:B"]
    assert NewerAgent.from_payload(old_payload).smoothing == 0


def test_a_new_version_of_a_kind_changes_only_the_keys_that_depend_on_it(monkeypatch):
    old_keys = plan_keys(resolve_overrides())
    monkeypatch.setattr(PbsmtAgent, "version", 2)
    new_keys = plan_keys(resolve_overrides())
    assert new_keys["agent:B"] != old_keys["agent:B"]
    assert new_keys["en/A"] == old_keys["en/A"]


def test_a_stored_label_gives_the_kind_and_model_of_its_task():
    labels = [TaskLabel(str(label)) for label in plan_keys(resolve_overrides("agent.kind=nmt"))]
    assert {label.kind for label in labels} == set(TaskKind) - {TaskKind.TEXT, TaskKind.PRETRAINED}
    assert {label: label.model_name for label in labels if label.model_name} == {
        "agent:A": "A",
        "agent:B": "B",
        "ensemble": "ensemble",
        "draft:en-fr": "draft",
        "draft:fr-en": "draft",
        "student:en-fr": "student",
        "student:fr-en": "student",
    }
    assert [label.subject for label in labels if label.is_first_round] == ["en-fr", "fr-en"]
