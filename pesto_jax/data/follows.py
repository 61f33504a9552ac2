"""Finds, for each thread, who follows whom among its authors."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from pesto_jax.data.lookup import find
from pesto_jax.data.schema import Coded, Integers, TypedTable, pair

_PAIRS_AT_ONCE = 2_000_000


def follow_edges(
    follows: TypedTable, thread_ids: Coded, thread: Integers, accounts: Coded, repairs: Counter[str]
) -> Integers:
    """Sorted, distinct [follower, followee] rows of users. `thread` and `accounts` have a value for each user."""
    if not follows.rows:
        return np.zeros((0, 2), np.int64)
    users = _Users(thread, accounts.codes)
    follower, followee = (follows.text(name).codes_in(accounts) for name in ("follower_id", "followee_id"))
    named = follows.text("thread_id")
    itself = (follower == followee) & (follower > 0)

    scoped = (named.codes > 0) & ~itself
    scope = pc.index_in(named.values, thread_ids.to_arrow()).fill_null(-1).to_numpy()[named.codes[scoped]]
    left, right = users.row(scope, follower[scoped]), users.row(scope, followee[scoped])
    inside = (left >= 0) & (right >= 0)
    scoped_edges = np.unique(pair(left[inside], right[inside]))

    general = (named.codes == 0) & ~itself & (follower > 0) & (followee > 0)
    links = np.unique(pair(follower[general], followee[general]))

    kept = int(inside.sum() + general.sum())
    repairs["self-follows, dropped"] += int(itself.sum())
    repairs["follows of accounts with no post in the thread, dropped"] += int((~itself).sum()) - kept
    repairs["repeated follows, merged"] += kept - len(scoped_edges) - len(links)
    edges = np.unique(np.concatenate([scoped_edges, *_in_every_thread(links, users)]))
    return np.stack([edges >> 32, edges & 0xFFFFFFFF], axis=1)


class _Users:
    """Each user is an account in a thread."""

    def __init__(self, thread: Integers, account: Integers) -> None:
        self.thread, self.account = thread, account
        self._by_key = np.argsort(pair(thread, account))
        self._keys = pair(thread, account)[self._by_key]

    def row(self, thread: Integers, account: Integers) -> Integers:
        """-1 where the account has no post in the thread."""
        position, is_known = find(self._keys, pair(thread, account))
        return np.where(is_known & (account > 0), self._by_key[position], -1)


def _in_every_thread(links: Integers, users: _Users) -> Iterator[Integers]:
    """The pairs of users that these sorted pairs of accounts join."""
    if not len(links):
        return
    first_link, last_link = (np.searchsorted(links >> 32, users.account, side) for side in ("left", "right"))
    first_peer, last_peer = (np.searchsorted(users.thread, users.thread, side) for side in ("left", "right"))
    # Each user checks the shorter list: whom it follows, or who is in its thread.
    few_links = last_link - first_link <= last_peer - first_peer
    for user, link in _ranges(first_link, (last_link - first_link) * few_links):
        peer = users.row(users.thread[user], links[link] & 0xFFFFFFFF)
        yield pair(user, peer)[peer >= 0]
    for user, peer in _ranges(first_peer, (last_peer - first_peer) * ~few_links):
        yield pair(user, peer)[find(links, pair(users.account[user], users.account[peer])).is_known]


def _ranges(first: Integers, count: Integers) -> Iterator[tuple[Integers, Integers]]:
    """Each i beside each of the `count[i]` numbers from `first[i]`, in pieces of bounded size."""
    ends = np.cumsum(count)
    total = int(ends[-1])
    for start in range(0, total, _PAIRS_AT_ONCE):
        position = np.arange(start, min(start + _PAIRS_AT_ONCE, total))
        owner = np.searchsorted(ends, position, "right")
        yield owner, first[owner] + position - (ends[owner] - count[owner])
