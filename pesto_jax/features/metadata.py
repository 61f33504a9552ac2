"""The metadata of the paper's Table 1, as numbers that a network can read."""

import string
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from pesto_jax.threads import Posts, PostType, Users

if TYPE_CHECKING:
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

_TYPES = np.array([kind for kind in PostType if kind != PostType.UNKNOWN])
ORDER_FIELDS = "gap", "rank", "thread_size", "posts_by_author", "by_source_author"
TREE_FIELDS = "wait", "depth", "children", "answers_self"
CASCADE_FIELDS = *ORDER_FIELDS, *TREE_FIELDS
_TYPE_FIELDS = [f"is_{kind.name.lower()}" for kind in map(PostType, _TYPES.tolist())]
POST_FIELDS = (*_TYPE_FIELDS, *Posts.COLLECTED, "delay", "sentiment", "has_images", "created_at", *CASCADE_FIELDS)
USER_FIELDS = ("verified", *Users.COLLECTED, "age", "description_length", "created_at")
_SENTIMENT_CHARACTERS = 1000  # VADER's time grows with the square of a text
_LARGEST_DEVIATION = 6.0
_LEAST_VARIANCE = 0.01  # keeps a rare flag from becoming a huge input


@cache
def _analyser() -> "SentimentIntensityAnalyzer":
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    return SentimentIntensityAnalyzer()


@lru_cache(300_000)
def sentiment(text: str) -> float:
    if not text:
        return np.nan
    start = text[:_SENTIMENT_CHARACTERS]
    return 0.0 if _is_neutral(start) else _analyser().polarity_scores(start)["compound"]


def _is_neutral(text: str) -> bool:
    """Whether it has no word or emoji that VADER knows, which is ten times quicker to see than its score."""
    analyser, words = _analyser(), text.lower().split()
    words += [word.strip(string.punctuation) for word in words]
    return analyser.lexicon.keys().isdisjoint(words) and (text.isascii() or analyser.emojis.keys().isdisjoint(text))


def _log(count: np.ndarray) -> np.ndarray:
    """Signed, since a Reddit score can be below zero."""
    return np.copysign(np.log1p(abs(count)), count)


def post_fields(
    posts: Posts, source_time: np.ndarray, text_sentiment: np.ndarray, *, absolute_times: bool
) -> np.ndarray:
    """[POST_FIELDS before the cascade's, posts], NaN where unknown."""
    return np.stack(
        [
            *np.where(posts.type == PostType.UNKNOWN, np.nan, posts.type == _TYPES[:, None]),
            *(_log(getattr(posts, name)) for name in Posts.COLLECTED),
            _log((posts.created_at - source_time) / 60),
            np.where(np.isnan(posts.sentiment), text_sentiment, posts.sentiment),
            posts.has_images,
            posts.created_at * (1 if absolute_times else np.nan),
        ]
    )


def user_fields(users: Users, first_post_time: np.ndarray, *, absolute_times: bool) -> np.ndarray:
    """[USER_FIELDS, users], NaN where unknown."""
    length = np.fromiter(map(len, users.description), float, len(users))
    has_profile = (length > 0) | ~np.isnan(users.followers) | ~np.isnan(users.created_at)
    age_in_days = (first_post_time - users.created_at) / 86_400
    return np.stack(
        [
            users.verified,
            *(_log(getattr(users, name)) for name in Users.COLLECTED),
            np.log1p(np.maximum(age_in_days, 0)),
            np.where(has_profile, np.log1p(length), np.nan),
            users.created_at * (1 if absolute_times else np.nan),
        ]
    )


def _with_flags(fields: np.ndarray) -> np.ndarray:
    return np.concatenate([fields, np.isnan(fields)])


class Moments:
    """Running sums from which a Scaling is made."""

    def __init__(self) -> None:
        self.count = self.total = self.squares = np.zeros(())
        self.least, self.most = np.array(np.inf), np.array(-np.inf)

    def add(self, fields: np.ndarray) -> None:
        values = _with_flags(fields)
        self.count = self.count + (~np.isnan(values)).sum(1)
        self.total = self.total + np.nansum(values, 1)
        self.squares = self.squares + np.nansum(values**2, 1)
        self.least = np.fmin(self.least, np.fmin.reduce(values, axis=1))
        self.most = np.fmax(self.most, np.fmax.reduce(values, axis=1))

    def scaling(self) -> "Scaling":
        count = np.maximum(self.count, 1)
        mean = self.total / count
        variance = np.maximum(self.squares / count - mean**2, _LEAST_VARIANCE)
        return Scaling(mean, (self.least < self.most) / np.sqrt(variance))


@dataclass(frozen=True)
class Scaling:
    """Standardises each field, and a flag beside it that says it is missing.

    What never varied in training has scale 0: its weights learned nothing, so it must not reach them later.
    """

    mean: np.ndarray
    scale: np.ndarray

    def __call__(self, fields: np.ndarray) -> np.ndarray:
        """From [fields, nodes] to [nodes, 2 * fields]."""
        varied = np.flatnonzero(self.scale)
        values = fields[varied % len(fields)]
        is_flag = varied >= len(fields)
        values[is_flag] = np.isnan(values[is_flag])
        values -= self.mean[varied, None]
        values *= self.scale[varied, None]
        values[np.isnan(values)] = 0
        scaled = np.zeros((fields.shape[1], len(self.scale)), np.float32)
        scaled[:, varied] = values.clip(-_LARGEST_DEVIATION, _LARGEST_DEVIATION).T
        return scaled

    @property
    def known(self) -> np.ndarray:
        """For each field, the share of training nodes that had it."""
        return 1 - self.mean[len(self.mean) // 2 :]
