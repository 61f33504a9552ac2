"""Terms as 32-bit hashes: making them, and joining them into n-grams."""

import zlib
from collections.abc import Iterable

import numpy as np

_GOLDEN_RATIO = np.uint32(0x9E3779B1)  # multiplying by it spreads nearby numbers far apart


def hashed(terms: Iterable[str]) -> np.ndarray:
    """The empty term has the hash 0."""
    return np.fromiter(map(zlib.crc32, map(str.encode, terms)), np.uint32)


def ngrams(hashes: np.ndarray, longest: int) -> list[np.ndarray]:
    """For each length from 1 to `longest`, a hash of every run of that many items."""
    by_length = [hashes]
    for length in range(1, longest):
        prefixes = by_length[-1][:-1] * _GOLDEN_RATIO
        by_length.append((prefixes ^ prefixes >> 15) + hashes[length:])
    return by_length
