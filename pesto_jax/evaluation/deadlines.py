"""The part of a thread that a model reads: up to its deadline, then up to its window."""

import dataclasses

import numpy as np

from pesto_jax.config import Config
from pesto_jax.errors import PestoError
from pesto_jax.threads import PostType, Thread, Threads


def with_deadline(config: Config, minutes: float | None, posts: int | None) -> Config:
    """Each deadline that is given replaces the one that the model was trained with."""
    if minutes is not None:
        config = dataclasses.replace(config, deadline_minutes=minutes)
    return config if posts is None else dataclasses.replace(config, deadline_posts=posts)


def part_read(thread: Thread, config: Config) -> Thread:
    if config.deadline_minutes is not None and _is_untimed(thread):
        raise PestoError(
            f"Thread {thread.id!r} has posts but not their times, so what it held after {config.deadline_minutes:g} "
            "minutes is unknown. Give its posts a created_at, or use a deadline in posts."
        )
    if config.deadline_minutes is not None or config.deadline_posts is not None:
        thread = thread.until(posts=config.deadline_posts, minutes=config.deadline_minutes)
    return thread.until(posts=config.max_posts or None, keep_counts=True)


def _is_untimed(thread: Thread) -> bool:
    """Bluesky and Mastodon never date a repost, so a dated source with only reposts counts as timed."""
    if len(thread) == 1 or not np.isnan(thread.minutes[1:]).all():
        return False
    return bool(np.isnan(thread.posts.created_at[0]) or (thread.posts.type[1:] != PostType.REPOST).any())


def window(threads: Threads, config: Config) -> Threads:
    """Every thread's `part_read`, cut as it is decoded. The table's sizes become upper bounds."""
    most_posts = min(filter(None, (config.max_posts, config.deadline_posts)), default=None)
    cut = dataclasses.replace(
        threads,
        table=threads.table.assign(posts=threads.table["posts"].clip(upper=most_posts)),
        decode=lambda key: part_read(threads.decode(key), config),
    )
    if config.deadline_minutes is not None:
        for _ in cut[threads.table["created_at"].isna().to_numpy() & (threads.sizes > 1)]:
            pass  # decoding raises now, before a run has claimed its workdir
    return cut
