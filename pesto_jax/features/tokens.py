"""Texts to tokens, in any language, and tokens to rows of the word table."""

import sys
import unicodedata
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Self

import numpy as np
import regex

from pesto_jax.config import FeatureSettings
from pesto_jax.features import rare_terms
from pesto_jax.threads import Thread, Threads

UNKNOWN = 0  # the row for every word outside the vocabulary

# Scripts written without spaces give a token for each character, which the CNN's windows join into words.
_UNSPACED = "".join(
    rf"\p{{{name}}}" for name in ["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"]
)
_TOKEN = regex.compile(rf"(?V1)https?://\S+|@[a-z0-9_]+|(?=\w)[\w--[{_UNSPACED}]]{{1,64}}|(?=\S)\X")
_LONG_NUMBER = regex.compile(r"\d{5}")
_CHARACTERS_PER_TOKEN = 100  # bounds the work on a very long text
_REMEMBERED_TEXTS = 300_000
_TEXTS_FOR_VOCABULARY = 500_000  # a random sample of so many settles it


@lru_cache(_REMEMBERED_TEXTS)
def tokenise(text: str, max_tokens: int) -> tuple[str, ...]:
    text = unicodedata.normalize("NFKC", text[: max_tokens * _CHARACTERS_PER_TOKEN]).lower()
    return tuple(islice(chain.from_iterable(map(_tokens_between_spaces, text.split(" "))), max_tokens))


@lru_cache(_REMEMBERED_TEXTS)
def _tokens_between_spaces(piece: str) -> tuple[str, ...]:
    """No token spans a space, and most such pieces have been met before."""
    return tuple(map(_disguise, _TOKEN.findall(piece)))


def _disguise(token: str) -> str:
    """A vocabulary is saved with its model, so nothing that could name an account may be a token."""
    if token.startswith(("http://", "https://")):
        return "<url>"
    if token[0] == "@" and len(token) > 1:
        return f"@{zlib.crc32(token.encode()):08x}"
    return "<number>" if _LONG_NUMBER.search(token) else sys.intern(token)


def _texts_of(thread: Thread, settings: FeatureSettings) -> list[str]:
    return [*thread.posts.text, *(thread.users.description if settings.keeps("U") else ())]


class Vocabulary:
    def __init__(self, words: Sequence[str], max_tokens: int) -> None:
        self.words = list(words)
        row = {word: index for index, word in enumerate(words)}.get

        @lru_cache(_REMEMBERED_TEXTS)
        def encode(text: str) -> bytes:
            return np.array([row(token, UNKNOWN) for token in tokenise(text, max_tokens)], np.int32).tobytes()

        self._encode = encode

    @classmethod
    def fit(cls, threads: Threads, settings: FeatureSettings) -> Self:
        """The commonest words that are not rare. The rare ones teach the unknown word's vector."""
        if not settings.has_cnn:
            return cls(["<unknown>"], settings.max_tokens)
        sources = rare_terms.source_numbers(threads)
        shuffled = np.random.default_rng(0).permutation(sources.max() + 1)[sources]
        order = np.argsort(shuffled, kind="stable")
        sources_with_word: Counter[str] = Counter()
        texts_read = 0
        for _, copies in groupby(zip(shuffled[order], threads[order], strict=True), key=itemgetter(0)):
            texts = {text for _, thread in copies for text in _texts_of(thread, settings)}
            sources_with_word.update({token for text in texts for token in tokenise(text, settings.max_tokens)})
            texts_read += len(texts)
            if texts_read > _TEXTS_FOR_VOCABULARY:
                break
        common = [word for word, count in sources_with_word.items() if count >= rare_terms.LEAST_SOURCES]
        common.sort(key=lambda word: (-sources_with_word[word], word))
        return cls(["<unknown>", *common[: settings.vocabulary - 1]], settings.max_tokens)

    def encode(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The texts' rows of the word table, end to end; and each text's length and hash."""
        encoded = list(map(self._encode, texts))
        lengths, hashes = (np.fromiter(map(measure, encoded), np.uint32, len(encoded)) for measure in (len, zlib.crc32))
        return np.frombuffer(b"".join(encoded), np.int32), lengths.astype(np.int32) // 4, hashes
