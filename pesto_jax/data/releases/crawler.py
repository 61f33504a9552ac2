"""What FakeNewsNet's crawler writes: tweets, retweets, profiles and follows, which is all that PESTO reads."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pesto_jax.data.blocks import Block
from pesto_jax.data.json_values import Json
from pesto_jax.data.platforms.twitter_v1 import tweet_row, user_row
from pesto_jax.data.preparation import Source
from pesto_jax.data.releases.propagation import LABELS, without_strays
from pesto_jax.data.releases.reading import Entry, RawThread, columns_of, read_blocks, read_json, visible
from pesto_jax.data.releases.release import Layout
from pesto_jax.data.schema import Row

_ACCOUNT_FOLDERS = ("user_profiles", "user_following", "user_followers")
_ARTICLE = "news content.json"


def matches(folder: Path) -> bool:
    """The crawler's whole output, or one site's folder in it."""
    stories = [f"{sites}{label}/*" for sites in ("", "*/") for label in LABELS]
    return any(any(folder.glob(f"{story}/{content}")) for story in stories for content in ("tweets", _ARTICLE))


def source(folder: Path) -> Source:
    if any((folder / label).is_dir() for label in LABELS):
        top, sites = folder.parent, [folder]
    else:
        top, sites = folder, sorted({path.parent for label in LABELS for path in visible(folder, f"*/{label}")})

    def blocks() -> Iterator[Block]:
        stories = [path for site in sites for label in LABELS for path in visible(site / label, "*/")]
        entries = [Entry(path.name, path, label=path.parent.name) for path in stories]
        return read_blocks(folder, entries, lambda entry: _read_story(entry, top))

    return Source(folder.name, [*sites, *(top / name for name in _ACCOUNT_FOLDERS)], blocks)


def _read_story(entry: Entry, top: Path) -> RawThread:
    rows = _tweets(entry)
    authors = {row["user_id"] for row in rows if row["user_id"].isdecimal()}
    profiles = {user: read_json(file, user_row) for user, file in _account_files(top / "user_profiles", authors)}
    for row in rows:
        # The profile inside a tweet comes first, as every author has one.
        row |= {key: value for key, value in profiles.get(row["user_id"], {}).items() if row[key] is None}

    # The article's own date is often absent or wrong, so the source takes its first tweet's.
    file = entry.path / _ARTICLE
    article = read_json(file, _article_row) if file.exists() else {}
    repairs = Counter({"sources with no text": int(not article.get("text"))})
    if not rows and not article:
        return RawThread({}, repairs=repairs)
    source = article | {"post_id": entry.id, "is_source": 1, "post_type": "news", "created_at": None}
    posts = columns_of([source, *rows])
    posts["created_at"] = without_strays(np.array(posts["created_at"], float), repairs).tolist()
    return RawThread(posts, list(_follows(top, authors)), repairs)


def _tweets(entry: Entry) -> list[Row]:
    rows = [read_json(file, tweet_row) for file in visible(entry.path, "tweets/*.json")]
    collected = {row["post_id"] for row in rows}
    for row in rows:
        if row["parent_id"] not in collected:
            row["parent_id"] = entry.id  # it was collected because it links to the article
    for file in visible(entry.path, "retweets/*.json"):
        retweets = read_json(file, lambda found: [tweet_row(tweet) for tweet in found["retweets"]])
        rows += (row | {"parent_id": file.stem, "post_type": "repost"} for row in retweets)
    return rows


def _article_row(article: Json) -> Row:
    return {"text": (article.get("title") or "").strip(), "url": article.get("url")}


def _follows(top: Path, authors: set[str]) -> Iterator[Row]:
    for user, file in _account_files(top / "user_following", authors):
        yield from ({"follower_id": user, "followee_id": other} for other in authors & _listed(file, "following"))
    for user, file in _account_files(top / "user_followers", authors):
        yield from ({"follower_id": other, "followee_id": user} for other in authors & _listed(file, "followers"))


def _listed(file: Path, key: str) -> set[str]:
    return read_json(file, lambda found: set(map(str, found[key] or ())))


def _account_files(folder: Path, users: set[str]) -> Iterator[tuple[str, Path]]:
    return ((user, file) for user in users if (file := folder / f"{user}.json").exists())


LAYOUT = Layout("the output of FakeNewsNet's crawler", matches, source)
