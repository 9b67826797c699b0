"""A subword tokenizer defined by a table, which is the stored form of a trimmed pretrained tokenizer.

A word of the corpora has the segmentation that the pretrained tokenizer gave it. Any other word is segmented by
greedy longest match, with byte fallback.
"""

import json
from collections.abc import Mapping, Sequence

FIRST_BYTE_ID = 4
FIRST_TEXT_ID = FIRST_BYTE_ID + 256


class TableTokenizer:
    """Implements the methods of `SentencePieceProcessor` that `SubwordTokenizer` calls."""

    def __init__(self, model: bytes) -> None:
        table = json.loads(model)
        self._texts: list[str] = table["texts"]
        self._word_template: str = table["frame"]
        self._segmentations: dict[str, list[int]] = table["spellings"]
        # Reversed, so that a duplicate text has its lowest id.
        self._token_ids = {text: token_id for token_id, text in reversed(list(enumerate(self._texts, FIRST_TEXT_ID)))}
        self._max_text_length = max(map(len, self._texts), default=0)
        self._token_bytes = [b""] * FIRST_BYTE_ID
        self._token_bytes += [bytes([byte]) for byte in range(256)]
        self._token_bytes += [text.encode() for text in self._texts]

    def __len__(self) -> int:
        return len(self._token_bytes)

    def id_to_piece(self, token_id: int) -> str:
        if token_id < FIRST_TEXT_ID:
            return f"<0x{token_id - FIRST_BYTE_ID:02X}>"
        return self._texts[token_id - FIRST_TEXT_ID].replace(" ", "▁")

    def encode(self, word: str) -> list[int]:
        if word in self._segmentations:
            return self._segmentations[word]
        text = self._word_template.format(word)
        token_ids = []
        start = 0
        while start < len(text):
            for end in range(min(len(text), start + self._max_text_length), start, -1):
                if text[start:end] in self._token_ids:
                    token_ids.append(self._token_ids[text[start:end]])
                    start = end
                    break
            else:
                token_ids.extend(FIRST_BYTE_ID + byte for byte in text[start].encode())
                start += 1
        return token_ids

    def decode(self, token_ids: list[int]) -> str:
        return b"".join(self._token_bytes[token_id] for token_id in token_ids).decode(errors="replace")


def serialize_token_table(texts: Sequence[str], word_template: str, segmentations: Mapping[str, list[int]]) -> bytes:
    """Return a model for `TableTokenizer`, storing only the `segmentations` that differ from the longest match.

    `texts` are the tokens from FIRST_TEXT_ID on. `word_template` is " {}" if tokens mark the start of a word,
    or "{} " if they mark its end.
    """
    table = {"texts": texts, "frame": word_template, "spellings": {}}
    longest_match = TableTokenizer(json.dumps(table).encode())
    table["spellings"] = {
        word: token_ids for word, token_ids in segmentations.items() if token_ids != longest_match.encode(word)
    }
    return json.dumps(table, ensure_ascii=False).encode()
