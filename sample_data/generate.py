"""Write the synthetic corpus: `python -m sample_data.generate`.

Each sentence is built in both languages at once, so both languages have the same distribution.
"""

import random
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .vocabulary import (
    ABSOLUTE_ADJECTIVES,
    ADJECTIVES,
    ADVERBS,
    BEFORE_VOWEL,
    DETERMINERS,
    ENGLISH_PLURALS,
    NAMES,
    NOUNS,
    PREPOSITIONS,
    SHARED_RELATIVES,
    TIMES,
    VERBS,
    Adjective,
    Noun,
)

SEED = 1
MONO_LINES = 6000
VALID_LINES = 200
TEST_LINES = 300
SENTENCE_LENGTHS = range(5, 13)
# Expected occurrences in one monolingual file; a minute of training cannot learn rarer forms.
MIN_FORM_COUNT = 18

# Every h in the vocabulary is mute.
_FRENCH_VOWELS = "aeiouéèœh"
_CONTRACTIONS = {"de le": "du", "de les": "des", "à le": "au", "à les": "aux"}


class Pair(NamedTuple):
    english: str
    french: str


def _join_pairs(*parts: Pair) -> Pair:
    return Pair(" ".join(part.english for part in parts), " ".join(part.french for part in parts))


def _pluralize_french(word: str) -> str:
    if word.endswith(("s", "x")):
        return word
    if word.endswith("al"):
        return word.removesuffix("al") + "aux"
    return word + ("x" if word.endswith("eau") else "s")


def _inflect_adjective(adjective: Adjective, noun: Noun, is_plural: bool) -> str:
    form = adjective.feminine if noun.is_feminine else adjective.masculine
    return _pluralize_french(form) if is_plural else form


def _build_noun_phrase(determiner: str, noun: Noun, adjective: Adjective | None, is_plural: bool) -> Pair:
    english = [determiner, noun.english]
    masculine_form, feminine_form, plural_form = DETERMINERS[determiner]
    french = [feminine_form if noun.is_feminine else masculine_form, noun.french]
    if is_plural:
        english[0] = ENGLISH_PLURALS.get(determiner, determiner)
        english[1] = ENGLISH_PLURALS.get(noun.english, noun.english + "s")
        french[0] = plural_form
        french[1] = _pluralize_french(noun.french)
    if adjective:
        english.insert(1, adjective.english)
        french.insert(1 if adjective.precedes_noun else 2, _inflect_adjective(adjective, noun, is_plural))
    if english[0] == "a" and english[1].lower().startswith(tuple("aeiou")) and english[1] != "university":
        english[0] = "an"
    if not is_plural:
        for index, next_word in enumerate(french[1:]):
            if next_word[0] in _FRENCH_VOWELS:
                french[index] = BEFORE_VOWEL.get(french[index], french[index])
    return Pair(" ".join(english), " ".join(french))


def _finalize_sentence(pair: Pair, *, is_question: bool = False) -> Pair:
    # Elision comes first: "de l'homme", never "du homme".
    french = re.sub(rf"\bl[ea] (?=[{_FRENCH_VOWELS}])", "l'", pair.french)
    french = re.sub(r"\b(?:de|à) les?\b", lambda match: _CONTRACTIONS[match[0]], french)
    english = pair.english + ("?" if is_question else ".")
    french += " ?" if is_question else "."
    return Pair(english[0].upper() + english[1:], french[0].upper() + french[1:])


class Grammar:
    def __init__(self, generator: random.Random) -> None:
        self._random = generator

    def generate_sentence(self) -> Pair:
        return self._generate_action() if self._draw_bernoulli(0.82) else self._generate_description()

    def _draw_bernoulli(self, probability: float) -> bool:
        return self._random.random() < probability

    def _draw_zipf[Option](self, options: Sequence[Option], offset: int = 2) -> Option:
        """Draw one of `options` with Zipf-Mandelbrot weights, which a larger `offset` flattens."""
        return self._random.choices(options, [1 / (rank + offset) for rank in range(len(options))])[0]

    def _draw_is_plural(self, word: str) -> bool:
        return word in NOUNS and NOUNS[word].kind == "many" and self._draw_bernoulli(0.35)

    def _generate_noun_phrase(
        self, word: str, is_plural: bool, determiner: str = "the", adjective_probability: float = 0.4
    ) -> Pair:
        if word in NAMES:
            return Pair(word, word)
        noun = NOUNS[word]
        if noun.kind == "relative":
            determiner = "our" if word in SHARED_RELATIVES else "my"
        has_adjective = self._draw_bernoulli(adjective_probability)
        adjective = ADJECTIVES[self._draw_zipf(noun.adjectives)] if has_adjective else None
        return _build_noun_phrase(determiner, noun, adjective, is_plural)

    def _generate_complement(self, options: Sequence[str]) -> Pair:
        preposition, word = self._draw_zipf(options).split(":")
        noun_phrase = self._generate_noun_phrase(word, is_plural=False, adjective_probability=0.25)
        return _join_pairs(Pair(preposition, PREPOSITIONS[preposition]), noun_phrase)

    def _generate_possessor(self, noun: Noun) -> list[Pair]:
        if not noun.possessors or not self._draw_bernoulli(0.3):
            return []
        return [self._generate_complement([f"of:{possessor}" for possessor in noun.possessors])]

    def _generate_action(self) -> Pair:
        verb = self._draw_zipf(VERBS, offset=25)
        is_question = self._draw_bernoulli(0.04)
        subject = self._draw_zipf(verb.subjects)
        is_plural = not is_question and self._draw_is_plural(subject)
        parts = [Pair("who", "qui") if is_question else self._generate_noun_phrase(subject, is_plural)]

        english, french = verb.english[is_plural], verb.french[is_plural]
        if self._draw_bernoulli(0.22):
            adverb = self._draw_zipf(verb.adverbs)
            english, french = f"{adverb} {english}", f"{french} {ADVERBS[adverb]}"
        elif verb.times and not is_question and self._draw_bernoulli(0.17):
            time = self._draw_zipf(verb.times)
            parts.insert(0, Pair(f"every {time},", f"chaque {TIMES[time]},"))
        parts.append(Pair(english, french))

        complements = verb.complements
        if verb.objects:
            noun = NOUNS[self._draw_zipf(verb.objects)]
            possessor = self._generate_possessor(noun)
            is_object_plural = self._draw_is_plural(noun.english)
            # Each determiner has one grammatical role, or counts would pair "la" and "les" with the wrong one.
            is_indefinite = (
                not possessor and noun.kind != "mass" and self._draw_bernoulli(0.25 if is_object_plural else 0.5)
            )
            indefinite_determiner = "two" if is_object_plural else "a"
            determiner = indefinite_determiner if is_indefinite else "the"
            parts += self._generate_noun_phrase(noun.english, is_object_plural, determiner), *possessor
            complements = complements or noun.locations
        needs_complement = not verb.objects or any(option.startswith("to:") for option in verb.complements)
        if complements and (needs_complement or self._draw_bernoulli(0.6)):
            parts.append(self._generate_complement(complements))
        return _finalize_sentence(_join_pairs(*parts), is_question=is_question)

    def _generate_description(self) -> Pair:
        noun = self._random.choice(list(NOUNS.values()))
        is_plural = self._draw_is_plural(noun.english)
        has_location = bool(noun.locations) and self._draw_bernoulli(0.6)
        possessor = self._generate_possessor(noun)
        determiner = "this" if not possessor and self._draw_bernoulli(0.5) else "the"
        subject = self._generate_noun_phrase(
            noun.english, is_plural, determiner, adjective_probability=0.6 if has_location else 0
        )
        if has_location:
            predicate = self._generate_complement(noun.locations)
        else:
            adjective = ADJECTIVES[self._draw_zipf(noun.adjectives)]
            predicate = Pair(adjective.english, _inflect_adjective(adjective, noun, is_plural))
            if adjective.english not in ABSOLUTE_ADJECTIVES and self._draw_bernoulli(0.6):
                predicate = _join_pairs(Pair("very", "très"), predicate)
        copula = Pair("are", "sont") if is_plural else Pair("is", "est")
        return _finalize_sentence(_join_pairs(subject, *possessor, copula, predicate))


def _collect_forms(pair: Pair) -> set[tuple[int, str]]:
    """Return the (language index, word) of each word in `pair`."""
    return {(index, word) for index, line in enumerate(pair) for word in re.findall(r"\w+", line.lower())}


def _drop_pairs_with_rare_forms(pairs: list[Pair]) -> list[Pair]:
    forms = {pair: _collect_forms(pair) for pair in pairs}
    counts = Counter(form for pair in pairs for form in forms[pair])
    rare_forms = {form for form, count in counts.items() if count * MONO_LINES < MIN_FORM_COUNT * len(pairs)}
    return [pair for pair in pairs if rare_forms.isdisjoint(forms[pair])]


def draw_splits() -> dict[str, list[Pair]]:
    """Draw distinct sentence pairs for valid, test and each monolingual file, which uses one language of them."""
    sizes = {"mono.en": MONO_LINES, "mono.fr": MONO_LINES, "valid": VALID_LINES, "test": TEST_LINES}
    generator = random.Random(SEED)
    grammar = Grammar(generator)
    # A dict rather than a set, whose order changes from one process to the next.
    unique_pairs: dict[Pair, None] = {}
    while len(unique_pairs) < 1.5 * sum(sizes.values()):
        pair = grammar.generate_sentence()
        if len(pair.english.split()) in SENTENCE_LENGTHS:
            unique_pairs[pair] = None
    pairs = _drop_pairs_with_rare_forms(list(unique_pairs))
    generator.shuffle(pairs)
    return {name: [pairs.pop() for _ in range(size)] for name, size in sizes.items()}


def generate_corpus_files() -> dict[str, str]:
    """Return the contents of each corpus file, by file name."""
    splits = draw_splits()
    files = {}
    for split in ("mono", "valid", "test"):
        for language_index, language in enumerate(("en", "fr")):
            name = f"{split}.{language}"
            pairs = splits[name if split == "mono" else split]
            files[name] = "".join(f"{pair[language_index]}\n" for pair in pairs)
    return files


def main() -> None:
    for name, text in generate_corpus_files().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
