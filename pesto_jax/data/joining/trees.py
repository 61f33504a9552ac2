"""Finds the thread of every row that was read, and the threads whose source was not."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pesto_jax.data.joining.stack import Stack
from pesto_jax.data.lookup import find
from pesto_jax.data.schema import NUMBER, Integers, Mask, pair
from pesto_jax.data.tables import cells
from pesto_jax.data.tables.sheet import matches
from pesto_jax.threads import Numbers

_NO_PARENT = rf"{cells.UNKNOWN}|^(0|-1|root|false)$"
_LONG_NUMBER = r"^[1-9]\d{15,19}$"  # too long for a float, as X's and Mastodon's ids are


def link(stack: Stack, repairs: Counter[str]) -> Mask:
    """Mends the rows' links and fills in their threads. Gives, for each row, whether its parent is absent."""
    links = stack.links
    _follow_edits(stack)
    is_post = stack.among(links["post_id"])
    for name in ("parent_id", "root_id", "quoted_id"):
        if name in links:
            _drop_placeholders(stack, name, is_post)
            _restore_rounded(stack, name, is_post, repairs)
    links["parent_id"][links["parent_id"] == links["post_id"]] = 0  # some tools make a source its own parent
    if "root_id" in links:
        links["parent_id"] = np.where(links["parent_id"] > 0, links["parent_id"], _other_root(stack))
    if "quoted_id" in links:
        _attach_quotes(stack, is_post, repairs)
    _hang_flat_replies(stack, is_post)
    names_its_thread = links["parent_id"] == links["thread_id"]
    _find_threads(stack, is_post)
    posts = np.sort(pair(links["thread_id"], links["post_id"]))
    in_thread = find(posts, pair(links["thread_id"], links["parent_id"])).is_known
    is_orphan = (links["parent_id"] > 0) & ~in_thread
    _check_most_find_their_parent(stack, is_orphan & ~names_its_thread, is_post)
    return is_orphan


def absent_sources(stack: Stack, is_orphan: Mask) -> Integers:
    """A row of each thread in which every post answers another. One of those would otherwise be judged as the claim."""
    thread, post, parent = (stack.links[name] for name in ("thread_id", "post_id", "parent_id"))
    may_lead = (parent == 0) | (post == thread) | (stack.numbers("is_source") == 1)
    rows = np.flatnonzero(is_orphan & ~stack.among(thread[may_lead])[thread])
    return rows[np.unique(thread[rows], return_index=True)[1]]


def _follow_edits(stack: Stack) -> None:
    if (shown := stack.links.pop("shown_id", None)) is not None:
        first_version = np.arange(len(stack.names), dtype=np.int32)
        first_version[shown[shown > 0]] = stack.links["post_id"][shown > 0]
        stack.links.update({name: first_version[codes] for name, codes in stack.links.items()})


def _absent(stack: Stack, name: str, is_post: Mask) -> Integers:
    """The distinct codes in a column of links that name no post."""
    return np.flatnonzero(stack.among(stack.links[name]) & ~is_post)


def _drop_placeholders(stack: Stack, name: str, is_post: Mask) -> None:
    """A source's parent is often written as NA, None or 0. That means no parent, unless a post has such an id."""
    absent = _absent(stack, name, is_post)
    placeholders = absent[matches(stack.names.take(absent), _NO_PARENT)]
    stack.links[name][stack.among(placeholders)[stack.links[name]]] = 0


def _restore_rounded(stack: Stack, name: str, is_post: Mask, repairs: Counter[str]) -> None:
    """pandas reads a column with gaps as floats, which rounds long ids. The post that rounds alike is the one meant."""
    absent = _absent(stack, name, is_post)
    absent = absent[matches(stack.names.take(absent), f"{_LONG_NUMBER}|{cells.ROUNDED}")]
    if not len(absent):
        return
    written = stack.names.take(absent)
    is_plainly_rounded = matches(written, cells.ROUNDED)
    shows_rounding = is_plainly_rounded | np.array(list(map(_is_a_float_spelled_out, written.to_pylist())))
    posts = np.flatnonzero(is_post & matches(stack.names, _LONG_NUMBER))
    first, fitting = _rounding_alike(_as_floats(stack.names.take(posts)), _as_floats(written))
    restored = shows_rounding & (fitting == 1)

    lost = (is_plainly_rounded & ~restored.any()) | (shows_rounding & (fitting > 1))
    for at in np.flatnonzero(stack.among(absent[lost])[stack.links[name]])[:1]:
        stack.refuse(name, at, cells.ROUNDED_CAUSE)
    meant = np.arange(len(stack.names), dtype=np.int32)
    meant[absent[restored]] = posts[first[restored]]
    links = meant[stack.links[name]]
    repairs["links that were rounded as numbers, restored"] += int((links != stack.links[name]).sum())
    stack.links[name] = links


def _as_floats(ids: pa.Array) -> Numbers:
    return pc.replace_substring(ids, ",", ".").cast(NUMBER).to_numpy()


def _rounding_alike(posts: Numbers, links: Numbers) -> tuple[Integers, Integers]:
    """For each link, the first of the sorted posts that round to the same float, and how many do."""
    # pandas' CSV parser can miss the nearest float by a step or two, so those count where no post fits exactly.
    is_exact = np.searchsorted(posts, links, "right") > np.searchsorted(posts, links)
    slack = np.where(is_exact, 0, 2 * np.spacing(np.nan_to_num(links, posinf=0)))
    first = np.searchsorted(posts, links - slack)
    return first, np.searchsorted(posts, links + slack, "right") - first


def _is_a_float_spelled_out(digits: str) -> bool:
    """With all of the float's digits, as pandas writes it, or with the shortest and then zeros, as JavaScript does."""
    number = float(digits.replace(",", "."))
    return digits in (f"{number:.0f}", np.format_float_positional(number, trim="-"))


def _other_root(stack: Stack) -> Integers:
    root = stack.links["root_id"]
    return np.where(root == stack.links["post_id"], 0, root)


def _attach_quotes(stack: Stack, is_post: Mask, repairs: Counter[str]) -> None:
    """A quote with a conversation or a label of its own stays a thread, as it may well dispute what it quotes."""
    post, parent, quoted = stack.links["post_id"], stack.links["parent_id"], stack.links.pop("quoted_id")
    is_reply = matches(stack.columns["post_type"], "^reply$")
    stands_alone = stack.among(parent[is_reply])[post] | (stack.links["thread_id"] > 0)
    if "label" in stack.columns:
        stands_alone |= matches(stack.columns["label"], ".")
    attached = is_post[quoted] & (parent == 0) & ~stands_alone
    parent[attached] = quoted[attached]
    repairs["quotes, attached to the post that they quote"] += int(attached.sum())


def _hang_flat_replies(stack: Stack, is_post: Mask) -> None:
    """A table with no parents still shows that a source is absent, if its threads are named after their sources."""
    sheets = [part.sheet for part in stack.parts]
    is_flat = stack.for_each_row(["thread_id" in s and "parent_id" not in s and "is_source" not in s for s in sheets])
    if not is_flat.any():
        return
    thread, post = stack.links["thread_id"], stack.links["post_id"]
    threads = np.unique(thread[is_flat])
    mostly_named = stack.among(thread[thread == post])[threads].mean() > 0.5
    if mostly_named or matches(stack.names.take(np.append(threads, post[is_flat])), _LONG_NUMBER).all():
        hangs = is_flat & ~is_post[thread]
        stack.links["parent_id"][hangs] = thread[hangs]


def _find_threads(stack: Stack, is_post: Mask) -> None:
    """A row with no thread is in that of the top of its tree, present or not. A cycle goes by its lowest id."""
    thread, post, above = (stack.links[name] for name in ("thread_id", "post_id", "parent_id"))
    if "root_id" in stack.links:
        root = _other_root(stack)
        above = np.where(is_post[above] | (root == 0), above, root)
        del stack.links["root_id"]
    unplaced = thread == 0
    linked = unplaced & (above > 0)
    top = np.arange(len(stack.names), dtype=np.int32)
    if linked.any():
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        graph = coo_array((np.ones(linked.sum(), bool), (post[linked], above[linked])), shape=(len(top), len(top)))
        tree = connected_components(graph, directed=False)[1]
        tops_first = np.argsort(stack.among(post[linked]), kind="stable")
        top = tops_first[np.unique(tree[tops_first], return_index=True)[1]][tree]
    thread_of_post = np.arange(len(top), dtype=np.int32)
    thread_of_post[post[~unplaced]] = thread[~unplaced]
    # A post with no link leads a thread of its own, even if another file has put a post with that id in a thread.
    thread[unplaced] = np.where(linked, thread_of_post[top[post]], post)[unplaced]


def _check_most_find_their_parent(stack: Stack, is_lost: Mask, is_post: Mask) -> None:
    """Hanging them all from the source would hide that the links are misread. A platform's own ids cannot be."""
    parent = stack.links["parent_id"]
    is_reply = (parent > 0) & ~stack.is_exact
    lost = np.flatnonzero(is_lost & is_reply)
    if 2 * len(lost) <= is_reply.sum():
        return
    named = stack.ids("parent_id").at(lost[0])
    if is_post[parent[lost]].mean() > 0.5:
        cause = "Those parents are in other threads, so check that thread_id is the same for a whole conversation."
    elif len(named) > 15 and named.endswith("000"):
        cause = f"It looks like {cells.ROUNDED_CAUSE}"
    else:
        cause = (
            f"Posts have ids such as {stack.ids('post_id').at(lost[0])!r}. Either parent_id is written in another way "
            "or names something else, or the sources and parents are absent. Mend the column, name the file that "
            "holds them too, or give --columns=parent_id= to read the posts without their links."
        )
    count = f"{len(lost):,} of {is_reply.sum():,} replies find no parent"
    stack.refuse("parent_id", lost[0], f"which is no post of its thread: {count}. {cause}")
