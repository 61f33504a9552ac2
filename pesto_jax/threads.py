"""The record that every reader makes and every model reads."""

import dataclasses
import difflib
import enum
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Self, overload

import numpy as np
import numpy.typing as npt
import pandas as pd

from pesto_jax.errors import PestoError

Strings = npt.NDArray[np.object_]  # "" where unknown
Numbers = npt.NDArray[np.float64]  # NaN where unknown; times are seconds since 1970, UTC
Indices = npt.NDArray[np.int32]


class PostType(enum.IntEnum):
    """The first three are numbered as in the paper's Table 1."""

    UNKNOWN = -1
    POST = 0
    REPOST = 1
    REPLY = 2
    QUOTE = 3
    NEWS = 4


class Columns:
    """Arrays of one length, a row for each post or user."""

    COLLECTED: ClassVar[tuple[str, ...]]  # counts taken when the data was collected, which describe the future
    id: Strings

    def __len__(self) -> int:
        return len(self.id)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(column, getattr(other, name), equal_nan=column.dtype.kind == "f")
            for name, column in vars(self).items()
        )

    def head(self, rows: int, *, keep_counts: bool) -> Self:
        columns = {name: column[:rows] for name, column in vars(self).items()}
        if not keep_counts:
            columns |= dict.fromkeys(self.COLLECTED, np.full(rows, np.nan))
        return type(self)(**columns)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The rows end to end. Columns that hold indices still count from each part's own start."""
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])})


@dataclass(frozen=True, eq=False)
class Posts(Columns):
    """The source first, every parent before its children, and otherwise in time order. Known times never fall."""

    COLLECTED = ("repost_count", "reply_count", "like_count", "quote_count")

    id: Strings
    parent: Indices  # a row of these columns; -1 for the source
    author: Indices  # a row of the thread's users
    created_at: Numbers
    text: Strings
    type: npt.NDArray[np.int8]  # a PostType
    repost_count: Numbers
    reply_count: Numbers
    like_count: Numbers
    quote_count: Numbers
    sentiment: Numbers  # -1 to 1, only where the source of the data gives one
    has_images: Numbers


@dataclass(frozen=True, eq=False)
class Users(Columns):
    """The authors, in order of their first post. Each post with an unknown author has a row of its own."""

    COLLECTED = ("followers", "following", "posts", "lists")

    id: Strings
    description: Strings
    verified: Numbers
    followers: Numbers
    following: Numbers
    posts: Numbers
    lists: Numbers
    created_at: Numbers
    private: Numbers  # 1 where the account asks not to be shown in public


@dataclass(frozen=True, eq=False, repr=False)
class Thread:
    """A source post, the tree of posts that answer or spread it, their authors, and who follows whom among them."""

    id: str
    posts: Posts
    users: Users
    follows: Indices  # [edges, 2]: follower and followee as rows of users; distinct, sorted, and no self-follows
    label: str = ""
    event: str = ""
    split: str = ""  # "train", "validation", "test", or the name of the official fold that tests this thread
    url: str = ""
    missing_posts: int = 0  # how many more posts the platform says there are

    def __len__(self) -> int:
        return len(self.posts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Thread) and all(
            np.array_equal(value, other.follows) if name == "follows" else value == getattr(other, name)
            for name, value in vars(self).items()
        )

    def __repr__(self) -> str:
        return f"Thread({self.id!r}, label={self.label!r}, {len(self)} posts, source={self.posts.text[0][:60]!r})"

    @property
    def minutes(self) -> Numbers:
        """Each post's delay since the source."""
        return (self.posts.created_at - self.posts.created_at[0]) / 60

    def until(self, *, posts: int | None = None, minutes: float | None = None, keep_counts: bool = False) -> "Thread":
        """The thread as it stood at its first `posts` posts or `minutes` after its source, whichever is sooner.

        The source always stays. Later posts leave, with their authors and those authors' follows. Counts taken at
        collection time are blanked, unless `keep_counts` says that this is a window and not a deadline.
        """
        kept = len(self) if posts is None else min(max(posts, 1), len(self))
        if minutes is not None:
            kept = int(np.flatnonzero(self.minutes[:kept] <= minutes).max(initial=0)) + 1
        if kept == len(self) and keep_counts:
            return self
        users = int(self.posts.author[:kept].max()) + 1
        return dataclasses.replace(
            self,
            posts=self.posts.head(kept, keep_counts=keep_counts),
            users=self.users.head(users, keep_counts=keep_counts),
            follows=self.follows[(self.follows < users).all(axis=1)],
        )


INDEX_COLUMNS = ("id", "label", "event", "split", "posts", "users", "follows", "created_at", "source_text")
_ROW_NUMBER_DIGITS = 7
SHEET = "sheet"  # the `split` of a thread that was labelled in a sheet from --to_label
SHEET_PREFIX = "sheet-"  # such a row's id is this and its thread's fingerprint
_SHEET_ID = re.compile(SHEET_PREFIX + "([0-9a-f]{12})")


@dataclass(frozen=True, eq=False, repr=False)
class Threads(Sequence[Thread]):
    """Threads that are decoded one at a time, on demand.

    `threads[3]` and `threads["some id"]` give a Thread; a slice, a mask, or several positions or ids give Threads.
    """

    table: pd.DataFrame  # INDEX_COLUMNS, a row for each thread; the frame's index holds what `decode` takes
    decode: Callable[[int], Thread]
    name: str = "threads"
    synthetic: bool = False
    repairs: Mapping[str, int] = field(default_factory=dict)  # how often each fault was met while reading
    unread: tuple[str, ...] = ()  # a message for each file of a folder that could not be read
    public: bool = False  # a named release, whose accounts' ids anyone can already read

    @classmethod
    def of(cls, threads: "Thread | Iterable[Thread]", *, name: str = "threads", synthetic: bool = False) -> "Threads":
        """Wraps threads that are already in memory."""
        if isinstance(threads, Threads):
            return threads
        held = list(threads) if isinstance(threads, Iterable) else [threads]
        for other in (item for item in held if not isinstance(item, Thread)):
            raise PestoError(
                f"{other!r:.60} is not a Thread. Give threads, a data set's name, a path, or a DataFrame such as "
                'pd.DataFrame({"text": texts}).'
            )
        table = pd.DataFrame([_index_row(thread) for thread in held], columns=INDEX_COLUMNS)
        return cls(table, held.__getitem__, name, synthetic)

    @cached_property
    def ids(self) -> Strings:
        return self.table["id"].to_numpy(object)

    @cached_property
    def labels(self) -> Strings:
        return self.table["label"].to_numpy(object)

    @cached_property
    def sizes(self) -> npt.NDArray[np.int64]:
        return self.table["posts"].to_numpy(np.int64)

    @cached_property
    def _keys(self) -> list[int]:
        return self.table.index.tolist()

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Thread]:
        return map(self.decode, self._keys)

    def __repr__(self) -> str:
        return (
            f"Threads({self.name!r}, {len(self):,} {'synthetic ' * self.synthetic}threads, {self.sizes.sum():,} posts)"
        )

    @overload
    def __getitem__(self, which: int | str) -> Thread: ...
    @overload
    def __getitem__(self, which: slice | list[int] | list[str] | np.ndarray) -> "Threads": ...
    def __getitem__(self, which: int | str | slice | list[int] | list[str] | np.ndarray) -> "Thread | Threads":
        if isinstance(which, str):
            return self[self._position(which)]
        if isinstance(which, int | np.integer):
            return self.decode(self._keys[which])
        rows = which if isinstance(which, slice) else np.asarray(which)
        if isinstance(rows, np.ndarray) and rows.dtype.kind in "OU":
            rows = np.array([self._position(name) for name in rows.tolist()], np.int64)
        return dataclasses.replace(self, table=self.table.iloc[rows])

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.ids)}

    def _position(self, name: str) -> int:
        if name not in self._positions:
            # Comparing is slow, so only with ids that begin or end alike.
            alike = [known for known in self._positions if known[:4] == name[:4] or known[-4:] == name[-4:]]
            hint = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, alike[:5000], 1, 0.8))
            raise PestoError(f"{self.name} has no thread with the id {name!r}.{hint}")
        return self._positions[name]

    def until(self, *, posts: int | None = None, minutes: float | None = None, keep_counts: bool = False) -> "Threads":
        """Every thread cut by `Thread.until`, as it is decoded. The table's sizes become upper bounds."""
        return dataclasses.replace(
            self,
            table=self.table.assign(posts=self.table["posts"].clip(upper=posts)),
            decode=lambda key: self.decode(key).until(posts=posts, minutes=minutes, keep_counts=keep_counts),
        )

    def cut_to(self, parts: Sequence[Thread]) -> "Threads":
        """The first part of each thread, already decoded. The table is kept, and its sizes become upper bounds."""
        return dataclasses.replace(self, decode=dict(zip(self._keys, parts, strict=True)).__getitem__)

    def chunks(self, posts: int = 50_000, threads: int = 2048) -> Iterator[list[Thread]]:
        """The threads in order, decoded about so many posts at a time."""
        chunk, held = [], 0
        for thread in self:
            chunk.append(thread)
            held += len(thread)
            if held >= posts or len(chunk) == threads:
                yield chunk
                chunk, held = [], 0
        if chunk:
            yield chunk

    def fingerprints(self) -> list[str]:
        """What a checkpoint keeps of its training threads: a hash of the id and the source's text.

        An id that may be a row's number is left out, since sorting a table or adding to it changes those.
        """
        pairs = (
            ("" if text and name.isdecimal() and len(name) <= _ROW_NUMBER_DIGITS else name, text)
            for name, text in zip(self.ids, self.table["source_text"], strict=True)
        )
        hashes = (hashlib.blake2b(repr(pair).encode(), digest_size=6).hexdigest() for pair in pairs)
        in_sheets = map(_SHEET_ID.fullmatch, self.ids)
        return [row[1] if row else own for row, own in zip(in_sheets, hashes, strict=True)]

    def in_id_order(self) -> "Threads":
        """Shorter ids first, then byte by byte, so that 9 comes before 10. Workdirs rely on this very order."""
        ids = [name.encode() for name in self.ids]
        order = sorted(range(len(self)), key=lambda position: (len(ids[position]), ids[position]))
        return self[np.array(order, np.int64)]

    def digest(self) -> str:
        """Changes with anything that a model or a split could read, but not with the order of the threads."""
        digest = hashlib.sha256()
        for thread in self.in_id_order():
            digest.update(repr((thread.id, thread.label, thread.event, thread.split, len(thread))).encode())
            for column in (*vars(thread.posts).values(), *vars(thread.users).values(), thread.follows):
                digest.update("\0".join(column).encode() if column.dtype == object else column.tobytes())
        return digest.hexdigest()


def _index_row(thread: Thread) -> tuple[str | float, ...]:
    """A thread's values for INDEX_COLUMNS."""
    sizes = len(thread), len(thread.users), len(thread.follows)
    return thread.id, thread.label, thread.event, thread.split, *sizes, thread.posts.created_at[0], thread.posts.text[0]
