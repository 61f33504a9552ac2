"""Statistics of a thread's tree shape and relative timing. None depends on the date or on who an account is."""

import numpy as np

from pesto_jax.features.joined import Joined
from pesto_jax.threads import PostType, Thread

_QUANTILES = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 1])
_MINUTES = np.array([1, 5, 15, 60, 240, 1440, 10_080])
_KINDS = PostType.POST, PostType.REPOST, PostType.REPLY
_FIRST_POSTS = np.array([1, 2, 5, 10, 20, 50])


def _spread(values: np.ndarray, quantiles: np.ndarray = _QUANTILES) -> list[float]:
    """The mean, the deviation and some quantiles of what is known."""
    values = np.sort(values[~np.isnan(values)])
    if not len(values):
        return [np.nan] * (2 + len(quantiles))
    return [values.mean(), values.std(), *values[np.rint(quantiles * (len(values) - 1)).astype(int)]]


def cascade_statistics(thread: Thread) -> np.ndarray:
    """NaN where a statistic is undefined."""
    posts, size = thread.posts, len(thread)
    depth, entry, exit = Joined([thread]).walk
    subtree, parent, minutes = exit - entry, posts.parent[1:], thread.minutes
    children, posts_by_user = np.bincount(parent, minlength=size), np.bincount(posts.author)
    delay, wait = np.log1p(minutes[1:]), np.log1p(minutes[1:] - minutes[parent])
    others, tails = max(size - 1, 1), _QUANTILES[[3, 5, 6]]
    mean_distance = (subtree * (size - subtree)).sum() / (size * others / 2)  # Goel et al.'s structural virality
    statistics = [
        *(size, len(thread.users), len(thread.users) / size, posts_by_user.max(), (posts_by_user > 1).mean()),
        *(posts_by_user[0], (posts.author[1:] == posts.author[parent]).sum() / others),
        *(mean_distance, children[0], children[0] / others, (children == 0).mean(), np.bincount(depth).max()),
        *np.bincount(np.minimum(depth, 4), minlength=5)[1:] / others,
        *_spread(depth.astype(float), tails),
        *_spread(children[1:].astype(float), tails),
        *_spread(subtree[depth == 1].astype(float), tails),
        *_spread(delay),
        *_spread(np.log1p(np.diff(minutes))),
        *_spread(wait[parent > 0], tails),
        *(minutes[1:, None] <= _MINUTES).sum(0) / others,
        *np.where(size > _FIRST_POSTS, minutes[np.minimum(_FIRST_POSTS, size - 1)], np.nan),
    ]
    for kind in _KINDS:
        chosen = posts.type[1:] == kind
        statistics += [chosen.sum(), chosen.sum() / others, *_spread(wait[chosen], _QUANTILES[[0, 3]])]
    return np.array(statistics, float)
