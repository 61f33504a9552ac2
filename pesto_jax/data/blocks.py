"""Many threads held end to end in compact columns, from which one Thread is cut in microseconds."""

import dataclasses
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from pesto_jax.data.schema import Coded
from pesto_jax.threads import INDEX_COLUMNS, Posts, Strings, Thread, Threads, Users

type Decoder = Callable[[int], Thread]

_SIZES = ("posts", "users", "follows")  # the columns of `Block.threads` that count the other tables' rows
INTEGER_COLUMNS = {"parent": np.int32, "author": np.int32, "type": np.int8}
_MOST_BYTES_DECODED_AT_ONCE = 32 << 20


def compact(columns: Mapping[str, Coded | pa.Array | np.ndarray]) -> pa.Table:
    """Keeps each distinct text once, each number in the narrowest type that loses nothing, and no empty column."""
    kept = {}
    for name, column in columns.items():
        if isinstance(column, Coded):
            kept[name] = pa.DictionaryArray.from_arrays(_narrowest(column.codes), column.values)
        elif isinstance(column, pa.Array):
            kept[name] = column.cast(pa.string())
        elif column.dtype.kind != "f" or not np.isnan(column).all():
            kept[name] = _narrowest(column)
    return pa.table(kept)


def _narrowest(column: np.ndarray) -> np.ndarray:
    for dtype in (np.float16, np.float32) if column.dtype.kind == "f" else (np.int8, np.int16, np.int32):
        with np.errstate(over="ignore"):
            narrow = column.astype(dtype)
        if np.array_equal(narrow, column, equal_nan=True):
            return narrow
    return column


@dataclass(frozen=True)
class Block:
    """Each table has one chunk. Parents, authors and follows count from the start of their own thread."""

    threads: pa.Table
    posts: pa.Table
    users: pa.Table
    follows: pa.Table
    repairs: Mapping[str, int]

    def index(self) -> pa.Table:
        """The block's rows of `Threads.table`."""
        sources = self.posts.take(self._starts[:-1, 0])
        times = sources["created_at"] if "created_at" in sources.column_names else pa.nulls(len(sources))
        return (
            self.threads.append_column("created_at", times.cast(pa.float64()))
            .append_column("source_text", sources["text"].cast(pa.large_string()))
            .select(INDEX_COLUMNS)
        )

    def thread(self, row: int) -> Thread:
        posts, users, follows = map(slice, *self._starts[row : row + 2].tolist())
        return Thread(
            posts=self._posts.cut(posts),
            users=self._users.cut(users),
            follows=self._edges[follows].astype(np.int32),
            **{name: column[row] for name, column in self._thread_fields.items()},
        )

    @cached_property
    def _starts(self) -> npt.NDArray[np.int64]:
        """[threads + 1, 3]: each thread's first post, user and follow."""
        sizes = np.stack([self.threads[name].to_numpy() for name in _SIZES], axis=1)
        return np.pad(sizes.cumsum(axis=0), ((1, 0), (0, 0)))

    @cached_property
    def _thread_fields(self) -> dict[str, list[Any]]:
        return {name: self.threads[name].to_pylist() for name in self.threads.column_names if name not in _SIZES}

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.stack([column.to_numpy() for column in self.follows.columns], axis=1)

    @cached_property
    def _posts(self) -> "_Cutter[Posts]":
        return _Cutter(self.posts, Posts)

    @cached_property
    def _users(self) -> "_Cutter[Users]":
        return _Cutter(self.users, Users)


class _Texts:
    """A column of coded texts. Rows with one text share one Python string."""

    def __init__(self, column: pa.DictionaryArray) -> None:
        self.codes, self.values = column.indices.to_numpy(), column.dictionary
        # Decoding once is faster, but would hold a large file's text in memory twice.
        is_small = self.values.nbytes <= _MOST_BYTES_DECODED_AT_ONCE
        self.decoded = self.values.to_numpy(zero_copy_only=False) if is_small else None

    def cut(self, rows: slice) -> Strings:
        if self.decoded is not None:
            return self.decoded.take(self.codes[rows])
        distinct, position = np.unique(self.codes[rows], return_inverse=True)
        return self.values.take(distinct).to_numpy(zero_copy_only=False)[position]


class _Cutter[Record: (Posts, Users)]:
    """Makes a record from a range of a compact table's rows."""

    def __init__(self, table: pa.Table, record: type[Record]) -> None:
        self.record: type[Record] = record
        self.names = [field.name for field in dataclasses.fields(record)]
        columns = {name: table[name].chunk(0) for name in table.column_names}
        self.ids = columns.pop("id")
        self.texts = {name: _Texts(column) for name, column in columns.items() if pa.types.is_dictionary(column.type)}
        self.numbers = {name: column.to_numpy() for name, column in columns.items() if name not in self.texts}

    def cut(self, rows: slice) -> Record:
        size = rows.stop - rows.start
        unknown = np.full(size, np.nan)
        unknown.flags.writeable = False  # all absent columns share it
        columns: dict[str, Any] = dict.fromkeys(self.names, unknown)
        columns["id"] = self.ids.slice(rows.start, size).to_numpy(zero_copy_only=False)
        for name, texts in self.texts.items():
            columns[name] = texts.cut(rows)
        for name, numbers in self.numbers.items():
            columns[name] = numbers[rows].astype(INTEGER_COLUMNS.get(name, np.float64))
        return self.record(**columns)


def chained(decoders: Sequence[Decoder], sizes: Iterable[int]) -> Decoder:
    """One decoder for parts that lie end to end. It is no closure, so that Threads can be pickled."""
    return partial(_decode, decoders, list(accumulate(sizes, initial=0)))


def _decode(decoders: Sequence[Decoder], starts: list[int], position: int) -> Thread:
    part = bisect_right(starts, position) - 1
    return decoders[part](position - starts[part])


def threads_of(blocks: Sequence[Block], *, name: str, synthetic: bool = False) -> Threads:
    """The blocks' threads as one sequence, sorted by id, however they were divided into blocks."""
    index = pa.concat_tables([block.index() for block in blocks])
    table = index.to_pandas()
    if len(blocks) > 1:
        ranks = Coded.of(index["id"].combine_chunks()).ranked.codes
        table = table.iloc[np.argsort(ranks)]
    decode = chained([block.thread for block in blocks], (len(block.threads) for block in blocks))
    repairs = sum((Counter(block.repairs) for block in blocks), Counter[str]())
    return Threads(table, decode, name, synthetic, dict(sorted(repairs.items())))
