"""What the replies say, as a page: each thread's tree, with its denials and questions first."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pesto_jax.data.loading import Sources
from pesto_jax.errors import PestoError
from pesto_jax.inference import privacy
from pesto_jax.inference.predictor import read_threads
from pesto_jax.inference.stance import open_reader
from pesto_jax.inference.stance.cues import LINK, seems_foreign
from pesto_jax.reports import pages, tree, wording
from pesto_jax.storage import outputs
from pesto_jax.storage.paths import PathLike
from pesto_jax.threads import Thread

MOST_POSTS = 50_000
_ORDER = ("deny", "query", "support", "comment")
_DOUBTING = _ORDER[:2]


class Reading(NamedTuple):
    stance: str
    probability: float


class Section(NamedTuple):
    """One thread's part of the page. Posts are known by their numbers."""

    name: str
    link: str
    posts: list[tree.Post]
    readings: dict[int, Reading]  # of the replies
    counts: dict[str, int]  # by stance, of the replies that have text
    textless: int
    cited: dict[str, list[int]]  # each link in a denial or a question, and the posts that hold it
    stretches: list[tree.Stretch]
    drawing: tree.Drawing
    missing_posts: int
    is_foreign: bool


def save_page(
    source: Sources,
    path: PathLike,
    *,
    overwrite: bool = False,
    encoders: PathLike | None = None,
    reader: PathLike | None = None,
    **reading: Any,
) -> None:
    """Takes what `pesto_jax.stance` takes. It replaces a page that pesto wrote; any other file needs `overwrite`."""
    opened, given = open_reader(reader, encoders), read_threads(source, **reading)
    if (posts := int(given.sizes.sum())) > MOST_POSTS:
        raise PestoError(f"A page holds up to {MOST_POSTS:,} posts, not {posts:,}. Choose a thread, or write a table.")
    threads = list(given)
    tables = opened.read(threads)
    private = privacy.private_accounts(threads)
    names = privacy.PrivateNames(private)
    hidden = [privacy.hiding(thread, private) for thread in threads]
    sections = [_section(thread, table, names) for thread, table in zip(hidden, tables, strict=True)]
    synthetic = given.synthetic or any(thread.id.startswith("synthetic-") for thread in threads)
    page = pages.render("stance.html", sections=sections, synthetic=synthetic, plain=opened.identity is None)
    with outputs.writing(Path(path).expanduser(), overwrite=overwrite) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _section(thread: Thread, table: pd.DataFrame, names: privacy.PrivateNames) -> Section:
    readings = {row + 1: Reading(it["stance"], it[f"p_{it['stance']}"]) for row, it in table.to_dict("index").items()}
    texts = [names.hide(text) for text in privacy.shown_texts(thread)]
    posts = _doubts_first(tree.posts_of(thread, pd.DataFrame({"text": texts, "effect": np.nan})), readings)
    doubting = [number for number, reading in readings.items() if reading.stance in _DOUBTING]
    cited = defaultdict(list)
    for number in sorted(doubting, key=lambda number: posts[number - 1].place):
        for address in dict.fromkeys(_links(texts[number - 1])):
            cited[address].append(number)
    has_text = thread.posts.text[table.index] != ""
    link = privacy.shown_link(thread)
    return Section(
        name=names.hide(wording.thread_name(thread)),
        link=link if LINK.fullmatch(link) and not names.found_in(link) else "",
        posts=posts,
        readings=readings,
        counts={stance: int((table["stance"][has_text] == stance).sum()) for stance in _ORDER},
        textless=int((~has_text).sum()),
        cited=dict(sorted(cited.items(), key=lambda item: -len(item[1]))),
        stretches=tree.stretches(posts, doubting),
        drawing=tree.Drawing.of(posts),
        missing_posts=thread.missing_posts,
        is_foreign=seems_foreign(thread.posts.text[table.index]),
    )


def _doubts_first(posts: list[tree.Post], readings: dict[int, Reading]) -> list[tree.Post]:
    """With new places. Of a post's branches, that with the surest denial is first, then that with a question."""
    last = (len(_DOUBTING), 0.0)
    ranks = {n: (_DOUBTING.index(it.stance), -it.probability) for n, it in readings.items() if it.stance in _DOUBTING}
    answers = defaultdict(list)
    for post in reversed(posts):  # children come after their parents, so each branch is ranked when it is met
        ranks[post.parent] = min(ranks.get(post.parent, last), ranks.setdefault(post.number, last))
        answers[post.parent].append(post.number)
    places: dict[int, int] = {}
    waiting = [1]
    while waiting:
        number = waiting.pop()
        places[number] = len(places)
        waiting += sorted(answers[number], key=lambda answer: (ranks[answer], answer), reverse=True)
    return [replace(post, place=places[post.number]) for post in posts]


def _links(text: str) -> list[str]:
    """Without the punctuation after them. One that named a hidden account would still lead to it."""
    links = (link for link in LINK.findall(text) if privacy.HIDDEN not in link)
    return [link.rstrip(".,;:!?'’]" if "(" in link else ".,;:!?'’])") for link in links]
