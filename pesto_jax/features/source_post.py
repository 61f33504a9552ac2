"""What NLPBK reads of a thread: its source's text and six metadata features (Sec. 3.2 and 4)."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from pesto_jax.features.titles import lower_titles
from pesto_jax.threads import Thread, Threads

FIELDS = ("likes", "comments", "shares", "has_images", "has_title", "day")
COUNTS = slice(0, 3)
_FIRST_DAY = datetime(2020, 1, 1, tzinfo=UTC).timestamp()


class SourcePosts(NamedTuple):
    texts: list[str]  # with their titles in lower case
    metadata: np.ndarray  # [threads, FIELDS]; NaN where unknown or invalid

    @classmethod
    def of(cls, threads: Iterable[Thread]) -> "SourcePosts":
        texts, rows = [], []
        for thread in threads:
            posts = thread.posts
            text, has_title = lower_titles(posts.text[0].strip())
            counts = posts.like_count[0], posts.reply_count[0], posts.repost_count[0]
            texts.append(text)
            rows.append((*counts, posts.has_images[0], has_title, np.floor((posts.created_at[0] - _FIRST_DAY) / 86400)))
        metadata = np.array(rows, float)
        metadata[:, COUNTS] = np.where(metadata[:, COUNTS] >= 0, metadata[:, COUNTS], np.nan)
        return cls(texts, metadata)


def duplicate_groups(threads: Threads) -> np.ndarray:
    """A number for each thread, shared by those equal in text, the three counts and label, unless they have no text."""
    posts = SourcePosts.of(threads)
    counts = np.nan_to_num(posts.metadata[:, COUNTS], nan=-1).tolist()
    first: dict[tuple[object, ...], int] = {}
    rows = enumerate(zip(posts.texts, counts, threads.labels, strict=True))
    return np.array([first.setdefault((text, *row, label), at) if text else at for at, (text, row, label) in rows])
