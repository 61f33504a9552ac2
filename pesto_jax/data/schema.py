"""The posts table and the follows table, which every reader makes, and their columns as arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pesto_jax.data import limits
from pesto_jax.errors import PestoError

Row = dict[str, Any]
Table: TypeAlias = pa.Table | pd.DataFrame | list[Row]
Integers = npt.NDArray[np.signedinteger[Any]]
Mask = npt.NDArray[np.bool_]

TEXT = pa.large_string()
NUMBER = pa.float64()  # flags are 0 or 1; times are seconds since 1970, UTC, or a column of timestamps
_NO_TIME = 1e12  # thirty thousand years, or a time in milliseconds

POST_NUMBERS = ("repost_count", "reply_count", "like_count", "quote_count", "sentiment", "has_images")
USER_NUMBERS = ("verified", "followers", "following", "posts", "lists", "created_at", "private")
POSTS: dict[str, pa.DataType] = {
    **dict.fromkeys(("thread_id", "post_id", "parent_id", "user_id", "text", "user_description"), TEXT),
    "created_at": NUMBER,
    "post_type": TEXT,  # the name of a PostType, in lower case
    **dict.fromkeys(POST_NUMBERS, NUMBER),
    **{f"user_{name}": NUMBER for name in USER_NUMBERS},
    **dict.fromkeys(("label", "event", "split"), TEXT),  # the thread's, on any or all of its rows
    "url": TEXT,  # the thread takes its source's
    "missing_posts": NUMBER,  # the thread takes the largest
    "is_source": NUMBER,  # 1 where the reader knows which post is the source
}
FOLLOWS: dict[str, pa.DataType] = dict.fromkeys(("follower_id", "followee_id", "thread_id"), TEXT)


@dataclass(frozen=True)
class Coded:
    """A column of text, as positions among its distinct values. Code 0 is the empty text."""

    codes: Integers
    values: pa.Array

    @classmethod
    def of(cls, column: pa.Array) -> Self:
        encoded = pa.concat_arrays([pa.array([""], TEXT), column.fill_null("")]).dictionary_encode()
        return cls(encoded.indices.to_numpy()[1:], encoded.dictionary)

    def __getitem__(self, rows: Integers | Mask) -> "Coded":
        return Coded(self.codes[rows], self.values)

    @cached_property
    def ranked(self) -> "Coded":
        """The same column with codes that rise with length, then alphabetically, so that 9 comes before 10."""
        keys = pa.table({"length": pc.binary_length(self.values), "value": self.values})
        order = pc.sort_indices(keys, [("length", "ascending"), ("value", "ascending")]).to_numpy()
        return Coded(inverse(order)[self.codes], self.values.take(order))

    def codes_in(self, other: "Coded") -> Integers:
        """Each row's code in another column: -1 where that column lacks the value."""
        return pc.index_in(self.values, other.values).fill_null(-1).to_numpy()[self.codes]

    def to_arrow(self) -> pa.Array:
        return self.values.take(self.codes)


class TypedTable:
    """A table in any accepted form, read column by column. A column that it lacks is wholly unknown."""

    def __init__(self, table: Table, schema: dict[str, pa.DataType], source: str) -> None:
        if isinstance(table, list):
            present = set().union(*table)
            fields = {name: kind for name, kind in schema.items() if name in present}
            self.columns = dict(
                zip(fields, pa.array(table, pa.struct(fields), from_pandas=True).flatten(), strict=True)
            )
        elif isinstance(table, pd.DataFrame):
            self.columns = {name: pa.array(table[name], from_pandas=True) for name in schema if name in table}
        else:
            self.columns = {name: table[name] for name in schema if name in table.column_names}
        self.rows, self.source = len(table), source

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def text(self, name: str) -> Coded:
        if name not in self:
            return Coded(np.zeros(self.rows, np.int32), pa.array([""], TEXT))
        column = self.columns[name]
        if pa.types.is_floating(column.type) and column.null_count < len(column):
            raise PestoError(f"{name} holds floating-point numbers, which round long ids. Read it as text.")
        column = column.cast(TEXT)
        coded = Coded.of(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)
        lengths = pc.utf8_length(coded.values).to_numpy()
        if lengths.max() > limits.TEXT_CHARACTERS:
            start = pc.utf8_slice_codeunits(coded.values[lengths.argmax()], 0, 40).as_py()
            raise PestoError(
                f"{self.source}: the {name} that starts {start!r} has {lengths.max():,} characters, "
                f"and the limit is {limits.TEXT_CHARACTERS:,}. Shorten it."
            )
        return coded

    def numbers(self, name: str) -> npt.NDArray[np.float64]:
        if name not in self:
            return np.full(self.rows, np.nan)
        column = self.columns[name]
        if pa.types.is_timestamp(column.type):
            return (column.to_numpy(zero_copy_only=False) - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        values = column.cast(NUMBER, safe=False).to_numpy(zero_copy_only=False)
        values = np.where(np.isinf(values), np.nan, values)
        if name.endswith("created_at") and len(absurd := values[np.abs(values) >= _NO_TIME]):
            raise PestoError(f"{self.source}: {name} is {absurd[0]:g}, which is not a time in seconds since 1970.")
        return values


def inverse(permutation: npt.NDArray[Any]) -> Integers:
    positions = np.empty(len(permutation), np.int64)
    positions[permutation] = np.arange(len(permutation))
    return positions


def run_starts(keys: Integers) -> Integers:
    """Where each run of equal keys begins."""
    return np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))


def pair(major: Integers, minor: Integers) -> Integers:
    """One sortable key from two 32-bit codes. A minor code of -1 matches no pair of known codes."""
    return (major.astype(np.int64) << 32) + minor


def locate(keys: Integers, wanted: Integers) -> Integers:
    """The position of each wanted key among sorted keys, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[found] == wanted, found, -1)
