"""Lays texts end to end in rows, so that few shapes are compiled and little of them is padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

SHORTEST_ROW = 64


@dataclass(frozen=True)
class Batch:
    """The arrays are [devices, rows, length]."""

    tokens: np.ndarray
    position: np.ndarray
    text: np.ndarray  # an index into the packed texts; -1 for padding
    spans: dict[int, slice]  # where each text lies once the three axes are flattened


def pack(texts: Sequence[np.ndarray], devices: int, tokens_per_device: int) -> Iterator[Batch]:
    """Longest texts first. A row's length is a power of two, and each gap takes the longest text that fits it."""
    waiting: dict[int, list[int]] = {}
    for index, tokens in enumerate(texts):
        waiting.setdefault(len(tokens), []).append(index)
    while waiting:
        length = max(SHORTEST_ROW, 1 << (max(waiting) - 1).bit_length())
        shape = devices, max(tokens_per_device // length, 1), length
        size, spans = shape[0] * shape[1] * length, {}
        tokens, position, text = np.zeros(size, np.int32), np.zeros(size, np.int32), np.full(size, -1, np.int32)
        for start in range(0, size, length):
            end = start + length
            while fit := next((count for count in range(end - start, 0, -1) if count in waiting), 0):
                index = waiting[fit].pop()
                if not waiting[fit]:
                    del waiting[fit]
                span = spans[index] = slice(start, start + fit)
                tokens[span], position[span], text[span] = texts[index], np.arange(fit), index
                start += fit
        yield Batch(tokens.reshape(shape), position.reshape(shape), text.reshape(shape), spans)
