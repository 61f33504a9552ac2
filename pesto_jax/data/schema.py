"""The posts table and the follows table, which every reader makes, and their columns as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pesto_jax.data import limits
from pesto_jax.errors import PestoError
from pesto_jax.threads import Numbers

type Row = dict[str, Any]
type Cells = pa.Array | pa.ChunkedArray
type Table = pa.Table | pd.DataFrame | list[Row]
Integers = npt.NDArray[np.signedinteger]
Mask = npt.NDArray[np.bool_]

TEXT = pa.large_string()
NUMBER = pa.float64()  # flags are 0 or 1; times are seconds since 1970, UTC, or a column of timestamps
_NO_TIME = 1e12  # thirty thousand years, or a time in milliseconds

POST_NUMBERS = ("repost_count", "reply_count", "like_count", "quote_count", "sentiment", "has_images")
USER_NUMBERS = ("verified", "followers", "following", "posts", "lists", "created_at", "private")
THREAD_NAMES = ("label", "event", "split")  # the thread's, on any or all of its rows
POSTS: dict[str, pa.DataType] = {
    **dict.fromkeys(("thread_id", "post_id", "parent_id", "user_id", "text", "user_description"), TEXT),
    "created_at": NUMBER,
    "post_type": TEXT,  # the name of a PostType, in lower case
    **dict.fromkeys(POST_NUMBERS, NUMBER),
    **{f"user_{name}": NUMBER for name in USER_NUMBERS},
    **dict.fromkeys(THREAD_NAMES, TEXT),
    "url": TEXT,  # the thread takes its source's
    "missing_posts": NUMBER,  # the thread takes the largest
    "is_source": NUMBER,  # 1 where the reader knows which post is the source
}
FOLLOWS: dict[str, pa.DataType] = dict.fromkeys(("follower_id", "followee_id", "thread_id"), TEXT)

# Repairs that tables and platforms both make.
ABSENT_SOURCES = "sources that are absent, kept as empty posts"
ODD_DATES = "dates that cannot be right, left unknown"
ODD_POSTS = "posts that cannot be read, left out"


@dataclass(frozen=True)
class Coded:
    """A column of text, as positions among its values. Code 0 is the empty text."""

    codes: Integers
    values: pa.Array

    @classmethod
    def of(cls, column: Cells) -> Self:
        """Equal texts get one code."""
        encoded = _after_empty_text(column).dictionary_encode(null_encoding="mask")
        codes = pa.chunked_array([chunk.indices for chunk in encoded.chunks]).fill_null(0)
        return cls(codes.to_numpy()[1:], encoded.chunk(0).dictionary)

    @classmethod
    def by_row(cls, column: Cells) -> Self:
        """Each row gets a code of its own, which spares hashing and copying texts that seldom repeat."""
        filled = pc.binary_length(column).fill_null(0).to_numpy() > 0
        codes = np.arange(1, len(column) + 1, dtype=np.int32) * filled
        return cls(codes, pa.concat_arrays(_after_empty_text(column).chunks))

    @classmethod
    def together(cls, columns: Sequence[Cells]) -> list["Coded"]:
        """Columns of one length that share ranked values, so that their codes can be compared."""
        joined = cls.of(pa.chunked_array([chunk for column in columns for chunk in chunks(column)], TEXT)).ranked
        return [Coded(codes, joined.values) for codes in np.split(joined.codes, len(columns))]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Integers | Mask | slice) -> "Coded":
        return Coded(self.codes[rows], self.values)

    @property
    def ranked(self) -> "Coded":
        """The same column with codes that rise with length, then alphabetically, so that 9 comes before 10."""
        order = pc.array_sort_indices(self.values).to_numpy()
        order = order[np.argsort(pc.binary_length(self.values).to_numpy()[order], kind="stable")]
        return Coded(inverse(order).astype(np.int32)[self.codes], self.values.take(order))

    def codes_in(self, other: "Coded") -> Integers:
        """Each row's code in another column: -1 where that column lacks the value."""
        return pc.index_in(self.values, other.values).fill_null(-1).to_numpy()[self.codes]

    def at(self, row: int | np.integer) -> str:
        return self.values[self.codes[row]].as_py()

    def to_arrow(self) -> pa.Array:
        return self.values.take(self.codes)


def chunks(column: Cells) -> list[pa.Array]:
    return column.chunks if isinstance(column, pa.ChunkedArray) else [column]


def _after_empty_text(column: Cells) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array([""], TEXT), *chunks(column.cast(TEXT))])


@dataclass(frozen=True)
class TypedTable:
    """A table's columns as `Coded` texts and as numbers. A column that it lacks is wholly unknown."""

    columns: Mapping[str, Cells | Coded]  # where the id columns are already coded, they are coded together
    rows: int
    source: str

    @classmethod
    def of(cls, table: Table, schema: Mapping[str, pa.DataType], source: str) -> Self:
        if isinstance(table, list):
            columns = columns_of(table, schema)
        elif isinstance(table, pd.DataFrame):
            columns = {name: pa.array(table[name], from_pandas=True) for name in schema if name in table}
        else:
            columns = {name: table[name] for name in schema if name in table.column_names}
        return cls(columns, len(table), source)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def text(self, name: str) -> Coded:
        if name not in self:
            return Coded(np.zeros(self.rows, np.int32), pa.array([""], TEXT))
        column = self.columns[name]
        return self._within_limit(name, column if isinstance(column, Coded) else Coded.of(self._cells(name)))

    def ids(self, *names: str) -> list[Coded]:
        """Columns that name posts, coded together."""
        if isinstance(self.columns.get(names[0]), Coded):
            return [self.text(name) for name in names]
        columns = Coded.together([self._cells(name) for name in names])
        self._within_limit("id", columns[0])
        return columns

    def numbers(self, name: str) -> Numbers:
        if name not in self:
            return np.full(self.rows, np.nan)
        column: Cells = self.columns[name]
        if pa.types.is_timestamp(column.type):
            return (column.to_numpy(zero_copy_only=False) - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        values = column.cast(NUMBER, safe=False).to_numpy(zero_copy_only=False)
        values = np.where(np.isinf(values), np.nan, values)
        if name.endswith("created_at") and len(absurd := values[np.abs(values) >= _NO_TIME]):
            raise PestoError(f"{self.source}: {name} is {absurd[0]:g}, which is not a time in seconds since 1970.")
        return values

    def _cells(self, name: str) -> Cells:
        column: Cells = self.columns[name] if name in self else pa.nulls(self.rows, TEXT)
        if pa.types.is_floating(column.type) and column.null_count < len(column):
            raise PestoError(f"{name} holds floating-point numbers, which round long ids. Read it as text.")
        return column.cast(TEXT)

    def _within_limit(self, name: str, column: Coded) -> Coded:
        too_many_bytes = pc.greater(pc.binary_length(column.values), limits.TEXT_CHARACTERS)
        for text in column.values.filter(too_many_bytes).to_pylist():
            if len(text) > limits.TEXT_CHARACTERS:
                raise PestoError(
                    f"{self.source}: the {name} that starts {text[:40]!r} has {len(text):,} characters, "
                    f"and the limit is {limits.TEXT_CHARACTERS:,}. Shorten it."
                )
        return column


def columns_of(rows: list[Row], schema: Mapping[str, pa.DataType]) -> dict[str, pa.Array]:
    """The schema's columns that any row has."""
    present = set().union(*rows)
    fields = {name: kind for name, kind in schema.items() if name in present}
    return dict(zip(fields, pa.array(rows, pa.struct(fields), from_pandas=True).flatten(), strict=True))


def inverse(permutation: npt.NDArray[np.integer]) -> Integers:
    positions = np.empty(len(permutation), np.int64)
    positions[permutation] = np.arange(len(permutation))
    return positions


def run_starts(keys: Integers) -> Integers:
    """Where each run of equal keys begins."""
    return np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))


def first_with_same(keys: Integers) -> Integers:
    """For each key, where it first occurs."""
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return first[group]


def pair(major: Integers, minor: Integers) -> Integers:
    """One sortable key from two 32-bit codes. A minor code of -1 matches no pair of known codes."""
    return (major.astype(np.int64) << 32) + minor
