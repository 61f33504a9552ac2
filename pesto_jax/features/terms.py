"""The n-grams of a thread, as hashes, and bags that count them for several threads at once."""

import re
import unicodedata
from collections.abc import Collection, Sequence, Sized
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pesto_jax.features.hashing import hashed, ngrams
from pesto_jax.features.tokens import tokenise
from pesto_jax.threads import Thread

_SOURCE_TOKENS = 400
_SOURCE_CHARACTERS = 1000
_LONGEST_CHARACTER_GRAM = 5
_LINK_HANDLE_OR_NUMBER = re.compile(r"https?://\S+|@[\w.@-]*\w|\d{5,}")


class Bags(NamedTuple):
    """A bag of terms for each of several threads, with an entry for each distinct term of a thread."""

    threads: int
    thread: np.ndarray  # [entries]
    term: np.ndarray  # [entries] hashes
    weight: np.ndarray  # [entries] 1 for a term that is there once, and growing with the logarithm of its count

    @classmethod
    def of(cls, terms_by_thread: Sequence[np.ndarray]) -> "Bags":
        return cls.counted(len(terms_by_thread), _owners(terms_by_thread), np.concatenate(terms_by_thread))

    @classmethod
    def counted(cls, threads: int, thread: np.ndarray, term: np.ndarray) -> "Bags":
        """From each use of a term, in any order. The entries are sorted by thread, and then by term."""
        pairs, counts = np.unique(thread << 32 | term, return_counts=True)
        weight = 1 + np.log(counts, dtype=np.float32)
        return cls(threads, (pairs >> 32).astype(np.int32), pairs.astype(np.uint32), weight)

    @classmethod
    def concatenate(cls, parts: Sequence["Bags"]) -> "Bags":
        firsts = list(accumulate((part.threads for part in parts), initial=0))
        return cls(
            threads=firsts[-1],
            thread=np.concatenate([part.thread + first for part, first in zip(parts, firsts[:-1], strict=True)]),
            term=np.concatenate([part.term for part in parts]),
            weight=np.concatenate([part.weight for part in parts]),
        )

    def as_matrix(self) -> tuple[np.ndarray, sparse.csr_array]:
        """The sorted terms, and their weights as [threads, terms]."""
        column, terms = pd.factorize(self.term, sort=True)
        return terms, self.rows(self.weight, column, len(terms))

    def rows(self, values: np.ndarray, column: np.ndarray, columns: int) -> sparse.csr_array:
        """[threads, columns], from a value and a column for each entry."""
        starts = np.searchsorted(self.thread, np.arange(self.threads + 1, dtype=np.int32)).astype(np.int32)
        return sparse.csr_array((values, column.astype(np.int32), starts), shape=(self.threads, columns))


def source_words(threads: Sequence[Thread]) -> Bags:
    return _phrases(_sources(threads), _SOURCE_TOKENS, longest=1)


def source_phrases(threads: Sequence[Thread]) -> Bags:
    """Words and pairs of them."""
    return _phrases(_sources(threads), _SOURCE_TOKENS, longest=2)


def source_characters(threads: Sequence[Thread]) -> Bags:
    """Runs of two to five characters."""
    texts = [plain_start(thread.posts.text[0]) for thread in threads]
    padded = [f" {text} " if text else "" for text in texts]
    characters = np.frombuffer("".join(padded).encode("utf-32-le", "replace"), np.uint32)
    text, term = _within_texts(ngrams(characters, _LONGEST_CHARACTER_GRAM)[1:], _owners(padded))
    return Bags.counted(len(threads), text, term)


def reply_phrases(threads: Sequence[Thread], max_tokens: int) -> Bags:
    """Words and pairs of them, in each distinct text but the source's."""
    replies = [set(thread.posts.text.tolist()) - {thread.posts.text[0]} for thread in threads]
    return _phrases(replies, max_tokens, longest=2)


def _sources(threads: Sequence[Thread]) -> list[tuple[str]]:
    return [(thread.posts.text[0],) for thread in threads]


def _phrases(texts_by_thread: Sequence[Collection[str]], max_tokens: int, longest: int) -> Bags:
    by_text = [_word_hashes(text, max_tokens) for texts in texts_by_thread for text in texts]
    words = np.frombuffer(b"".join(by_text), np.uint32)
    text, term = _within_texts(ngrams(words, longest), _owners(by_text)[:: words.itemsize])
    return Bags.counted(len(texts_by_thread), _owners(texts_by_thread)[text], term)


def _within_texts(runs_by_length: Sequence[np.ndarray], text: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Texts are hashed as one, so the runs that span two are dropped. Returns each other run's text and hash."""
    texts, terms = [], []
    for runs in runs_by_length:
        of_first, of_last = text[: len(runs)], text[len(text) - len(runs) :]
        is_in_one_text = of_first == of_last
        texts.append(of_first[is_in_one_text])
        terms.append(runs[is_in_one_text])
    return np.concatenate(texts), np.concatenate(terms)


def _owners(parts: Sequence[Sized]) -> np.ndarray:
    """For each item of the parts laid end to end, which part it is from."""
    return np.repeat(np.arange(len(parts), dtype=np.int64), list(map(len, parts)))


def plain_start(text: str) -> str:
    """The text's start in lower case, with one character for each link, handle and long number."""
    start = " ".join(text.split())[:_SOURCE_CHARACTERS]
    start = unicodedata.normalize("NFKC", start).lower()
    return _LINK_HANDLE_OR_NUMBER.sub(lambda match: match[0][0] if match[0][0] in "@h" else "0", start)


@lru_cache(300_000)
def _word_hashes(text: str, max_tokens: int) -> bytes:
    """As bytes, which take less room than arrays and join faster."""
    return hashed(tokenise(text, max_tokens)).tobytes()
