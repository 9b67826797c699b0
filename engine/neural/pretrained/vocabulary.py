"""Trimming a pretrained tokenizer to the words of the corpora."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from engine.neural.pretrained.model_lookup import XLM_MODEL_TYPE
from engine.text.pretokenizer import CASE_MARKS, JOINER
from engine.text.subwords import SubwordTokenizer
from engine.text.table_tokenizer import FIRST_BYTE_ID, FIRST_TEXT_ID, serialize_token_table

_TOKENIZER_BATCH_SIZE = 10_000
_WORD_START = "▁"

_Token = tuple[str, int | None]
"""A token's text, and the row of the pretrained embedding that initializes it."""


@dataclass
class TrimmedVocabulary:
    subwords: SubwordTokenizer
    embedding_rows: list[int | None]
    """For each token id, its row in the pretrained embeddings, or None for byte tokens and case marks."""


class _WordSegmenter:
    def __init__(self, tokenizer: Any, family: str) -> None:
        self.word_template = "{} " if family == XLM_MODEL_TYPE else " {}"
        self._tokenizer = tokenizer
        self._embedding_rows: dict[str, int] = tokenizer.get_vocab()
        self._unknown_token = tokenizer.unk_token

    def tokenize(self, texts: list[str]) -> Iterator[list[str]]:
        token_by_row = {row: token for token, row in self._embedding_rows.items()}
        for start in range(0, len(texts), _TOKENIZER_BATCH_SIZE):
            batch = self._tokenizer(
                texts[start : start + _TOKENIZER_BATCH_SIZE], add_special_tokens=False, verbose=False
            )
            yield from ([token_by_row[row] for row in rows] for rows in batch["input_ids"])

    def segment_word(self, word: str, tokens: list[str]) -> list[_Token] | None:
        """Split `word` at the boundaries of `tokens`, its pretrained tokenization without joiners.

        The text comes from `word`, so it is preserved even if the tokenizer removes case or accents. Return None if
        `tokens` include the unknown token or do not have the length of `word`.
        """
        bare_word = word.strip(JOINER)
        if not bare_word:
            return None
        left_joiner, _, right_joiner = word.partition(bare_word)
        if left_joiner and tokens:  # a word with a left joiner has no preceding space in the original text
            first_token = tokens[0].removeprefix(_WORD_START)
            if not first_token:
                tokens = tokens[1:]
            elif first_token in self._embedding_rows:
                tokens = [first_token, *tokens[1:]]
        token_lengths = [
            len(token.removeprefix("##").removeprefix(_WORD_START).removesuffix("</w>")) for token in tokens
        ]
        if sum(token_lengths) != len(bare_word) or self._unknown_token in tokens:
            return None
        texts = [bare_word[start:end] for start, end in pairwise([0, *accumulate(token_lengths)])]
        word_prefix, word_suffix = self.word_template.split("{}")
        texts[0] = word_prefix + left_joiner + texts[0]
        texts[-1] += right_joiner + word_suffix
        return [(text, self._embedding_rows[token]) for text, token in zip(texts, tokens, strict=True)]

    def segment_characters(self, words: list[str]) -> list[_Token]:
        """Return a token for each distinct character of `words`, which is shorter than the byte fallback."""
        characters = sorted(set("".join(words)))
        return [
            (character, self._embedding_rows[tokens[-1]] if tokens and tokens[-1] != self._unknown_token else None)
            for character, tokens in zip(characters, self.tokenize(characters), strict=True)
        ]


def trim_vocabulary(tokenizer: Any, family: str, word_counts: Counter[str]) -> TrimmedVocabulary:
    segmenter = _WordSegmenter(tokenizer, family)
    token_ids: dict[_Token, int] = {}

    def assign_token_id(token: _Token) -> int:
        return token_ids.setdefault(token, FIRST_TEXT_ID + len(token_ids))

    segmentations = {mark: [assign_token_id((segmenter.word_template.format(mark), None))] for mark in CASE_MARKS}
    words = [word for word, _ in word_counts.most_common() if word not in CASE_MARKS]
    unsegmented_words = []
    for word, tokens in zip(words, segmenter.tokenize([word.strip(JOINER) for word in words]), strict=True):
        if segmentation := segmenter.segment_word(word, tokens):
            segmentations[word] = list(map(assign_token_id, segmentation))
        else:
            unsegmented_words.append(word)
    for token in segmenter.segment_characters(unsegmented_words):
        assign_token_id(token)

    bos_row, *_, eos_row = tokenizer("a")["input_ids"]
    special_rows = [tokenizer.pad_token_id, tokenizer.mask_token_id, bos_row, eos_row]
    rows = special_rows + [None] * (FIRST_TEXT_ID - FIRST_BYTE_ID) + [row for _, row in token_ids]
    token_table = serialize_token_table([text for text, _ in token_ids], segmenter.word_template, segmentations)
    return TrimmedVocabulary(SubwordTokenizer(token_table), rows)
