"""The PyTorch yardstick's batches.

No thread is padded to another's length beyond its size class, and equal texts are encoded once and without padding.
"""

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch
import workload
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import pesto_jax
from pesto_jax.features.tokens import tokenise

DEPTHS, WINDOWS, CHUNK = 16, (2, 3, 4), 128

Text = tuple[int, ...]


@dataclass
class Thread:
    parent: list[int]
    author: list[int]
    texts: list[Text]
    bios: list[Text]
    follows: list[list[int]]

    @classmethod
    def of(cls, thread: pesto_jax.Thread) -> "Thread":
        texts, bios = ([words(text) for text in column] for column in (thread.posts.text, thread.users.description))
        return cls(thread.posts.parent.tolist(), thread.posts.author.tolist(), texts, bios, thread.follows.tolist())


def words(text: str) -> Text:
    return tuple(
        1 + zlib.crc32(word.encode()) % (workload.VOCABULARY - 1) for word in tokenise(text, workload.MAX_TOKENS)
    )


def relatives(parent: list[int]) -> Iterator[tuple[int, int, int, int]]:
    """Eq. 9 for pairs on one branch, as (direction, query, key, phi): 0 self, 1..D ancestor, D+1..2D descendant.

    Direction 1, that of the aggregation heads, reads the thread backwards, so that both directions are causal.
    """
    last = len(parent) - 1
    for post in range(len(parent)):
        above, steps = post, 0
        while above >= 0:
            yield 0, post, above, steps
            yield 1, last - above, last - post, steps and steps + DEPTHS
            above, steps = parent[above], min(steps + 1, DEPTHS)


def distinct(texts: list[Text]) -> Any:
    """The distinct texts end to end, the windows of each width that lie inside one, and each text's row."""
    rows: dict[Text, int] = {}
    index = torch.tensor([rows.setdefault(text + (0,) * (max(WINDOWS) - len(text)), len(rows)) for text in texts])
    firsts = torch.tensor([0] + [len(text) for text in rows]).cumsum(0)[:-1]
    left = torch.tensor([len(text) - i for text in rows for i in range(len(text))])
    starts = [(left >= window).nonzero()[:, 0] for window in WINDOWS]
    # Padded, because oneDNN compiles each new shape.
    ids = torch.tensor([word for text in rows for word in text] + [0] * (-len(left) % 512))
    return ids, [(s, torch.searchsorted(s, firsts)) for s in starts], index


class Layout:
    """Moves rows between a flat array and sequences padded at their ends."""

    def __init__(self, sequences: Any) -> None:
        rows = pad_sequence(sequences, batch_first=True, padding_value=-1)
        self.real, self.rows = rows >= 0, rows.clamp(min=0).flatten()
        self.back = rows.flatten().argsort()[int((~self.real).sum()) :]

    def pad(self, qkv: Tensor, heads: int) -> list[Tensor]:
        return [
            x.transpose(1, 2) for x in qkv.index_select(0, self.rows).view(*self.real.shape, 3, heads, -1).unbind(2)
        ]

    def unpad(self, x: Tensor) -> Tensor:
        return x.transpose(1, 2).reshape(len(self.rows), -1).index_select(0, self.back)


class Group:
    """Threads of about one length, which share an attention call. Row 2 * post + direction is half the heads."""

    def __init__(self, threads: list[Thread]) -> None:
        sizes = [len(t.parent) for t in threads]
        posts = torch.arange(sum(sizes)).split(sizes)
        self.size, self.whole = sum(sizes), Layout(posts)
        self.halves = Layout([rows for p in posts for rows in (2 * p, 2 * p.flip(0) + 1)])
        pairs = torch.tensor([(2 * i + d, *pair) for i, t in enumerate(threads) for d, *pair in relatives(t.parent)])
        self.chunks = [
            (at, min(at + CHUNK, max(sizes)), pairs[pairs[:, 1] // CHUNK == at // CHUNK].T)
            for at in range(0, max(sizes), CHUNK)
        ]

    def biases(self, alpha: Tensor) -> Iterator[Tensor]:
        """For each chunk of queries, the tree bias and the chronological mask on the keys up to its end."""
        for start, end, (row, query, key, phi) in self.chunks:
            causal = alpha.new_full((len(self.halves.real), end - start, end), -math.inf).triu_(start + 1)
            yield causal.index_put_((row, query - start, key), alpha.index_select(0, phi), accumulate=True)[:, None]


def collate(threads: list[Thread]) -> dict[str, Any]:
    threads = sorted(threads, key=lambda t: len(t.parent))
    author, follows, users = [], [], 0
    for thread in threads:
        author += [users + a for a in thread.author]
        follows += [(users + a, users + b) for a, b in thread.follows]
        users += len(thread.bios)
    edge = {pair: index for index, pair in enumerate(follows)}
    reverse = torch.tensor([edge.get((b, a), -1) for a, b in follows], dtype=torch.long)
    return {
        "texts": distinct([x for t in threads for x in t.texts]),
        "bios": distinct([x for t in threads for x in t.bios]),
        "post_meta": torch.randn(len(author), 7),
        "user_meta": torch.randn(users, 7),
        "author": torch.tensor(author),
        "follows": (torch.tensor(follows, dtype=torch.long).view(-1, 2).T, reverse),
        "groups": [Group(list(members)) for _, members in groupby(threads, key=lambda t: -(-len(t.parent) // 16))],
        "label": torch.randint(2, (len(threads),)),
    }
