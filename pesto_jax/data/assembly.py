"""From a posts table to threads. Every reader ends here."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from pesto_jax.data import limits, schema
from pesto_jax.data.blocks import Block, compact, threads_of
from pesto_jax.data.follows import follow_edges
from pesto_jax.data.repair import Claims, repair
from pesto_jax.data.schema import Coded, Integers, Table, TypedTable, inverse, locate, pair, run_starts
from pesto_jax.errors import PestoError
from pesto_jax.threads import Numbers, PostType, Threads

_POST_TYPES = {kind.name.lower(): kind for kind in PostType} | {"": PostType.UNKNOWN}


def assemble(
    posts: Table, follows: Table | None = None, *, name: str = "threads", repairs: Mapping[str, int] | None = None
) -> Threads:
    """Repairs the trees in a posts table and gives its threads, sorted by id. The order of the rows does not matter.

    Args:
        posts: an Arrow table, a DataFrame or a list of dicts, with any of `schema.POSTS` in the types given there.
            Every row needs `thread_id` and `post_id`. Null, NaN and "" are unknown. Rows that repeat a post merge.
        follows: the same, with `schema.FOLLOWS`. A row with no `thread_id` holds in every thread.
        name: what messages call these threads.
        repairs: faults that the reader has already met, to be reported with those found here.
    """
    return threads_of([assemble_block(posts, follows, name=name, repairs=repairs)], name=name)


def assemble_block(
    posts: Table, follows: Table | None = None, *, name: str, repairs: Mapping[str, int] | None = None
) -> Block:
    """`assemble` for a part of a data set. All the rows of a thread must be in one part."""
    if not len(posts):
        raise PestoError(f"{name} holds no posts.")
    counts = Counter(repairs)
    table = TypedTable(posts, schema.POSTS, name)
    thread_ids, post_ids = (_required(table, column, name) for column in ("thread_id", "post_id"))
    row_key = pair(thread_ids.codes, post_ids.codes)
    by_post = _Groups.of(row_key)
    keys = row_key[by_post.first]
    thread = thread_ids.codes[by_post.first] - 1
    starts = run_starts(thread)
    by_thread = _Groups(by_post.order, by_post.starts[starts])
    threads, sizes = thread_ids[by_thread.first], np.bincount(thread)
    if sizes.max() > limits.THREAD_POSTS:
        raise PestoError(
            f"{name}: thread {threads.to_arrow()[sizes.argmax()].as_py()!r} has {sizes.max():,} posts, "
            f"and the limit is {limits.THREAD_POSTS:,}. Check its id, or keep its earliest posts."
        )

    parent_ids = table.text("parent_id")
    post_of_row = locate(keys, row_key)
    _, distinct = np.unique(pair(post_of_row, parent_ids.codes), return_index=True)
    counts["repeated posts, merged"] += table.rows - len(distinct)
    child, parent_ids = post_of_row[distinct], parent_ids[distinct]
    parent = locate(keys, pair(thread_ids.codes[distinct], parent_ids.codes_in(post_ids)))
    claims = Claims(
        thread=thread,
        time=by_post.reduce(np.fmin, table.numbers("created_at")),
        marked_source=by_post.reduce(np.fmax, table.numbers("is_source")) == 1,
        shares_thread_id=threads.codes_in(post_ids)[thread] == post_ids.codes[by_post.first],
        names_absent_parent=np.bincount(child[(parent < 0) & (parent_ids.codes > 0)], minlength=len(keys)) > 0,
        child=child[parent >= 0],
        parent=parent[parent >= 0],
    )
    forest = repair(claims, counts)

    # Where rows for one post disagree, the later snapshot is the one with larger counts and fuller text.
    def text(column: str) -> Coded:
        return by_post.longest(table.text(column))[forest.order]

    def numbers(column: str) -> Numbers:
        return by_post.reduce(np.fmax, table.numbers(column))[forest.order]

    accounts, texts, descriptions = text("user_id"), text("text"), text("user_description")
    author, by_user = _authors(thread, accounts)
    accounts, user_thread = accounts[by_user.first], thread[by_user.first]
    user_starts = run_starts(user_thread)
    edges = follow_edges(
        TypedTable([] if follows is None else follows, schema.FOLLOWS, name), threads, user_thread, accounts, counts
    )
    edge_thread = user_thread[edges[:, 0]]
    edges -= user_starts[edge_thread, None]

    post_columns = {
        "id": post_ids[by_post.first[forest.order]].to_arrow(),
        "parent": np.where(forest.parent == np.arange(len(keys)), -1, forest.parent - starts[thread]),
        "author": author - user_starts[thread],
        "created_at": forest.time,
        "text": texts,
        "type": _post_types(text("post_type"), name),
    } | {column: numbers(column) for column in schema.POST_NUMBERS if column in table}
    user_columns = {
        "id": accounts.to_arrow(),
        "description": descriptions[by_user.first_known(descriptions.codes > 0)],
    }
    for column in schema.USER_NUMBERS:
        if f"user_{column}" in table:
            values = numbers(f"user_{column}")
            # A profile is the earliest seen, but a request for privacy counts whenever it was made.
            earliest = values[by_user.first_known(~np.isnan(values))]
            user_columns[column] = by_user.reduce(np.fmax, values) if column == "private" else earliest
    missing = by_thread.reduce(np.fmax, table.numbers("missing_posts"))
    thread_columns = {
        "id": threads.to_arrow(),
        **{key: _agreed(table.text(key), by_thread, threads, key, name) for key in ("label", "event", "split")},
        "url": text("url")[starts].to_arrow(),
        "missing_posts": np.nan_to_num(missing).clip(0, 2**53).astype(np.int64),
        "posts": sizes,
        "users": np.bincount(user_thread),
        "follows": np.bincount(edge_thread, minlength=len(starts)),
    }
    follow_columns = {"follower": edges[:, 0], "followee": edges[:, 1]}
    return Block(
        pa.table(thread_columns), compact(post_columns), compact(user_columns), compact(follow_columns), +counts
    )


@dataclass(frozen=True)
class _Groups:
    """Rows gathered by a key. Groups are in order of their key, and each keeps its rows in order."""

    order: Integers
    starts: Integers

    @classmethod
    def of(cls, keys: Integers) -> "_Groups":
        order = np.argsort(keys, kind="stable")
        return cls(order, run_starts(keys[order]))

    @property
    def first(self) -> Integers:
        return self.order[self.starts]

    def reduce(self, operation: np.ufunc, values: npt.NDArray[Any]) -> npt.NDArray[Any]:
        ordered = values[self.order]
        return ordered if len(self.starts) == len(ordered) else operation.reduceat(ordered, self.starts)

    def first_known(self, known: schema.Mask) -> Integers:
        """Each group's first known row, or its first row if it has none."""
        row = self.reduce(np.minimum, np.where(known, np.arange(len(known)), len(known)))
        return np.where(row < len(known), row, self.first)

    def extremes(self, column: Coded) -> tuple[Integers, Integers]:
        """Each group's lowest and highest codes, apart from the empty text. Both are 0 if it has no other."""
        highest = self.reduce(np.maximum, column.codes)
        lowest = self.reduce(np.minimum, np.where(column.codes > 0, column.codes, len(column.values)))
        return np.minimum(lowest, highest), highest

    def longest(self, column: Coded) -> Coded:
        lowest, highest = self.extremes(column)
        if (lowest == highest).all():  # which spares sorting every text
            return Coded(highest, column.values)
        return Coded(self.reduce(np.maximum, column.ranked.codes), column.ranked.values)


def _required(table: TypedTable, column: str, name: str) -> Coded:
    ids = table.text(column).ranked
    if not ids.codes.all():
        raise PestoError(f"{name}: row {ids.codes.argmin() + 1} has no {column}. Every post needs one.")
    return ids


def _authors(thread: Integers, accounts: Coded) -> tuple[Integers, _Groups]:
    """Each post's row among the users, who are in order of their first post, and each user's posts."""
    posts = np.arange(len(thread))
    key = np.where(accounts.codes > 0, pair(thread, accounts.codes), -1 - posts)
    _, first_post, user = np.unique(key, return_index=True, return_inverse=True)
    author = inverse(np.argsort(first_post))[user]
    return author, _Groups.of(author)


def _agreed(column: Coded, by_thread: _Groups, threads: Coded, key: str, name: str) -> pa.Array:
    lowest, highest = by_thread.extremes(column)
    if len(torn := np.flatnonzero(lowest != highest)[:1]):
        one, other = sorted(column.values.take([lowest[torn[0]], highest[torn[0]]]).to_pylist())
        raise PestoError(
            f"{name}: thread {threads[torn].to_arrow()[0]} has both {one!r} and {other!r} as its {key}. Give it one."
        )
    return column.values.take(highest)


def _post_types(column: Coded, name: str) -> Integers:
    known = pc.index_in(column.values, pa.array(_POST_TYPES.keys(), schema.TEXT))
    if known.null_count:
        raise PestoError(
            f"{name}: {column.values.filter(known.is_null())[0].as_py()!r} is not a post_type. "
            "Use post, repost, reply, quote or news, or leave it empty."
        )
    return np.array(list(_POST_TYPES.values()), np.int8)[known.to_numpy()][column.codes]
