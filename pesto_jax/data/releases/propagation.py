"""GossipCop and PolitiFact as propagation trees (Shu et al. 2020), with FakeNewsNet's titles where they are at hand."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pesto_jax.data.blocks import Block
from pesto_jax.data.downloads import Download
from pesto_jax.data.json_values import Json
from pesto_jax.data.preparation import Source
from pesto_jax.data.releases.reading import Entry, RawThread, blaming, read_blocks, read_json, visible
from pesto_jax.data.releases.release import Layout, Release

LABELS = ("fake", "real")
_POST_TYPES = {2: "post", 3: "repost", 4: "reply"}
_DAY = 86_400
_RETWEET_LAG = 25_200  # seconds by which the release's retweets are late, as their ids show

# These name a commit, in place of a digest.
_TREES = "https://github.com/mdepak/fake-news-propagation/raw/75c43bed79470e901f81823551db1dc83ef9c087/data"
_TITLES = "https://raw.githubusercontent.com/KaiDMML/FakeNewsNet/654361e1c8d5baa751baf1dac5032df621652280"
_CITATION = """@inproceedings{shu2020hierarchical,
  title = {Hierarchical Propagation Networks for Fake News Detection: Investigation and Exploitation},
  author = {Shu, Kai and Mahudeswaran, Deepak and Wang, Suhang and Liu, Huan},
  booktitle = {Proceedings of ICWSM},
  year = {2020}
}"""


def matches(folder: Path) -> bool:
    return any(any(folder.glob(f"*_{label}/*.json")) for label in LABELS)


def source(folder: Path, site: str = "*") -> Source:
    """The trees of one site, or of all in the folder."""
    classes = [path for label in LABELS for path in visible(folder, f"{site}_{label}/")]
    tables = [folder.parent / "FakeNewsNet" / "dataset" / f"{path.name}.csv" for path in classes]
    return Source(folder.name, [*classes, *tables], lambda: _read(folder, classes, tables))


def _read(folder: Path, classes: list[Path], tables: list[Path]) -> Iterator[Block]:
    titles: dict[str, str] = {}
    for table in filter(Path.exists, tables):
        with blaming(table):
            # The links are left out: a copy that has them for one class only would give the label away.
            news = pd.read_csv(table, usecols=["id", "title"], dtype=str, keep_default_na=False)
        titles |= zip(news["id"], news["title"].str.strip(), strict=True)

    def read(entry: Entry) -> RawThread:
        return read_json(entry.path, lambda root: _thread(root, entry.id, titles.get(entry.id, "")))

    entries = [
        Entry(file.stem, file, label=path.name.rpartition("_")[2])
        for path in classes
        for file in visible(path, "*.json")
    ]
    return read_blocks(folder, entries, read)


def _thread(root: Json, story_id: str, title: str) -> RawThread:
    # The article is the source. Its `user` is one constant for each site, and no account.
    nodes: list[Json] = [root | {"tweet_id": story_id, "user": None, "time": None, "type": None}]
    parent_ids = [""]
    for node in nodes:  # which grows as it goes, so that no chain of replies is too deep
        if children := node.get("children"):
            nodes += children
            parent_ids += [str(node["tweet_id"])] * len(children)

    post_ids = [str(node["tweet_id"]) for node in nodes]
    types = ["news", *(_POST_TYPES.get(node["type"]) for node in nodes[1:])]
    times = np.array([node["time"] for node in nodes], float)
    is_late = np.array([kind == "repost" for kind in types]) & ~np.isnan(times)
    times[is_late] -= _RETWEET_LAG
    repairs = Counter({"retweets dated seven hours late, moved back": int(is_late.sum())})
    repairs["sources with no text"] += not title

    others = [None] * (len(nodes) - 1)
    posts = {
        "post_id": post_ids,
        "parent_id": parent_ids,
        "user_id": [str(node["user"] or "") for node in nodes],
        "created_at": without_strays(times, repairs).tolist(),
        "post_type": types,
        "sentiment": [node.get("sentiment") for node in nodes],
        "text": [title, *others],
        "is_source": [1, *others],
    }
    return RawThread(posts, repairs=repairs)


def without_strays(times: np.ndarray, repairs: Counter[str]) -> np.ndarray:
    """Starts a story's clock at the first post that another follows within a day, and moves earlier posts up to it.

    An article has no time of its own, and the search that found its tweets also found some from years before.
    """
    ordered = np.sort(times)
    followed = ordered[:-1][np.diff(ordered) <= _DAY]
    if not len(followed):
        return times
    is_stray = times < followed[0]
    repairs["stray posts from before their story spread, moved to its start"] += int(is_stray.sum())
    return np.where(is_stray, followed[0], times)


def _release(site: str, checker: str, post_columns: tuple[str, ...] = ()) -> Release:
    tables = [f"dataset/{site}_{label}.csv" for label in LABELS]
    return Release(
        name=site,
        description=f"FakeNewsNet's {checker} stories: each article's title, and the tree of tweets that spread it.",
        citation=_CITATION,
        labels=LABELS,
        folder="nx_network_data",
        downloads=[
            Download(f"{_TREES}/nx_network_data.zip", "nx_network_data", "nx_network_data.zip"),
            *(Download(f"{_TITLES}/{table}", f"FakeNewsNet/{table}") for table in tables),
        ],
        source=partial(source, site=site),
        layout=Layout("a folder like nx_network_data, with SITE_fake/ and SITE_real/", matches, source),
        post_columns=post_columns,
    )


GOSSIPCOP = _release("gossipcop", "GossipCop")
POLITIFACT = _release("politifact", "PolitiFact", post_columns=("sentiment",))
