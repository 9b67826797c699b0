"""Joint BPE over the words of both languages."""

import io
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain

import sentencepiece

from engine.text.pretokenizer import ChunkCache, has_unspaced_script, join_words, split_chunk, split_words
from engine.text.table_tokenizer import FIRST_TEXT_ID, TableTokenizer

PAD, MASK, BOS, EOS = range(4)
_MAX_WORD_LENGTH = 200
_TOOLKIT_SPECIAL_TOKENS = ("<s>", "<pad>", "</s>", "<unk>")

EncodedWord = tuple[int, ...]


def train_subwords(word_counts: Counter[str], vocabulary_size: int) -> bytes:
    """Train a SentencePiece BPE model with byte fallback. A small text gives fewer than `vocabulary_size` tokens."""
    words = {word: count for word, count in word_counts.items() if len(word) <= _MAX_WORD_LENGTH and word.isprintable()}
    if not words:
        words = {"a": 1}
    character_count = len(set("".join(words)))
    # With thousands of characters, as in Chinese, the vocabulary is enlarged so that it still has merges.
    has_large_alphabet = character_count > vocabulary_size / 2
    min_size = FIRST_TEXT_ID + (3 * character_count if has_large_alphabet else character_count + 1)
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(f"{word}\t{count}" for word, count in sorted(words.items())),
        input_format="tsv",
        model_writer=model,
        model_type="bpe",
        vocab_size=max(vocabulary_size, min_size),
        hard_vocab_limit=False,
        character_coverage=0.99995,
        byte_fallback=True,
        normalization_rule_name="identity",
        split_by_unicode_script=False,
        pad_id=PAD,
        unk_id=MASK,  # Byte fallback never produces the unknown token, so its id is used for masking.
        unk_surface="",
        bos_id=BOS,
        eos_id=EOS,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


class SubwordTokenizer:
    def __init__(self, model: bytes) -> None:
        """`model` is a serialized SentencePiece model, or the JSON of a `TableTokenizer`."""
        self.model = model
        is_table = model.startswith(b"{")
        self._processor = TableTokenizer(model) if is_table else sentencepiece.SentencePieceProcessor(model_proto=model)
        self.encode_word = lru_cache(maxsize=200_000)(self._encode_word)
        self._chunk_cache = ChunkCache(self._encode_chunk)

    def __len__(self) -> int:
        return len(self._processor)

    def get_token_name(self, token_id: int) -> str:
        """Return a name that another toolkit will neither split nor read as one of its special tokens."""
        name: str = self._processor.id_to_piece(token_id)
        return name if name.isprintable() and name not in _TOOLKIT_SPECIAL_TOKENS else f"<piece-{token_id}>"

    def _encode_chunk(self, chunk: str) -> tuple[int, ...]:
        return tuple(flatten_words(self.encode_words(split_chunk(chunk))))

    def _encode_word(self, word: str) -> EncodedWord:
        return tuple(self._processor.encode(word))

    def split(self, line: str) -> list[str]:
        return split_words(line)

    def encode_words(self, words: Iterable[str]) -> list[EncodedWord]:
        return list(map(self.encode_word, words))

    def encode(self, line: str) -> list[int]:
        if has_unspaced_script(line[:1]):  # The first token then depends on the second, so it cannot be cached.
            return flatten_words(self.encode_words(split_words(line)))
        return self._chunk_cache.tokenize_line(line)

    def decode_words(self, token_ids: list[int]) -> list[str]:
        text: str = self._processor.decode(token_ids)
        # A byte token can decode to a line feed, which would misalign every later line.
        return [word for word in text.replace("\n", " ").split(" ") if word]

    def decode(self, token_ids: list[int]) -> str:
        return join_words(self.decode_words(token_ids))


def flatten_words(words: Iterable[EncodedWord]) -> list[int]:
    return list(chain.from_iterable(words))
