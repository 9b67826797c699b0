"""The roles under which a task receives its inputs.

A role is stored as a string, such as "test:news/en" or "check/A". Only this module builds or parses one.
"""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Self


def _select_members[T](by_role: Mapping[str, T], group: str) -> dict[str, T]:
    prefix = f"{group}/"
    return {role.removeprefix(prefix): value for role, value in by_role.items() if role.startswith(prefix)}


class TextCategory(StrEnum):
    MONO = "mono"
    VALID = "valid"
    TEST = "test"
    DICTIONARY = "dictionary"


class TextSet(str):
    """One text for each language. Its string value is the name that reports show: "valid", "test", "test:news"."""

    __slots__ = ()

    @classmethod
    def create_test_set(cls, name: str) -> Self:
        """Return the set that `data.tests.<name>` configures."""
        return cls(f"{TextCategory.TEST}:{name}")

    @property
    def category(self) -> TextCategory:
        return TextCategory(self.partition(":")[0])

    @property
    def is_held_out(self) -> bool:
        return self.category in (TextCategory.VALID, TextCategory.TEST)

    @property
    def name(self) -> str:
        """The key in `data.tests`, or the empty string for any other set."""
        return self.partition(":")[2]

    @property
    def config_key(self) -> str:
        return f"data.tests.{self.name}" if self.name else f"data.{self}"

    def get_role(self, language: str) -> str:
        return f"{self}/{language}"

    def select_members[T](self, by_role: Mapping[str, T]) -> dict[str, T]:
        """Return this set's entries of `by_role`, by language."""
        return _select_members(by_role, self)


MONO = TextSet(TextCategory.MONO)
VALID = TextSet(TextCategory.VALID)
TEST = TextSet(TextCategory.TEST)
DICTIONARY = TextSet(TextCategory.DICTIONARY)


class Input(StrEnum):
    """The result of another task. The value is the role of a single input, or the prefix of a group's roles."""

    SUBWORDS = "subwords"
    LEXICON = "lexicon"
    EMBEDDINGS = "embeddings"
    INITIAL_MODEL = "start"
    AGENT = "agent"
    """A single agent, or a group by agent name."""
    CHECK = "check"
    """By agent name."""
    SCORE = "score"
    """By model name."""
    MODEL = "model"
    """By target language."""
    FIRST_ROUND_STUDENT = "draft"
    """By target language."""
    NODE = "node"
    """By node id."""

    def get_role(self, member: str) -> str:
        return f"{self}/{member}"

    def assign_roles[T](self, by_member: Mapping[str, T]) -> dict[str, T]:
        return {self.get_role(member): value for member, value in by_member.items()}

    def select_members[T](self, by_role: Mapping[str, T]) -> dict[str, T]:
        """Invert `assign_roles`, ignoring the roles of other groups."""
        return _select_members(by_role, self)


def _find_text_set(role: str) -> TextSet | None:
    group = role.partition("/")[0]
    return TextSet(group) if group.partition(":")[0] in TextCategory else None


def list_held_out_sets(roles: Iterable[str]) -> list[TextSet]:
    """Return the valid and test sets among `roles`, sorted by name."""
    return sorted({text_set for text_set in map(_find_text_set, roles) if text_set and text_set.is_held_out})


def select_texts[T](by_role: Mapping[str, T], *categories: TextCategory) -> dict[str, T]:
    """Return the entries of `by_role` that are texts of `categories`."""
    return {
        role: value
        for role, value in by_role.items()
        if (text_set := _find_text_set(role)) and text_set.category in categories
    }
