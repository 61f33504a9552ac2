"""The terms of a thread that a memory can hold: n-grams and accounts, only ever as 32-bit hashes."""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pesto_jax.features.tokens import tokenise
from pesto_jax.threads import Thread

NOBODY = 0  # the hash of an unknown account's empty id
_SOURCE_TOKENS, _SOURCE_CHARACTERS = 400, 1000
_LONGEST_CHARACTER_GRAM = 5
_PERSONAL = re.compile(r"https?://\S+|@[\w.@-]*\w|\d{5,}")  # links, handles and long numbers
_MIXER = np.uint32(0x9E3779B1)


class Bag(NamedTuple):
    """Each distinct term of each of several threads."""

    thread: np.ndarray
    term: np.ndarray
    weight: np.ndarray  # 1 for a term that is there once, and growing with the logarithm of its count

    @classmethod
    def of(cls, terms: Sequence[np.ndarray]) -> "Bag":
        thread = np.repeat(np.arange(len(terms), dtype=np.int64), list(map(len, terms)))
        pairs, times = np.unique(thread << 32 | np.concatenate(terms), return_counts=True)
        return cls((pairs >> 32).astype(np.int32), pairs.astype(np.uint32), 1 + np.log(times, dtype=np.float32))

    @classmethod
    def joined(cls, parts: Sequence[tuple[int, "Bag"]]) -> "Bag":
        """From bags with the number of threads in each."""
        starts = accumulate((size for size, _ in parts), initial=0)
        moved = [bag._replace(thread=bag.thread + start) for start, (_, bag) in zip(starts, parts, strict=False)]
        return cls(*map(np.concatenate, zip(*moved, strict=True)))


def hashed(names: Iterable[str]) -> np.ndarray:
    return np.fromiter(map(zlib.crc32, map(str.encode, names)), np.uint32)


def _grams(items: np.ndarray, longest: int) -> list[np.ndarray]:
    """For each length from 1, a hash of every run of that many items."""
    grams = [items]
    for length in range(1, longest):
        mixed = grams[-1][:-1] * _MIXER
        grams.append((mixed ^ mixed >> 15) + items[length:])
    return grams


@lru_cache(300_000)
def _words(text: str, most: int) -> bytes:
    return np.concatenate(_grams(hashed(tokenise(text, most)), 2)).tobytes()


def source_words(thread: Thread) -> np.ndarray:
    phrases = source_phrases(thread)
    return phrases[: (len(phrases) + 1) // 2]  # n words come before their n - 1 pairs


def source_phrases(thread: Thread) -> np.ndarray:
    """Words and pairs of them."""
    return np.frombuffer(_words(thread.posts.text[0], _SOURCE_TOKENS), np.uint32)


def masked(text: str) -> str:
    """The text's start, in lower case, without what could point to a person."""
    start = unicodedata.normalize("NFKC", " ".join(text.split())[:_SOURCE_CHARACTERS]).lower()
    return _PERSONAL.sub(lambda match: match[0][0] if match[0][0] in "@h" else "0", start)


def source_characters(thread: Thread) -> np.ndarray:
    """Runs of two to five characters."""
    text = masked(thread.posts.text[0])
    characters = np.frombuffer((f" {text} " if text else "").encode("utf-32-le", "replace"), np.uint32)
    return np.concatenate(_grams(characters, _LONGEST_CHARACTER_GRAM)[1:])


def reply_words(thread: Thread, max_tokens: int) -> np.ndarray:
    """Words and pairs of them, in each distinct text but the source's."""
    texts = set(thread.posts.text.tolist()) - {thread.posts.text[0]}
    return np.frombuffer(b"".join(_words(text, max_tokens) for text in texts), np.uint32)
