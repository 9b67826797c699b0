"""The tokenization of an external fairseq model. Exports include this module, so it imports no other of ours."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import sentencepiece

UNKNOWN_ID = 1
FIRST_TOKEN_ID = 4
_CONTINUATION_MARKER = "@@"
_WORD_END = "</w>"


def _read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")


def read_dictionary(path: Path) -> list[str]:
    tokens = []
    for line_number, line in enumerate(_read_lines(path), 1):
        token, separator, count = line.removesuffix(" #fairseq:overwrite").rpartition(" ")
        if not separator or not count.strip().lstrip("-").isdigit():
            raise ValueError(f"line {line_number} of a dictionary is not a token, a space and a count")
        tokens.append(token)
    return tokens


class _BytePairEncoder:
    """Applies BPE codes as subword-nmt and fastBPE do. fastBPE's codes have a third column, of counts."""

    def __init__(self, path: Path) -> None:
        rows = [line.strip(" ").split(" ") for line in _read_lines(path)]
        if any(len(row) not in (2, 3) for row in rows):
            raise ValueError("BPE codes must have two symbols on each line")
        # In subword-nmt's format 0.1, which need not have a header, the end of a word is a symbol of its own.
        if rows[0][0] == "#version:":
            self._is_word_end_separate = rows[0][-1] == "0.1"
            merges = rows[1:]
        else:
            self._is_word_end_separate = len(rows[0]) == 2
            merges = rows
        self._merge_ranks: dict[tuple[str, str], int] = {}
        for rank, (left, right, *_) in enumerate(merges):
            self._merge_ranks.setdefault((left, right), rank)

    def segment_word(self, word: str) -> list[str]:
        symbols = [*word, _WORD_END] if self._is_word_end_separate else [*word[:-1], word[-1] + _WORD_END]
        while len(symbols) > 1:
            ranks = [self._merge_ranks.get(pair, math.inf) for pair in pairwise(symbols)]
            best_rank = min(ranks)
            if best_rank == math.inf:
                break
            index = ranks.index(best_rank)
            symbols[index : index + 2] = [symbols[index] + symbols[index + 1]]
        symbols[-1] = symbols[-1].removesuffix(_WORD_END)
        *leading_symbols, last_symbol = filter(None, symbols)
        return [*(symbol + _CONTINUATION_MARKER for symbol in leading_symbols), last_symbol]


def _join_bpe_tokens(tokens: list[str]) -> str:
    return f"{' '.join(tokens)} ".replace(f"{_CONTINUATION_MARKER} ", "").rstrip(" ")


def _load_sentencepiece(path: Path) -> sentencepiece.SentencePieceProcessor:
    return sentencepiece.SentencePieceProcessor(model_proto=path.read_bytes())


class FairseqTokenizer:
    """Reads source.dict and target.dict from `directory` and, if present, source.spm and target.spm or source.codes."""

    def __init__(self, directory: Path) -> None:
        self.source_tokens = read_dictionary(directory / "source.dict")
        self.target_tokens = read_dictionary(directory / "target.dict")
        self._source_ids = {token: token_id for token_id, token in enumerate(self.source_tokens, FIRST_TOKEN_ID)}
        self._segment_word: Callable[[str], list[str]] = lambda word: [word]
        self._join_tokens: Callable[[list[str]], str] = " ".join
        if (directory / "source.spm").exists():
            source_model = _load_sentencepiece(directory / "source.spm")
            self._segment_word = lambda word: source_model.encode(word, out_type=str)
            self._join_tokens = _load_sentencepiece(directory / "target.spm").decode_pieces
        elif (directory / "source.codes").exists():
            self._segment_word = _BytePairEncoder(directory / "source.codes").segment_word
            self._join_tokens = _join_bpe_tokens
        self._encode_word_cached = lru_cache(maxsize=200_000)(self._encode_word)

    def _encode_word(self, word: str) -> tuple[int, ...]:
        return tuple(self._source_ids.get(token, UNKNOWN_ID) for token in self._segment_word(word))

    def split(self, line: str) -> list[str]:
        return line.split()

    def encode_words(self, words: Iterable[str]) -> list[tuple[int, ...]]:
        return list(map(self._encode_word_cached, words))

    def encode(self, line: str) -> list[int]:
        return [token_id for word in self.encode_words(self.split(line)) for token_id in word]

    def decode(self, token_ids: list[int]) -> str:
        tokens = [
            "<unk>" if token_id == UNKNOWN_ID else self.target_tokens[token_id - FIRST_TOKEN_ID]
            for token_id in token_ids
        ]
        return self._join_tokens(tokens).replace("\n", " ")
