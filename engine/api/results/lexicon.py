"""The induced lexicon, which shows early in a run whether the two corpora can be aligned."""

from dataclasses import dataclass

from engine.agents.lexicons import describe_convergence, load_lexicons
from engine.api.run_queries import get_run_tasks, load_run
from engine.errors import UserError
from engine.plan.labels import TaskKind
from engine.store.workspace import Workspace
from engine.text.pretokenizer import join_words


@dataclass(frozen=True)
class LexiconView:
    confidence: float
    """From 0 to 1. It is computed without parallel text."""
    verdict: str
    entries: list[tuple[str, list[tuple[str, float]]]]
    """Source words in descending frequency, each with its translations and their probabilities."""


def search_lexicon(
    workspace: Workspace, name: str, direction: str, search: str = "", limit: int = 200
) -> LexiconView | None:
    """Return the entries of `direction` ("en-fr") that contain `search`, or None if the run has no lexicon yet."""
    run = load_run(workspace, name)
    first, second = run.config["data"]["languages"]
    directions = [f"{first}-{second}", f"{second}-{first}"]
    if direction not in directions:
        raise UserError(f"{name!r} has the directions {' and '.join(directions)}, not {direction}")
    task = next(
        (run_task.task for run_task in get_run_tasks(run, TaskKind.LEXICON) if run_task.task.state == "done"), None
    )
    if task is None or task.result is None:
        return None
    lexicon = load_lexicons(workspace.get_artifact(task.key))[directions.index(direction)]
    query = search.lower()
    entries: list[tuple[str, list[tuple[str, float]]]] = []
    for source_token, candidates in lexicon.items():
        if len(entries) == limit:
            break
        word = join_words([source_token])
        translations = [(join_words([token]), probability) for token, probability in candidates]
        texts = [word, *(translation for translation, _ in translations)]
        if word and any(query in text.lower() for text in texts):
            entries.append((word, translations))
    confidence = task.result["confidence"]
    return LexiconView(confidence, describe_convergence(confidence), entries)
