"""PhoBERT's tokeniser (Nguyen and Nguyen 2020): Vietnamese word segmentation, then byte pairs within each word."""

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from pesto_jax.encoders.extra import require

START, PADDING, END, UNKNOWN = range(4)  # the vocabulary file leaves these out


def segment(text: str) -> Iterator[str]:
    """The text's words, each with its syllables joined by underscores."""
    underthesea = require("underthesea")
    for line in text.splitlines():
        yield from underthesea.word_tokenize(line, format="text").split()


def load_phobert(vocabulary: Path, codes: Path) -> Callable[[list[str], int], list[list[int]]]:
    ids = {line.rpartition(" ")[0]: number for number, line in enumerate(_lines(vocabulary), start=UNKNOWN + 1)}
    ranks = {tuple(line.split()[:2]): rank for rank, line in enumerate(_lines(codes))}

    @functools.lru_cache(maxsize=100_000)
    def word_ids(word: str) -> list[int]:
        return [ids.get(piece, UNKNOWN) for piece in _pieces(word, ranks)]

    def tokenise(text: str, max_tokens: int) -> list[int]:
        tokens = itertools.chain.from_iterable(map(word_ids, segment(text)))
        return [START, *itertools.islice(tokens, max_tokens - 2), END]

    return lambda texts, max_tokens: [tokenise(text, max_tokens) for text in texts]


def _lines(path: Path) -> list[str]:
    """Not splitlines, which also splits at characters that a vocabulary can hold."""
    return path.read_text("utf-8").rstrip("\n").split("\n")


def _pieces(word: str, ranks: dict[tuple[str, ...], int]) -> list[str]:
    """Merges the best-ranked neighbours until none are left. All pieces but the last end in @@."""
    symbols = [*word[:-1], word[-1] + "</w>"]
    while pairs := ranks.keys() & itertools.pairwise(symbols):
        best, merged = min(pairs, key=ranks.__getitem__), symbols[:1]
        for symbol in symbols[1:]:
            if (merged[-1], symbol) == best:
                merged[-1] += symbol
            else:
                merged.append(symbol)
        symbols = merged
    return [symbol + "@@" for symbol in symbols[:-1]] + [symbols[-1].removesuffix("</w>")]
