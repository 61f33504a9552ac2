"""A table's cells before they have a meaning, with what it takes to point at one of them."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pesto_jax.config import check_name
from pesto_jax.data import limits
from pesto_jax.data.schema import POSTS, TEXT, Integers, Mask
from pesto_jax.errors import PestoError

log = logging.getLogger("pesto_jax")


@dataclass(frozen=True)
class Kind:
    """One of the three tables."""

    name: str
    columns: Sequence[str]
    required: Sequence[Sequence[str]]  # it needs one of each group
    aliases: Mapping[str, str]  # other headings, for a column that is otherwise absent


POSTS_TABLE = Kind("posts", (*POSTS, "synthetic"), [["text"]], {"id": "post_id"})
FOLLOWS_TABLE = Kind(
    "follows",
    ("follower_id", "followee_id", "thread_id"),
    [["follower_id"], ["followee_id"]],
    {"follower": "follower_id", "followee": "followee_id"},
)
LABELS_TABLE = Kind(
    "labels",
    ("thread_id", "url", "label", "event", "split"),
    [["label"], ["thread_id", "url"]],
    {"id": "thread_id", "post_id": "thread_id", "thread": "thread_id", "link": "url", "post_url": "url"},
)


@dataclass
class Hints:
    """What the user says about the tables, where they cannot say it themselves."""

    columns: Mapping[str, str] = field(default_factory=dict)  # our name to theirs, or to "" for one not to be read
    dates: Literal["day_first", "month_first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    headings_seen: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        known = dict.fromkeys([*POSTS_TABLE.columns, *FOLLOWS_TABLE.columns])
        for ours, theirs in self.columns.items():
            if ours not in known and theirs in known:
                raise PestoError(f"In --columns, the standard name comes first: write {theirs}={ours}.")
            check_name("standard column", ours, known)
        if self.dates is not None:
            check_name("order of dates", self.dates, ("day_first", "month_first"))
        if self.decimal is not None:
            check_name("decimal mark", self.decimal, ("point", "comma"))

    def match(self, headings: Sequence[str], kind: Kind) -> dict[str, list[int]]:
        """For each of the kind's columns that is there, the headings that name it."""
        places: dict[str, list[int]] = {}
        for place, heading in enumerate(headings):
            places.setdefault(plain(heading), []).append(place)
        places.pop("", None)
        named = {ours: plain(theirs) for ours, theirs in self.columns.items() if ours in kind.columns}
        found = {ours: places[theirs] for ours, theirs in named.items() if theirs in places}
        for heading, ours in (*zip(kind.columns, kind.columns, strict=True), *kind.aliases.items()):
            if plain(heading) in places and plain(heading) not in named.values() and named.get(ours) != "":
                found.setdefault(ours, places[plain(heading)])
        return found

    def choose(self, headings: Sequence[str], kind: Kind, file: str) -> dict[str, int]:
        """Where each of the kind's columns is."""
        found = self.match(headings, kind)
        self.headings_seen.update(headings)
        for group in kind.required:
            if not found.keys() & group:
                wanted = " or ".join(self.columns.get(name) or name for name in group)
                raise PestoError(
                    f"{file} has no column {wanted}, which a {kind.name} table needs. Its columns are "
                    f"{_listed(headings)}. Name the right one with --columns={group[0]}=HEADING."
                )
        for name, places in found.items():
            if len(places) > 1:
                both = _listed(headings[place] for place in places)
                raise PestoError(f"{file} has more than one column for {name}: {both}. Rename or delete all but one.")
        chosen = {name: places[0] for name, places in found.items()}
        unread = [name for place, name in enumerate(headings) if plain(name) and place not in chosen.values()]
        if unread and kind is POSTS_TABLE:
            log.warning("%s: these columns are not read, unless --columns names them: %s.", file, _listed(unread))
        return chosen

    def check_all_used(self) -> None:
        seen = {"", *map(plain, self.headings_seen)}
        for ours, theirs in self.columns.items():
            if plain(theirs) not in seen:
                there = f"The columns are {_listed(sorted(self.headings_seen))}." if len(seen) > 1 else "None was read."
                raise PestoError(f"--columns has {ours}={theirs}, but no table has a column {theirs!r}. {there}")


def parse_columns(columns: str | Mapping[str, str] | None) -> dict[str, str]:
    """Takes a mapping, or the command line's `text=body,label=verdict`."""
    if not isinstance(columns, str):
        return {ours: "" if theirs is None else str(theirs) for ours, theirs in (columns or {}).items()}
    pairs = [pair.partition("=") for pair in re.split(r",(?=[^,]*=)", columns) if pair.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise PestoError(f"--columns is {columns!r}. Write pairs, as in --columns=text=body,label=verdict.")
    return {ours.strip(): theirs.strip() for ours, _, theirs in pairs}


def plain(heading: str) -> str:
    """Makes Thread ID, threadId and thread_id the same."""
    return re.sub(r"[\W_]", "", heading).casefold()


def _listed(headings: Iterable[str]) -> str:
    shown = [repr(heading[:40]) for heading in headings if heading.strip()]
    return ", ".join(shown[:30]) + ", ..." * (len(shown) > 30) or "none"


@dataclass(frozen=True)
class Sheet:
    file: str
    columns: Mapping[str, pa.Array]  # by our names; text, or whatever type the file gave
    rows: Integers  # as the user would count them
    row_format: str = "row {}"

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def row(self, at: int | np.integer[Any]) -> str:
        return self.row_format.format(self.rows[at])

    def refuse(self, name: str, at: int | np.integer[Any], cause: str) -> NoReturn:
        value = as_text(self.columns[name].slice(int(at), 1))[0].as_py()
        shown = repr(value[:80] + "..." * (len(value) > 80)) if value.strip() else "empty"
        raise PestoError(f"{self.file}, {self.row(at)}: {name} is {shown}, {cause}")

    def check(self, name: str, bad: Mask, cause: str) -> None:
        if bad.any():
            self.refuse(name, bad.argmax(), cause)

    def without_empty_rows(self) -> "Sheet":
        empty = np.arange(len(self))
        for column in self.columns.values():
            cells = column if len(empty) == len(self) else column.take(empty)
            empty = empty[matches(as_text(cells), r"^[\s\pZ]*$")]
        return self.without(empty)

    def without(self, unwanted: Integers) -> "Sheet":
        if not len(unwanted):
            return self
        kept = np.delete(np.arange(len(self)), unwanted)
        columns = {name: column.take(kept) for name, column in self.columns.items()}
        return Sheet(self.file, columns, self.rows[kept], self.row_format)


def check_size(path: Path, size: int) -> None:
    if size > limits.TABLE_BYTES:
        raise PestoError(
            f"{path} holds {size:,} bytes, and the limit for a table is {limits.TABLE_BYTES:,}. "
            "Divide its threads among several files."
        )


def matches(cells: pa.Array, pattern: str) -> Mask:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def as_one_cell(data: pa.Buffer) -> pa.Array:
    """A whole file, uncopied, for Arrow to check."""
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, pa.py_buffer(np.array([0, data.size], np.int64)), data])


def as_text(column: pa.Array) -> pa.Array:
    """A whole float is spelled as an integer, unless it is so large that it may have been rounded: 5.5e+17."""
    if not pa.types.is_floating(column.type):
        return column.cast(TEXT).fill_null("")
    values = column.to_numpy(zero_copy_only=False)
    exact = np.abs(values) < 2.0 ** (np.finfo(values.dtype).nmant + 1)
    whole = exact & (values == np.floor(values))
    spelled = pa.array(np.where(whole, values, 0).astype(np.int64), mask=~whole).cast(TEXT).fill_null("")
    other = ~whole & ~np.isnan(values)
    rest = [np.format_float_scientific(value) if abs(value) >= 2**24 else str(value) for value in values[other]]
    return pc.replace_with_mask(spelled, other, pa.array(rest, TEXT))
