"""Texts to tokens, in any language, and tokens to rows of the word table."""

import sys
import unicodedata
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

import numpy as np
import regex

UNKNOWN = 0  # the row for every word outside the vocabulary

# Scripts written without spaces give a token for each character, which the CNN's windows join into words.
_UNSPACED = "".join(
    rf"\p{{{name}}}" for name in ["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"]
)
_TOKEN = regex.compile(rf"(?V1)https?://\S+|@[a-z0-9_]+|(?=\w)[\w--[{_UNSPACED}]]{{1,64}}|(?=\S)\X")
_LONG_NUMBER = regex.compile(r"\d{5}")
_CHARACTERS_PER_TOKEN = 100  # bounds the work on a very long text
_REMEMBERED_TEXTS = 300_000


@lru_cache(_REMEMBERED_TEXTS)
def tokenise(text: str, max_tokens: int) -> tuple[str, ...]:
    text = unicodedata.normalize("NFKC", text[: max_tokens * _CHARACTERS_PER_TOKEN]).lower()
    return tuple(_disguise(match[0]) for match in islice(_TOKEN.finditer(text), max_tokens))


@lru_cache(_REMEMBERED_TEXTS)
def _disguise(token: str) -> str:
    """A vocabulary is saved with its model, so handles and numbers that could be account ids stay out of it."""
    if token.startswith(("http://", "https://")):
        return "<url>"
    if token[0] == "@" and len(token) > 1:
        return f"@{zlib.crc32(token.encode()):08x}"
    return "<number>" if _LONG_NUMBER.search(token) else sys.intern(token)


def commonest(threads_with_word: Counter[str], most: int) -> list[str]:
    """A word of one thread alone could only memorise that thread. Left out, it teaches the unknown word's vector."""
    words = sorted((-count, word) for word, count in threads_with_word.items() if count > 1)
    return ["<unknown>", *(word for _, word in words[: most - 1])]


class Vocabulary:
    def __init__(self, words: Sequence[str], max_tokens: int) -> None:
        self.words = list(words)
        row = {word: index for index, word in enumerate(words)}.get

        @lru_cache(_REMEMBERED_TEXTS)
        def encode(text: str) -> bytes:
            return np.array([row(token, UNKNOWN) for token in tokenise(text, max_tokens)], np.int32).tobytes()

        self._encode = encode

    def encode(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The texts' rows of the word table, end to end; and each text's length and hash."""
        encoded = list(map(self._encode, texts))
        lengths, hashes = (np.fromiter(map(measure, encoded), np.uint32, len(encoded)) for measure in (len, zlib.crc32))
        return np.frombuffer(b"".join(encoded), np.int32), lengths.astype(np.int32) // 4, hashes
