"""Several threads as one set of columns, so that NumPy's overhead is paid once for a batch and not for each thread."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pesto_jax.config import Config
from pesto_jax.features import metadata
from pesto_jax.threads import Posts, Thread, Users


def distinct(texts: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The distinct texts, and which of them each text is."""
    rows: dict[str, int] = {}
    which = np.array([rows.setdefault(text, len(rows)) for text in texts.tolist()], np.int32)
    return list(rows), which


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.cumsum(sizes) - sizes


class Joined:
    def __init__(self, threads: Sequence[Thread]) -> None:
        self.posts = Posts.concatenate([thread.posts for thread in threads])
        self.users = Users.concatenate([thread.users for thread in threads])
        self.sizes, users, edges = np.array([(len(t), len(t.users), len(t.follows)) for t in threads]).T
        self.thread_of_post = np.repeat(np.arange(len(threads)), self.sizes)
        self.thread_of_user = np.repeat(np.arange(len(threads)), users)
        self.source = _starts(self.sizes)[self.thread_of_post]
        self.first_user = _starts(users)
        self.author = self.posts.author + self.first_user[self.thread_of_post]
        self.parent = np.maximum(self.posts.parent, 0) + self.source
        self.follows = np.concatenate([t.follows for t in threads]) + np.repeat(self.first_user, edges)[:, None]

    @cached_property
    def texts(self) -> tuple[list[str], np.ndarray]:
        return distinct(self.posts.text)

    @cached_property
    def descriptions(self) -> tuple[list[str], np.ndarray]:
        return distinct(self.users.description)

    def post_fields(self, config: Config) -> np.ndarray:
        """[POST_FIELDS, posts]. A field that the settings leave out is unknown for every post."""
        texts, which = self.texts
        sentiment = np.array(list(map(metadata.sentiment, texts)))[which]
        source_time = self.posts.created_at[self.source]
        fields = np.full((len(metadata.POST_FIELDS), len(self.posts)), np.nan)
        known = [*metadata.post_fields(self.posts, source_time, sentiment, absolute_times=config.absolute_times)]
        if config.cascade_features:
            known += self._order_fields() + (self._tree_fields() if config.keeps("S") else [])
        fields[: len(known)] = known
        return fields

    def _order_fields(self) -> list[np.ndarray]:
        row, times = np.arange(len(self.posts)), self.posts.created_at
        gap = times - times[np.maximum(row - 1, self.source)]
        counts = gap, row - self.source, self.sizes[self.thread_of_post], np.bincount(self.author)[self.author]
        return [*map(np.log1p, counts), self.author == self.author[self.source]]

    def _tree_fields(self) -> list[np.ndarray]:
        is_reply, times = self.posts.parent >= 0, self.posts.created_at
        counts = times - times[self.parent], self.walk[0], np.bincount(self.parent, is_reply, len(times))
        return [*map(np.log1p, counts), is_reply & (self.author == self.author[self.parent])]

    def user_fields(self, config: Config) -> np.ndarray:
        # Users are numbered by first post, so a first post is one that raises the highest number so far.
        first_posts = np.diff(np.maximum.accumulate(self.author), prepend=-1) > 0
        times = self.posts.created_at[first_posts]
        return metadata.user_fields(self.users, times, absolute_times=config.absolute_times)

    @cached_property
    def walk(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each post's depth, and the times at which a depth-first walk enters and leaves it."""
        parents = self.parent.tolist()
        replies = np.flatnonzero(self.posts.parent >= 0).tolist()
        subtree, depth, entry = [1] * len(parents), [0] * len(parents), list(range(len(parents)))
        after_parent = subtree.copy()
        for post in reversed(replies):
            parent = parents[post]
            after_parent[post] = subtree[parent]
            subtree[parent] += subtree[post]
        for post in replies:
            parent = parents[post]
            depth[post], entry[post] = depth[parent] + 1, entry[parent] + after_parent[post]
        entries = np.array(entry)
        return np.array(depth), entries, entries + subtree
