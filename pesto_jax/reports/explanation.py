"""A verdict's evidence, as a page that a fact-checker can read."""

import html
import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pesto_jax.config import Config
from pesto_jax.explain import edits
from pesto_jax.explain.evidence import Evidence
from pesto_jax.inference import privacy
from pesto_jax.reports import pages, tree, wording
from pesto_jax.reports.charts import PERCENT_TICKS, Chart, Line, spread
from pesto_jax.reports.stop_words import STOP_WORDS
from pesto_jax.storage import outputs
from pesto_jax.threads import Thread

_LISTED_POSTS, _LISTED_WORDS, _LISTED_ACCOUNTS = 5, 8, 3  # on each side
_LEAST_SHARE = 0.05  # of the strongest of its kind; what is weaker would only distract
_NOISE = 1e-5  # rounding alone can move a probability this far

_MOST_LINES = 6  # the style sheet's colours
_LAST_DATE = 253_402_300_799  # of the year 9999


class _Account(NamedTuple):
    name: str
    description: str
    effect: float
    first_post: int  # its number on the page
    posts: int
    followers: int | None


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Evidence):
    """Shows itself in a notebook, and `save` writes it as a page."""

    thread: Thread  # the part that the model read
    posts_given: int
    notes: list[str]
    config: Config
    trained_on: Mapping[str, Any]  # the data's `name`, and whether it is `synthetic`
    unlike: str = ""  # why the model cannot tell, if it cannot

    def __repr__(self) -> str:
        return f"Explanation({privacy.shown_id(self.thread)!r}, {self.predicted!r}, {pages.percent(self.probability)})"

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Replaces a page that pesto wrote. Any other file, an edited page too, needs `overwrite`."""
        with outputs.writing(Path(path).expanduser(), overwrite=overwrite) as scratch:
            scratch.write_text(self.html(), encoding="utf-8")

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and the notebook's leave each other alone."""
        return (
            '<iframe title="Explanation" sandbox="allow-popups allow-popups-to-escape-sandbox" '
            f'style="width:100%;height:720px;border:0" srcdoc="{html.escape(self.html(framed=True))}"></iframe>'
        )

    def html(self, *, framed: bool = False) -> str:
        posts, replies = tree.posts_of(self.thread, self.posts), self.posts.iloc[1:]
        listed_posts = [[posts[row] for row in side.index] for side in _sides(replies, _LISTED_POSTS)]
        listed_words = _sides(self.words[~self.words["word"].isin(STOP_WORDS)], _LISTED_WORDS)
        listed_accounts = [
            [self._account(row) for row in side.index] for side in _sides(self.accounts, _LISTED_ACCOUNTS)
        ]
        notable = {post.number for side in listed_posts for post in side}
        word_effects = pd.concat(listed_words).set_index("word")["effect"].to_dict()
        link = privacy.shown_link(self.thread)
        return pages.render(
            "explanation.html",
            it=self,
            framed=framed,
            name=wording.thread_name(self.thread),
            link=link if link.startswith(("https://", "http://")) else "",
            date=_source_date(self.thread),
            synthetic=self.thread.id.startswith("synthetic-"),  # as the simulator names them; a Thread has no flag
            posts=posts,
            reach=wording.reach(self.thread),
            listed_parts=[side.to_dict("records") for side in _sides(self.parts, len(self.parts))],
            part_names=wording.PART_NAMES,
            listed_posts=listed_posts,
            listed_words=[side.to_dict("records") for side in listed_words],
            listed_accounts=listed_accounts,
            notable=notable,
            stretches=tree.stretches(posts, notable),
            drawing=tree.Drawing.of(posts),
            strongest=np.fmax(replies["effect"].abs().max(), _NOISE),
            noise=_NOISE,
            grouped=any(table["effect"].isna().any() for table in (self.posts, self.words, self.accounts)),
            growth=self._growth_chart(),
            marked=partial(_marked, effects=word_effects),
        )

    def _account(self, row: int) -> _Account:
        own_posts = np.flatnonzero(self.thread.posts.author == row)
        followers = self.thread.users.followers[row]
        return _Account(
            name=wording.account_name(self.thread, row),
            **self.accounts.loc[row, ["description", "effect"]],
            first_post=int(own_posts[0]) + 1,
            posts=len(own_posts),
            followers=None if np.isnan(followers) else int(followers),
        )

    def _growth_chart(self) -> Chart:
        """Steps are evenly spaced, so that a long thread's early posts have room."""
        growth, steps = self.growth, np.arange(len(self.growth))
        ticks: dict[float, str] = {
            step: f"{growth['posts'][step]:,}\n{pages.duration(growth['minutes'][step])}" for step in spread(len(steps))
        }
        others = self.probabilities.drop(self.predicted).nlargest(_MOST_LINES - 1).index.tolist()
        labels = [self.predicted, *others] if len(others) > 1 else [self.predicted]  # of two, each mirrors the other
        lines = [Line(label, steps, growth[f"p_{label}"].to_numpy(), colour) for colour, label in enumerate(labels)]
        return Chart(lines, "posts so far, and time since the source", ticks, PERCENT_TICKS, right=770)


def _sides(table: pd.DataFrame, most: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The strongest rows for the verdict, and those against it."""
    effect = table["effect"]
    least = np.fmax(effect.abs().max() * _LEAST_SHARE, _NOISE)
    return table[effect > least].nlargest(most, "effect"), table[effect < -least].nsmallest(most, "effect")


def _marked(text: str, effects: Mapping[str, float]) -> list[tuple[str, float]]:
    """The text in pieces, each with its effect if it is a listed word, and otherwise 0."""
    return [(piece, effects.get(piece.lower(), 0.0)) for piece in edits.pieces(text)]


def _source_date(thread: Thread) -> str:
    seconds = thread.posts.created_at[0]
    return f"{datetime.fromtimestamp(seconds, UTC):%d %B %Y, %H:%M} UTC" if 0 < seconds < _LAST_DATE else ""
