"""The translation tree and the planned tasks."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.config.loading import resolve_config
from engine.config.methods import count_nodes
from engine.plan.corpus_metadata import TextMetadata
from engine.plan.tasks import list_nodes, plan_tasks
from engine.plan.tree import build_translation_tree

DATA = {"languages": ["en", "fr"], "mono": ["mono.en", "mono.fr"]}
TEXTS = {
    f"{split}/{language}": TextMetadata(f"text-{split}-{language}", lines, lines * 50)
    for split, line_counts in (("mono", (7000, 3000)), ("valid", (10, 10)), ("test", (10, 10)))
    for language, lines in zip(("en", "fr"), line_counts, strict=True)
}
tree_sizes = st.integers(1, 4).flatmap(lambda n: st.tuples(st.just(n), st.integers(1, n)))
seeded = settings(derandomize=True, max_examples=25, deadline=None)


def plan_keys(texts=TEXTS, until=None, **document):
    document["agent"] = {"kind": "nmt"} | document.get("agent", {})
    return {task.id: task.key for task in plan_tasks(resolve_config({"data": DATA} | document), texts, {}, until)}


def list_changed_tasks(texts=TEXTS, **document):
    before, after = plan_keys(), plan_keys(texts, **document)
    return {name for name, key in after.items() if key not in before.values()}


@pytest.mark.parametrize(("n", "k", "edges"), [(2, 2, 8), (3, 2, 18), (4, 2, 32), (3, 3, 30), (4, 3, 80), (4, 4, 128)])
def test_the_plan_has_the_sizes_of_table_7(engine, n, k, edges):
    engine.french = engine.french[:1] * len(engine.english)
    plan = engine.run_json("plan", engine.write_tagging_config(), "--set", f"n={n}", "--set", f"k={k}")
    assert len(plan["nodes"]) == edges
    assert plan["pairs"] == edges * len(engine.english)
    assert not engine.workspace.path.exists()


@seeded
@given(tree_sizes)
def test_the_tree_holds_every_chain_of_distinct_agents_once(size):
    n, k = size
    nodes = build_translation_tree(["en", "fr"], "ABCDE"[:n], k, "macd")
    assert len(set(nodes)) == len(nodes) == count_nodes(n, k, "macd")
    assert len(nodes) == 2 * sum(math.factorial(n) // math.factorial(n - level) for level in range(1, k + 1))
    for index, node in enumerate(nodes):
        assert len(set(node.agents)) == node.level <= k
        assert node.language != node.parent.language
        assert node.level == 1 or node.parent in nodes[:index]


@seeded
@given(tree_sizes)
def test_tasks_follow_their_inputs_and_keep_their_keys_with_one_more_agent(size):
    n, k = size
    planned_keys = {text.key for text in TEXTS.values()}
    tasks = plan_tasks(resolve_config({"data": DATA, "n": n, "k": k, "agent": {"kind": "nmt"}}), TEXTS, {})
    for task in tasks:
        assert planned_keys.issuperset([*task.input_keys.values(), *task.after])
        planned_keys.add(task.key)
    larger = plan_keys(n=n + 1, k=k)
    assert all(larger[task.id] == task.key for task in tasks if task.kind in ("agent", "translate"))


def test_the_control_methods_have_their_own_trees_and_the_same_agents():
    def list_node_ids(**document):
        return [node.id for node in list_nodes(resolve_config({"data": DATA} | document)) if node.root == "en"]

    assert list_node_ids(method="mad", n=1, k=1) == ["en/A"]
    assert list_node_ids(method="mad", k=3) == ["en/A", "en/B", "en/A/A", "en/B/B", "en/A/A/A", "en/B/B/B"]
    assert list_node_ids(method="ensemble-distillation") == ["en/ensemble"]
    assert not any(
        name.startswith("agent")
        for name in list_changed_tasks(method="mad") | list_changed_tasks(method="ensemble-distillation")
    )


def test_a_change_redoes_only_what_depends_on_it():
    students = {"student:en-fr", "student:fr-en", "score:student", "significance"}
    assert list_changed_tasks(student={"second_round": 0.5}) == students
    assert list_changed_tasks(student={"max_length_ratio": 3}) == students | {"draft:en-fr", "draft:fr-en"}
    assert plan_keys(student={"second_round": 0})["student:en-fr"] == plan_keys()["draft:en-fr"]
    assert list_changed_tasks(compute={"cores": 1, "checkpoint_seconds": 1}) == set()
    assert list_changed_tasks(score={"beam": 1}) == {
        "score:A",
        "score:B",
        "score:ensemble",
        "score:student",
        "significance",
    }
    assert {"subwords:500", "agent:A", "agent:B"} <= list_changed_tasks(agent={"vocabulary": 500})
    assert list_changed_tasks(agents={"B": {"steps": 999}}).isdisjoint({"agent:A", "en/A", "fr/A"})


@pytest.mark.parametrize(
    ("lines", "student", "steps"),
    [(100, {}, 5000), (14_500, {}, 5000), (26_000, {}, 9000), (10**7, {}, 12_000), (26_000, {"steps": 700}, 700)],
)
def test_a_student_takes_more_steps_for_more_authentic_targets(lines, student, steps):
    texts = TEXTS | {"mono/fr": TextMetadata("text-other", lines, 50 * lines)}
    tasks = {task.id: task for task in plan_tasks(resolve_config({"data": DATA, "student": student}), texts, {})}
    assert tasks["draft:en-fr"].total == tasks["draft:en-fr"].settings["student"]["steps"] == steps
    assert tasks["draft:fr-en"].total == student.get("steps", 5000)
    assert tasks["student:en-fr"].total == steps / 4


def test_no_model_depends_on_the_test_set():
    other = TEXTS | {"test/en": TextMetadata("text-other", 10, 500)}
    assert {name.partition(":")[0] for name in list_changed_tasks(other)} == {"score", "significance"}


def test_agents_never_depend_on_parallel_text():
    tasks = plan_tasks(
        resolve_config({"data": DATA, "n": 3, "agents": {"B": {"kind": "xlm"}, "C": {"kind": "pbsmt"}}}), TEXTS, {}
    )
    for task in tasks:
        if task.kind in ("agent", "lexicon", "subwords", "translate", "student"):
            assert not any(role.startswith(("valid", "test")) for role in task.input_keys)
