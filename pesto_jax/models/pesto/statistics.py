"""A thread as one row of numbers, and the boosted trees that read it. No number is a date or names an account."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pesto_jax.config import FeatureSettings
from pesto_jax.features.cascade import cascade_statistics
from pesto_jax.models.classical.trees import Trees, fit_boosting, tree_logits
from pesto_jax.models.pesto.stacking import logits_to_scores
from pesto_jax.threads import Posts, Thread, Users

type CascadeOf = Callable[[Thread], np.ndarray]

_MARKS = "?", "!", "#", "@", "http", ":", ".", ",", '"', "\n"
_CHARACTERS = 2000
_MOST_REMEMBERED = 200_000

# Small trees, each split chosen among a few columns: they are quick to fit, and none leans on one statistic.
_BOOSTING = {"learning_rate": 0.15, "max_leaf_nodes": 8, "max_features": 0.3, "max_bins": 63, "l2_regularization": 1.0}
_LEAST_IN_LEAF = 20
_ROUNDS = 60
_MOST_TREES = 600  # a round has one for each class
_MOST_ROWS = 30_000


def thread_statistics(thread: Thread, cascade_of: CascadeOf = cascade_statistics) -> np.ndarray:
    """NaN where unknown. Saved models read these by position, so a new one goes last."""
    of_source = [*_source(thread), *_style(thread.posts.text[0]), *_author(thread)]
    return np.concatenate([of_source, cascade_of(thread)])


def columns_read(thread: Thread, settings: FeatureSettings) -> np.ndarray:
    """For each statistic of any thread, whether a model with these settings may learn from it."""
    sizes = len(_source(thread)), len(_style("")), len(_author(thread)), len(cascade_statistics(thread))
    return np.repeat([True, settings.text_memory, settings.keeps("U"), settings.cascade_features], sizes)


def _source(thread: Thread) -> list[float]:
    posts = thread.posts
    counts = [getattr(posts, name).item(0) for name in Posts.COLLECTED]
    return [*counts, posts.has_images.item(0), _ratio(posts.repost_count.item(0), posts.like_count.item(0))]


def _style(whole_text: str) -> list[float]:
    text = whole_text[:_CHARACTERS]
    words = text.split()
    statistics = [
        len(whole_text),
        len(words),
        _ratio(sum(map(str.isupper, text)), len(text)),
        _ratio(sum(map(str.isdigit, text)), len(text)),
        sum(map(str.isupper, words)),
        _ratio(sum(map(str.istitle, words)), len(words)),
        *map(text.count, _MARKS),
    ]
    return statistics if words else [np.nan] * len(statistics)


def _author(thread: Thread) -> list[float]:
    users = thread.users
    age_in_days = (thread.posts.created_at.item(0) - users.created_at.item(0)) / 86_400
    return [
        *(getattr(users, name).item(0) for name in Users.COLLECTED),
        users.verified.item(0),
        len(users.description[0]) or np.nan,
        age_in_days,
        _ratio(users.followers.item(0), users.following.item(0)),
        _ratio(users.posts.item(0), age_in_days),
        _ratio(thread.posts.repost_count.item(0), users.followers.item(0)),
    ]


def _ratio(count: float, other: float) -> float:
    return count / (abs(other) + 1)


class RememberedCascades:
    """For one run's threads, which every epoch meets again. An id and a length tell their cuts apart."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, int], np.ndarray] = {}

    def __call__(self, thread: Thread) -> np.ndarray:
        key = thread.id, len(thread)
        if key in self._known:
            return self._known[key]
        statistics = cascade_statistics(thread)
        if len(self._known) < _MOST_REMEMBERED:
            self._known[key] = statistics
        return statistics


class Boosting(NamedTuple):
    trees: Trees  # whose logits are all 0 for a thread that tells them nothing
    to_scores: np.ndarray  # [classes that it met, classes]

    def scores(self, statistics: np.ndarray) -> np.ndarray:
        """From [threads, statistics] to [threads, classes]."""
        return tree_logits(self.trees, statistics) @ self.to_scores


def fit_trees(statistics: np.ndarray, targets: np.ndarray, seed: int) -> Boosting | None:
    """None where there is nothing to learn. Past a limit only the first rows are read, so they must be shuffled."""
    statistics, targets = statistics[:_MOST_ROWS], targets[:_MOST_ROWS]
    to_scores = logits_to_scores(targets)
    filled = np.nan_to_num(statistics, nan=np.inf)
    varied = np.flatnonzero((filled != filled[:1]).any(0))  # most data lacks most statistics, and each costs time
    if len(to_scores) < 2 or len(targets) < 2 * _LEAST_IN_LEAF or not len(varied):
        return None
    rounds = min(_ROUNDS, max(_MOST_TREES // len(to_scores), 1))
    trees = fit_boosting(
        statistics[:, varied], targets.argmax(1), seed, max_iter=rounds, min_samples_leaf=_LEAST_IN_LEAF, **_BOOSTING
    )
    trees["feature_idx"] = varied[trees["feature_idx"]]
    trees["baseline"] = np.zeros_like(trees["baseline"])  # it holds the classes' shares, which the combiner adds
    return Boosting(trees, to_scores)
