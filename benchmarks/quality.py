"""Inputs and baselines for docs/results.md.

python benchmarks/quality.py word-for-word WORKSPACE RUN    test BLEU of the run's lexicon, a word at a time
python benchmarks/quality.py other-alphabet FILE            the file with each letter replaced by an Ethiopic one
python benchmarks/quality.py dictionary FIRST SECOND        300 word pairs, drawn from a parallel valid set
"""

import argparse
import random
from collections import Counter
from itertools import chain, product
from pathlib import Path

from engine.agents.lexicons import load_lexicons
from engine.analysis.scores import compute_bleu
from engine.api import Workspace
from engine.api.run_queries import get_run_tasks, load_run
from engine.config.experiment import Score
from engine.plan.labels import TaskKind
from engine.roles import TEST
from engine.text.indexed import IndexedText
from engine.text.pretokenizer import join_words, split_words
from engine.text.reading import read_parallel

DICTIONARY_SIZE = 300
LATIN_LETTERS = [letter for letter in map(chr, range(0x180)) if letter.islower()]
# Ethiopic has no case. The mapping is random, so romanization does not recover the Latin letter.
ETHIOPIC_LETTERS = [letter for letter in map(chr, range(0x1200, 0x1358)) if letter.isalpha()]


def print_word_for_word_bleu(workspace_path: Path, run_name: str) -> None:
    workspace = Workspace(workspace_path)
    run = load_run(workspace, run_name)
    languages = run.config["data"]["languages"]
    get_tokenizer = Score(**run.config["score"]).get_tokenizer
    texts = {
        language: list(IndexedText(workspace.get_artifact(run.texts[TEST.get_role(language)]["key"]).path))
        for language in languages
    }
    lexicon_task = get_run_tasks(run, TaskKind.LEXICON)[0].task
    lexicons = load_lexicons(workspace.get_artifact(lexicon_task.key))
    for lexicon, (source, target) in zip(lexicons, (languages, languages[::-1]), strict=True):
        best_translations = {word: options[0][0] for word, options in lexicon.items()}
        hypotheses = [
            join_words([best_translations.get(word, word) for word in split_words(line)]) for line in texts[source]
        ]
        print(f"{source}-{target} {compute_bleu(hypotheses, texts[target], get_tokenizer(target)):.2f}")


def print_in_other_alphabet(path: Path) -> None:
    replacements = random.Random(0).sample(ETHIOPIC_LETTERS, len(LATIN_LETTERS))
    table = str.maketrans(dict(zip(LATIN_LETTERS, replacements, strict=True)))
    for line in read_parallel([path])[0]:
        print(line.translate(table))


def extract_word_set(line: str) -> set[str]:
    return {word for word in split_words(line) if word.isalpha()}


def print_dictionary(paths: list[Path]) -> None:
    """Print the one-to-one word pairs of the parallel files `paths` that have the highest smoothed Dice scores."""
    first_sets, second_sets = (list(map(extract_word_set, lines)) for lines in read_parallel(paths))
    first_counts = Counter(chain.from_iterable(first_sets))
    second_counts = Counter(chain.from_iterable(second_sets))
    pair_counts: Counter[tuple[str, str]] = Counter()
    for first_words, second_words in zip(first_sets, second_sets, strict=True):
        pair_counts.update(product(first_words, second_words))
    scores = {
        (word, translation): count / (first_counts[word] + second_counts[translation] + 4)
        for (word, translation), count in pair_counts.items()
    }
    dictionary: dict[str, str] = {}
    for word, translation in sorted(scores, key=lambda pair: (-scores[pair], pair)):
        if len(dictionary) < DICTIONARY_SIZE and word not in dictionary and translation not in dictionary.values():
            dictionary[word] = translation
            print(f"{word}\t{translation}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["word-for-word", "other-alphabet", "dictionary"])
    parser.add_argument("arguments", nargs="+")
    options = parser.parse_args()
    paths = list(map(Path, options.arguments))
    if options.command == "word-for-word":
        print_word_for_word_bleu(paths[0], options.arguments[1])
    elif options.command == "other-alphabet":
        print_in_other_alphabet(paths[0])
    else:
        print_dictionary(paths)


if __name__ == "__main__":
    main()
