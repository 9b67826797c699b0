"""Translation of text: tokenization, segmentation of long lines, search and detokenization."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Protocol

from engine.neural.model_config import ModelSpec, SequenceGenerator
from engine.text.pretokenizer import CASE_MARKS
from engine.text.subwords import EncodedWord, flatten_words


class Tokenizer(Protocol):
    def split(self, line: str, /) -> list[str]: ...
    def encode_words(self, words: Iterable[str], /) -> list[EncodedWord]: ...
    def decode(self, token_ids: list[int], /) -> str: ...


def _encode_segments(line: str, tokenizer: Tokenizer, max_length: int) -> Iterator[list[int]]:
    """Encode `line` as segments of 1 to `max_length` tokens, split after punctuation where possible."""
    words = tokenizer.split(line)
    encoded_words = tokenizer.encode_words(words)
    token_ids = flatten_words(encoded_words)
    if 0 < len(token_ids) <= max_length:
        yield token_ids
        return
    start = 0
    while start < len(words):
        end = start + 1
        token_count = len(encoded_words[start])
        while end < len(words) and token_count + len(encoded_words[end]) <= max_length:
            token_count += len(encoded_words[end])
            end += 1
        if end < len(words):
            ends_in_second_half = range(end, (start + end) // 2, -1)
            end = next((index for index in ends_in_second_half if _is_punctuation(words[index - 1])), end)
        token_ids = flatten_words(encoded_words[start:end])
        for offset in range(0, len(token_ids), max_length):  # one word can exceed max_length
            yield token_ids[offset : offset + max_length]
        start = end


def _is_punctuation(word: str) -> bool:
    return not word[-1].isalnum() and word not in CASE_MARKS


@dataclass
class NeuralTranslator:
    spec: ModelSpec
    tokenizer: Tokenizer
    generator: SequenceGenerator

    def translate(self, lines: Sequence[str], source: str, target: str, beam: int) -> list[str]:
        """Translate `lines` into the language `target`. Duplicate lines are decoded once."""
        segments_by_line = {
            line: list(_encode_segments(line, self.tokenizer, self.spec.max_length)) for line in dict.fromkeys(lines)
        }
        sources = list(chain.from_iterable(segments_by_line.values()))
        outputs = iter(self.generator.decode(sources, self.spec.languages.index(target), beam))
        translation_by_line = {}
        for line, segments in segments_by_line.items():
            token_ids = list(chain.from_iterable(islice(outputs, len(segments))))
            translation_by_line[line] = self.tokenizer.decode(token_ids)
        return [translation_by_line[line] for line in lines]
