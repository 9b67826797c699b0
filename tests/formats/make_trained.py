"""Store trained models and checkpoints, with their outputs: `python -m tests.formats.make_trained COMMIT`.

Run it on a release that changes a model or checkpoint format, and never replace the archive of a released one.
The workspace has three runs with an `nmt` agent A and a `pbsmt` agent B:

- `finished` is done;
- `stopped-agent` has another seed, and is stopped in the middle of the task `agent:A`;
- `stopped-student` shares the agents of `finished`, and is stopped in the middle of a student task.
"""

import itertools
import json
import random
import sys
import tarfile
import tempfile
from pathlib import Path

from engine.api.runs import lifecycle
from tests.formats.make import anonymize_database, anonymize_member
from tests.formats.outputs import collect_exports, collect_reports, collect_translations
from tests.support.engine_runner import TINY_MODEL, TINY_TRAINING, EngineRunner, wait_until, write_lines

# With so few words, a tiny model translates confidently, so that its output does not depend on the CPU's rounding.
NOUNS = {"cat": "chat", "dog": "chien", "wolf": "loup", "lion": "lion", "king": "roi", "rat": "rat", "baby": "bébé"}
VERBS = {"sees": "voit", "follows": "suit", "likes": "aime", "hits": "bat"}
ARTICLES = {"the": "le", "a": "un"}


def write_inputs(engine):
    dictionary = NOUNS | VERBS | ARTICLES
    english = list(itertools.product(ARTICLES, NOUNS, VERBS, ARTICLES, NOUNS))
    random.Random(1).shuffle(english)
    sentences = {
        "en": [" ".join(words) + "." for words in english],
        "fr": [" ".join(map(dictionary.get, words)) + "." for words in english],
    }
    for language, mono_start in (("en", 40), ("fr", 340)):
        for split, start, count in (("valid", 0, 20), ("test", 20, 20), ("mono", mono_start, 300)):
            write_lines(engine.directory / f"{split}.{language}", sentences[language][start : start + count])
    write_lines(engine.directory / "dictionary.tsv", map("\t".join, dictionary.items()))
    training = TINY_TRAINING | {"batch_size": 32, "dropout": 0, "round_steps": 32}
    agent = TINY_MODEL | training | {"vocabulary": 360, "width": 24, "heads": 4, "feed_forward": 48}
    agent |= {"steps": 800, "learning_rate": 1e-2, "embedding_epochs": 1, "denoising": [[0, 0.03]]}
    agent |= {"word_for_word_share": 0.9, "back_translation_noise": False}
    return engine.write_config(
        {
            "preset": "demo",
            "data": {"languages": ["en", "fr"], "synthetic": True, "dictionary": "dictionary.tsv"}
            | {split: [f"{split}.en", f"{split}.fr"] for split in ("mono", "valid", "test")},
            "agents": {
                "A": agent | {"kind": "nmt"},
                "B": {"kind": "pbsmt", "rounds": 1, "language_model_order": 3},
            },
            "student": training | {"steps": 150, "noise": False},
            "translation": {"shard_lines": 150},
            "compute": {"device": "cpu", "cores": 1, "precision": "float32"},
        }
    )


def stop_during_training(engine, name, task_prefix):
    def is_half_trained():
        tasks = [task for task in engine.get_tasks(name).values() if task.id.startswith(task_prefix)]
        return any(task.state == "running" and task.done >= 0.45 * task.total for task in tasks)

    wait_until(is_half_trained, 900)
    lifecycle.stop_run(engine.workspace, name)
    engine.wait_for_processes_to_exit()


def remove_redundant_files(engine):
    """A resume needs only the newest checkpoint. Logs contain paths of this machine."""
    engine.workspace.reserve_path.unlink()
    for directory in {path.parent for path in engine.workspace.path.rglob("step-*.pt")}:
        for checkpoint in sorted(directory.glob("step-*.pt"))[:-1]:
            checkpoint.unlink()
    for log in (engine.workspace.controller_log_path, *engine.workspace.path.glob("tasks/*/log.txt")):
        log.write_text("")


def main():
    with tempfile.TemporaryDirectory() as directory, EngineRunner(directory) as engine:
        config = write_inputs(engine)
        engine("run", config, "--name", "finished")
        engine.start_run(config, "stopped-student", "student.steps=200", until=None)
        stop_during_training(engine, "stopped-student", "student:")
        engine.start_run(config, "stopped-agent", "seed=2", until=None)
        stop_during_training(engine, "stopped-agent", "agent:A")
        anonymize_database(engine.workspace)
        outputs = collect_reports(engine) | {
            "exports": collect_exports(engine),
            "translations": collect_translations(engine),
        }
        (engine.directory / "outputs.json").write_text(json.dumps(outputs))
        engine.wait_for_processes_to_exit()
        remove_redundant_files(engine)
        inputs = [f"{split}.{language}" for split in ("mono", "valid", "test") for language in ("en", "fr")]
        with tarfile.open(Path(__file__).with_name(f"trained-{sys.argv[1]}.tar.xz"), "w:xz") as archive:
            for name in ("config.toml", "dictionary.tsv", *inputs, "outputs.json", "workspace"):
                archive.add(engine.directory / name, name, filter=anonymize_member)


if __name__ == "__main__":
    main()
