"""From a posts table to threads."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pesto_jax.data.assembly import assemble
from pesto_jax.data.schema import POSTS, TEXT, Coded, pair, run_starts
from pesto_jax.data.tables import cells
from pesto_jax.data.tables.follows import follows_beside, read_follows
from pesto_jax.data.tables.formats import TableSource, read_sheet
from pesto_jax.data.tables.sheet import POSTS_TABLE, Hints, Sheet, as_text, matches
from pesto_jax.data.tables.times import times
from pesto_jax.errors import PestoError
from pesto_jax.threads import Threads

FLAGS = ("has_images", "user_verified", "user_private", "is_source", "synthetic")
TIMES = ("created_at", "user_created_at")
THREAD_COLUMNS = ("label", "event", "split")


def read_posts(source: Path | pd.DataFrame, follows: Sequence[TableSource], hints: Hints) -> Threads:
    sheet = read_sheet(source, POSTS_TABLE, hints)
    with ThreadPoolExecutor(pa.cpu_count()) as cores:
        columns = dict(zip(sheet.columns, cores.map(partial(_column, sheet, hints), sheet.columns), strict=True))
    repairs: Counter[str] = Counter()
    _complete_ids(sheet, columns, repairs)
    _check_distinct(sheet, columns)
    for name in THREAD_COLUMNS:
        if name in sheet:
            cells.check_agreed(sheet, name, columns[name], columns["thread_id"].codes)
    synthetic = bool(np.any(columns.pop("synthetic", 0) == 1))
    table = pa.table({name: cell.to_arrow() if isinstance(cell, Coded) else cell for name, cell in columns.items()})
    del sheet, columns  # assembly needs the room
    if isinstance(source, Path) and follows_beside(source).is_file():
        follows = [follows_beside(source), *follows]
    name = source.name if isinstance(source, Path) else "table"
    threads = assemble(table, read_follows(follows, hints) if follows else None, name=name, repairs=repairs)
    return dataclasses.replace(threads, synthetic=synthetic)


def _column(sheet: Sheet, hints: Hints, name: str) -> Any:
    if name.endswith("_id"):
        return cells.ids(sheet, name)
    if name in THREAD_COLUMNS:
        return cells.names(sheet, name)
    if name == "post_type":
        return cells.post_types(sheet)
    if name in FLAGS:
        return cells.flags(sheet, name)
    if name in TIMES:
        return times(sheet, name, hints)
    return as_text(sheet.columns[name]) if POSTS[name] == TEXT else cells.numbers(sheet, name, hints)


def _complete_ids(sheet: Sheet, columns: dict[str, Any], repairs: Counter[str]) -> None:
    """Gives every row a post and a thread. An id column with nothing in it counts as absent."""
    for name in ("thread_id", "post_id", "parent_id"):
        if name in columns and not columns[name].codes.any():
            del columns[name]
        elif name in columns and name != "parent_id":
            sheet.check(name, columns[name].codes == 0, "though other rows have one. Fill it in, or delete the row.")
    if "parent_id" in columns:
        if "post_id" not in columns:
            raise PestoError(
                f"{sheet.file} has parent_id but no post_id for it to name. Add one, or give --columns=post_id=HEADING."
            )
        columns["parent_id"] = _without_placeholders(columns["parent_id"], columns["post_id"])
    numbered_here = "post_id" not in columns
    if numbered_here:
        columns["post_id"] = Coded.of(pa.array(np.arange(len(sheet)) + 1).cast(TEXT))
    posts = columns["post_id"]
    if "thread_id" not in columns:
        columns["thread_id"] = _roots(posts, columns["parent_id"], repairs) if "parent_id" in columns else posts
    elif columns.keys().isdisjoint(("parent_id", "is_source")):
        threads = columns["thread_id"].codes
        # Where posts are merely counted, in the table or in each thread, post 3 is not the source of thread 3.
        if numbered_here or len(np.unique(pair(threads, posts.codes))) > len(np.unique(posts.codes)):
            order = np.lexsort((posts.ranked.codes, columns.get("created_at", threads), threads))
            columns["is_source"] = np.bincount(order[run_starts(threads[order])], minlength=len(sheet))


def _without_placeholders(parents: Coded, posts: Coded) -> Coded:
    """A source's parent is often written as NA, None or 0. That means no parent, unless a post has such an id."""
    placeholder = matches(parents.values, rf"{cells.UNKNOWN}|^(0|-1)$")[parents.codes] & (parents.codes > 0)
    if not placeholder.any():
        return parents
    return Coded(np.where(placeholder & (parents.codes_in(posts) < 0), 0, parents.codes), parents.values)


def _roots(posts: Coded, parents: Coded, repairs: Counter[str]) -> Coded:
    """Each row's tree, named after its top post. A cycle has none, and is named after its lowest id."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    posts = posts.ranked
    parent, size = parents.codes_in(posts), len(posts.values)
    linked = (parent > 0) & (parent != posts.codes)
    links = coo_array((np.ones(linked.sum(), bool), (posts.codes[linked], parent[linked])), shape=(size, size))
    tree = connected_components(links, directed=False)[1]
    by_standing = np.argsort(np.bincount(posts.codes[linked], minlength=size) > 0, kind="stable")
    root = by_standing[np.unique(tree[by_standing], return_index=True)[1]][tree[posts.codes]]
    orphans = np.unique(posts.codes[(parent < 0) & (root == posts.codes)])
    repairs["posts whose parent is absent, made the source of a thread"] += len(orphans)
    return Coded(root, posts.values)


def _check_distinct(sheet: Sheet, columns: dict[str, Any]) -> None:
    """Rows that repeat a post merge. With another text, and not by the same known author, merging would lose a post."""
    rows = np.flatnonzero(matches(columns["text"], "(?s)."))
    key = pair(columns["thread_id"].codes, columns["post_id"].codes)[rows]
    _, first, post = np.unique(key, return_index=True, return_inverse=True)
    earlier = rows[first][post]
    rows, earlier = rows[rows != earlier], earlier[rows != earlier]
    clash = np.not_equal(*(columns["text"].take(at).to_numpy(zero_copy_only=False) for at in (rows, earlier)))
    if "user_id" in columns:
        author = columns["user_id"].codes
        clash &= (author[rows] != author[earlier]) | (author[rows] == 0)
    for at in np.flatnonzero(clash)[:1]:
        cause = f"as in {sheet.row(earlier[at])}, which has another text. Give each post an id of its own."
        sheet.refuse("post_id", rows[at], cause)
