"""From a posts table and a follows table to threads. Every reader ends here."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pesto_jax.data import limits, schema
from pesto_jax.data.blocks import Block, compact, threads_of
from pesto_jax.data.follows import follow_edges
from pesto_jax.data.lookup import find
from pesto_jax.data.repair import Claims, Forest, repair
from pesto_jax.data.schema import Coded, Integers, Mask, Table, TypedTable, inverse, pair, run_starts
from pesto_jax.errors import PestoError
from pesto_jax.threads import Numbers, PostType, Threads

type _Columns = dict[str, np.ndarray | pa.Array | Coded]

_POST_TYPES = {kind.name.lower(): kind for kind in PostType} | {"": PostType.UNKNOWN}


def assemble(
    posts: Table | TypedTable,
    follows: Table | None = None,
    *,
    name: str = "threads",
    repairs: Mapping[str, int] | None = None,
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
    posts: Table | TypedTable, follows: Table | None = None, *, name: str, repairs: Mapping[str, int] | None = None
) -> Block:
    """`assemble` for a part of a data set. All the rows of a thread must be in one part."""
    table = posts if isinstance(posts, TypedTable) else TypedTable.of(posts, schema.POSTS, name)
    if not table.rows:
        raise PestoError(f"{name} holds no posts.")
    counts = Counter(repairs)
    merged = _Posts.of(table, counts)
    accounts = merged.text("user_id")
    author = _authors(merged.thread, accounts)
    by_user = _Groups.of(author)
    accounts, user_thread = accounts[by_user.first], merged.thread[by_user.first]
    user_starts = run_starts(user_thread)

    follows_table = TypedTable.of([] if follows is None else follows, schema.FOLLOWS, name)
    edges = follow_edges(follows_table, merged.thread_ids, user_thread, accounts, counts)
    edge_thread = user_thread[edges[:, 0]]
    edges -= user_starts[edge_thread, None]

    sizes = {
        "posts": np.bincount(merged.thread),
        "users": np.bincount(user_thread),
        "follows": np.bincount(edge_thread, minlength=len(user_starts)),
    }
    return Block(
        pa.table(_thread_columns(merged) | sizes),
        compact(_post_columns(merged, author - user_starts[merged.thread])),
        compact(_user_columns(merged, accounts, by_user)),
        compact({"follower": edges[:, 0], "followee": edges[:, 1]}),
        +counts,
    )


@dataclass(frozen=True)
class _Groups:
    """Rows gathered by a key. Groups are in order of their key, and each keeps its rows in order."""

    order: Integers
    starts: Integers

    @classmethod
    def of(cls, keys: Integers) -> Self:
        order = np.argsort(keys, kind="stable")
        return cls(order, run_starts(keys[order]))

    @property
    def first(self) -> Integers:
        return self.order[self.starts]

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        ordered = values[self.order]
        return ordered if len(self.starts) == len(ordered) else operation.reduceat(ordered, self.starts)

    def first_known(self, known: Mask) -> Integers:
        """Each group's first known row, or its first row if it has none."""
        row = self.reduce(np.minimum, np.where(known, np.arange(len(known)), len(known)))
        return np.where(row < len(known), row, self.first)

    def extremes(self, column: Coded) -> tuple[Integers, Integers]:
        """Each group's lowest and highest codes, apart from the empty text. Both are 0 if it has no other."""
        highest = self.reduce(np.maximum, column.codes)
        lowest = self.reduce(np.minimum, np.where(column.codes > 0, column.codes, len(column.values)))
        return np.minimum(lowest, highest), highest

    def longest(self, column: Coded) -> Coded:
        lowest, codes = self.extremes(column)
        disputed = lowest != codes
        if disputed.any():  # only their texts are sorted
            group = np.repeat(np.arange(len(self.starts)), np.diff(self.starts, append=len(self.order)))
            among = disputed[group]
            rivals = column[self.order[among]]
            rank_and_code = pair(Coded.of(rivals.to_arrow()).ranked.codes, rivals.codes)
            codes[disputed] = np.maximum.reduceat(rank_and_code, run_starts(group[among])) & 0xFFFFFFFF
        return Coded(codes, column.values)


@dataclass(frozen=True)
class _Posts:
    """The table's rows merged into posts, thread by thread, in the order in which a Thread holds them.

    Where the rows for one post disagree, the later snapshot is the one with larger counts and fuller text.
    """

    table: TypedTable
    by_post: _Groups
    forest: Forest
    ids: Coded
    thread: Integers  # for each post
    starts: Integers  # each thread's first post
    thread_ids: Coded

    @classmethod
    def of(cls, table: TypedTable, repairs: Counter[str]) -> Self:
        thread_ids, post_ids, parent_ids = table.ids("thread_id", "post_id", "parent_id")
        for name, ids in (("thread_id", thread_ids), ("post_id", post_ids)):
            if not ids.codes.all():
                raise PestoError(f"{table.source}: row {ids.codes.argmin() + 1} has no {name}. Every post needs one.")
        row_keys = pair(thread_ids.codes, post_ids.codes)
        by_post = _Groups.of(row_keys)
        keys = row_keys[by_post.first]
        starts = run_starts(keys >> 32)
        threads, sizes = thread_ids[by_post.first[starts]], np.diff(starts, append=len(keys))
        if sizes.max() > limits.THREAD_POSTS:
            raise PestoError(
                f"{table.source}: thread {threads.at(sizes.argmax())!r} has {sizes.max():,} posts, "
                f"and the limit is {limits.THREAD_POSTS:,}. Check its id, or keep its earliest posts."
            )
        thread = np.repeat(np.arange(len(starts), dtype=np.int32), sizes)

        post_of_row = np.empty(table.rows, np.int32)
        post_of_row[by_post.order] = np.searchsorted(keys, row_keys[by_post.order])
        _, distinct = np.unique(pair(post_of_row, parent_ids.codes), return_index=True)
        repairs["repeated posts, merged"] += table.rows - len(distinct)
        child, named = post_of_row[distinct], parent_ids.codes[distinct]
        parent = find(keys, pair(thread_ids.codes[distinct], named)).position_or(-1)
        claims = Claims(
            thread=thread,
            time=by_post.reduce(np.fmin, table.numbers("created_at")),
            marked_source=by_post.reduce(np.fmax, table.numbers("is_source")) == 1,
            shares_thread_id=(thread_ids.codes == post_ids.codes)[by_post.first],
            names_absent_parent=np.bincount(child[(parent < 0) & (named > 0)], minlength=len(keys)) > 0,
            child=child[parent >= 0],
            parent=parent[parent >= 0],
        )
        del row_keys, keys, post_of_row, distinct, child, named, parent  # the repair needs the room
        forest = repair(claims, repairs)
        return cls(table, by_post, forest, post_ids[by_post.first[forest.order]], thread, starts, threads)

    @property
    def by_thread(self) -> _Groups:
        """The table's rows."""
        return _Groups(self.by_post.order, self.by_post.starts[self.starts])

    def text(self, name: str) -> Coded:
        column = self.table.text(name)
        return self.by_post.longest(column)[self.forest.order] if name in self.table else column[: len(self.thread)]

    def numbers(self, name: str) -> Numbers:
        return self.by_post.reduce(np.fmax, self.table.numbers(name))[self.forest.order]


def _authors(thread: Integers, accounts: Coded) -> Integers:
    """Each post's row among the users, who are in order of their first post. Each unknown author is another user."""
    key = np.where(accounts.codes > 0, pair(thread, accounts.codes), -1 - np.arange(len(thread)))
    _, first_post, user = np.unique(key, return_index=True, return_inverse=True)
    return inverse(np.argsort(first_post))[user]


def _post_columns(posts: _Posts, author: Integers) -> _Columns:
    parent = posts.forest.parent - posts.starts[posts.thread]
    parent[posts.starts] = -1
    columns: _Columns = {
        "id": posts.ids.to_arrow(),
        "parent": parent,
        "author": author,
        "created_at": posts.forest.time,
        "text": posts.text("text"),
        "type": _post_types(posts.text("post_type"), posts.table.source),
    }
    return columns | {name: posts.numbers(name) for name in schema.POST_NUMBERS if name in posts.table}


def _user_columns(posts: _Posts, accounts: Coded, by_user: _Groups) -> _Columns:
    """A profile is the earliest seen, but a request for privacy counts whenever it was made."""
    descriptions = posts.text("user_description")
    columns: _Columns = {
        "id": accounts.to_arrow(),
        "description": descriptions[by_user.first_known(descriptions.codes > 0)],
    }
    for name in schema.USER_NUMBERS:
        if f"user_{name}" in posts.table:
            values = posts.numbers(f"user_{name}")
            earliest = values[by_user.first_known(~np.isnan(values))]
            columns[name] = by_user.reduce(np.fmax, values) if name == "private" else earliest
    return columns


def _thread_columns(posts: _Posts) -> _Columns:
    missing = posts.by_thread.reduce(np.fmax, posts.table.numbers("missing_posts"))
    return {
        "id": posts.thread_ids.to_arrow(),
        **{name: _agreed(posts, name) for name in schema.THREAD_NAMES},
        "url": posts.text("url")[posts.starts].to_arrow(),
        "missing_posts": np.nan_to_num(missing).clip(0, 2**53).astype(np.int64),
    }


def _agreed(posts: _Posts, name: str) -> pa.Array:
    column = posts.table.text(name)
    lowest, highest = posts.by_thread.extremes(column)
    for thread in np.flatnonzero(lowest != highest)[:1]:
        one, other = sorted(column.values.take([lowest[thread], highest[thread]]).to_pylist())
        raise PestoError(
            f"{posts.table.source}: thread {posts.thread_ids.at(thread)} has both {one!r} and {other!r} "
            f"as its {name}. Give it one."
        )
    return column.values.take(highest)


def _post_types(column: Coded, source: str) -> Integers:
    known = pc.index_in(column.values, pa.array(_POST_TYPES.keys(), schema.TEXT))
    if known.null_count:
        raise PestoError(
            f"{source}: {column.values.filter(known.is_null())[0].as_py()!r} is not a post_type. "
            "Use post, repost, reply, quote or news, or leave it empty."
        )
    return np.array(list(_POST_TYPES.values()), np.int8)[known.to_numpy()][column.codes]
