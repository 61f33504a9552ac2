"""The tree repair: whatever the rows claim, each thread becomes one tree in time order.

Many threads are repaired at once. Posts are numbered by thread and then by id, which settles every tie, so the order of
the rows never matters. Walks along ancestors double their stride, so a chain of n replies takes log n steps.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pesto_jax.data.schema import Integers, Mask, inverse, run_starts
from pesto_jax.threads import Numbers


@dataclass(frozen=True)
class Claims:
    """What the rows say. The first five have a value for each post, and the last two for each distinct link."""

    thread: Integers
    time: Numbers
    marked_source: Mask
    shares_thread_id: Mask
    names_absent_parent: Mask
    child: Integers
    parent: Integers


@dataclass(frozen=True)
class Forest:
    order: Integers  # the posts, thread by thread, as a Thread holds them
    parent: Integers  # for each of those, a position in `order`; a source is its own parent
    time: Numbers


def repair(claims: Claims, repairs: Counter[str]) -> Forest:
    posts = np.arange(len(claims.thread))
    starts = run_starts(claims.thread)
    age = inverse(np.argsort(claims.time, kind="stable"))  # posts with no time count as the newest

    parent = _one_parent_each(claims, age, repairs)
    sources = _find_sources(claims, parent, starts, repairs)
    source = sources[claims.thread]
    parent[sources] = sources
    orphan = parent < 0
    repairs["posts whose parent is absent, attached to the source"] += int(orphan.sum())
    parent[orphan] = source[orphan]
    cut = _earliest_of_each_cycle(parent, source, age)
    repairs["cycles, cut at their earliest post"] += len(cut)
    parent[cut] = source[cut]

    time = claims.time.copy()
    untimed = np.isnan(time[sources])
    time[sources[untimed]] = np.fmin.reduceat(time, starts)[untimed]
    repairs["sources with no time, given their thread's earliest"] += int((~np.isnan(time[sources[untimed]])).sum())

    # A post waits for the latest of its ancestors, in time and in the order of ids.
    latest, turn, depth = time.copy(), np.where(posts == source, -1, posts), (posts != source).astype(np.int64)
    for below, above in _strides(parent, source):
        latest[below] = np.fmax(latest[below], latest[above])
        turn[below] = np.maximum(turn[below], turn[above])
        depth[below] += depth[above]
    repairs["posts dated before their parent, given its time"] += int((latest > time).sum())
    time = np.maximum(time, latest)  # which keeps NaN

    due = np.where(np.isnan(time), np.inf, time)
    if np.isnan(time).any():
        for below, above in _strides(parent, source):
            np.minimum.at(due, above, due[below])
    order = np.lexsort((depth, turn, due, claims.thread))
    return Forest(order, inverse(order)[parent[order]], time[order])


def _one_parent_each(claims: Claims, age: Integers, repairs: Counter[str]) -> Integers:
    """The earliest of a post's parents, which is the least likely to close a cycle, or -1."""
    loop = claims.child == claims.parent
    repairs["posts named as their own parent, link dropped"] += int(loop.sum())
    child, candidate = claims.child[~loop], claims.parent[~loop]
    order = np.lexsort((age[candidate], child))
    starts = run_starts(child[order])
    repairs["posts with several parents, earliest kept"] += int((np.diff(starts, append=len(child)) > 1).sum())
    parent = np.full(len(age), -1)
    parent[child[order[starts]]] = candidate[order[starts]]
    return parent


def _find_sources(claims: Claims, parent: Integers, starts: Integers, repairs: Counter[str]) -> Integers:
    """The post that the reader marks, else the earliest that names no parent, else the earliest orphan or post."""
    standing = np.select([claims.marked_source, parent >= 0, claims.names_absent_parent], [0, 3, 2], default=1)
    time = np.where(claims.shares_thread_id & np.isnan(claims.time), -np.inf, claims.time)
    sources = np.lexsort((~claims.shares_thread_id, time, standing, claims.thread))[starts]
    stand_in = (standing[sources] > 1) & ~claims.shares_thread_id[sources]
    repairs["threads with no source, led by their earliest post"] += int(stand_in.sum())
    repairs["sources that answer their own thread, link dropped"] += int((parent[sources] >= 0).sum())
    return sources


def _earliest_of_each_cycle(parent: Integers, source: Integers, age: Integers) -> Integers:
    ancestor, oldest = parent.copy(), age.copy()
    adrift = np.flatnonzero(ancestor != source)
    for _ in range(len(parent).bit_length()):
        oldest[adrift] = np.minimum(oldest[adrift], oldest[ancestor[adrift]])
        ancestor[adrift] = ancestor[ancestor[adrift]]
        adrift = adrift[ancestor[adrift] != source[adrift]]
    # A walk longer than any thread that has not met the source is going round a cycle, and has seen all of it.
    on_cycle = np.unique(ancestor[adrift])
    return on_cycle[oldest[on_cycle] == age[on_cycle]]


def _strides(parent: Integers, source: Integers) -> Iterator[tuple[Integers, Integers]]:
    """Posts and their ancestors 1, 2, 4, ... links up, until each has been paired with its source."""
    ancestor = parent.copy()
    below = np.flatnonzero(np.arange(len(parent)) != source)
    while len(below):
        above = ancestor[below]
        yield below, above
        ancestor[below] = ancestor[above]
        below = below[above != source[below]]
