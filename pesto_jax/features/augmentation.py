"""Sub-conversation training (Sec. 4.6)."""

import numpy as np

from pesto_jax.config import Config
from pesto_jax.threads import Thread


def sub_conversation(thread: Thread, draw: float, config: Config) -> Thread:
    """The thread cut somewhere between `min_minutes` and its last post, by a `draw` that is uniform in [0, 1)."""
    minutes = thread.minutes
    first, last = config.min_minutes, np.fmax.reduce(minutes)
    if last <= first:
        return thread
    if config.cut == "posts" or np.isnan(last):
        least = max(int((minutes <= first).sum()), 1)
        return thread.until(posts=least + int(draw * (len(thread) - least + 1)), keep_counts=True)
    if config.cut == "log_time":
        return thread.until(minutes=(first + 1) * ((last + 1) / (first + 1)) ** draw - 1, keep_counts=True)
    return thread.until(minutes=first + draw * (last - first), keep_counts=True)
