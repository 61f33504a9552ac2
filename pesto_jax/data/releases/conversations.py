"""A conversation's folder, as all releases of PHEME and RumourEval lay it out."""

from collections import Counter
from collections.abc import Iterator

import orjson

from pesto_jax.data.json_values import Json
from pesto_jax.data.platforms import reddit, twitter_v1
from pesto_jax.data.releases.reading import Entry, RawThread, columns_of, read_json, read_lines, visible
from pesto_jax.data.schema import Row
from pesto_jax.errors import PestoError

FIGSHARE = "https://ndownloader.figshare.com/files"
POST_COLUMNS = ("repost_count", "reply_count", "like_count", "has_images")
USER_COLUMNS = ("description", "verified", "followers", "following", "posts", "lists", "created_at", "private")
FOLLOWS_FILE = "who-follows-whom.dat"


def read_conversation(entry: Entry) -> RawThread:
    folder, repairs = entry.path, Counter[str]()
    sources = [read_json(file, _post_row) for file in visible(folder, "source-tweet*/*.json")]
    if not sources:
        raise PestoError(f"{folder} has no source-tweets/*.json. Restore it from the release, or remove the folder.")
    source = next((row for row in sources if row["post_id"] == entry.id), sources[0])
    source["is_source"] = 1

    reply_files = [*visible(folder / "reactions", "*.json"), *visible(folder / "replies", "*.json")]
    replies = [read_json(file, _post_row) for file in reply_files]
    repairs["replies that are stubs, kept with no text"] += sum(row["created_at"] is None for row in replies)
    for row in replies:
        if row["post_type"] == "post" and row["post_id"] != source["post_id"]:
            row["post_type"] = "reply"  # it has lost its link, but the release says what it is

    posts, follows = [*sources, *replies], []
    if (file := folder / "structure.json").exists():
        posts += _missing_links(posts, read_json(file, lambda tree: set(_links(tree))), repairs)
    if (file := folder / "retweets.json").exists():
        posts += read_lines(file, lambda line: _retweet_row(line, source), may_be_empty=True)
    if (file := folder / FOLLOWS_FILE).exists():
        follows = read_lines(file, _follow_row, may_be_empty=True)
    return RawThread(columns_of(posts), follows, repairs)


def _missing_links(posts: list[Row], links: set[tuple[str, str]], repairs: Counter[str]) -> list[Row]:
    """A post's own link comes from the platform, so structure.json places only those whose parent is not there."""
    own_parent = {row["post_id"]: row["parent_id"] for row in posts}
    listed = {child for _, child in links}
    disputed = [(parent, child) for parent, child in links if parent and own_parent.get(child, parent) != parent]
    repairs["posts whose parent structure.json disputes, their own preferred"] += len(disputed)
    repairs["posts missing from structure.json, placed by their own parent"] += len(own_parent.keys() - listed)
    repairs["posts found only in structure.json, left out"] += len(listed - own_parent.keys())
    repairs["structures with several roots, joined"] += sum(not parent for parent, _ in links) > 1
    return [
        {"post_id": child, "parent_id": parent} for parent, child in disputed if own_parent[child] not in own_parent
    ]


def _post_row(item: Json) -> Row:
    return reddit.item_row(item) if "data" in item else twitter_v1.tweet_row(item)


def _retweet_row(line: str, source: Row) -> Row:
    row = twitter_v1.tweet_row(orjson.loads(line))
    return row | {"parent_id": source["post_id"], "post_type": "repost", "text": source["text"]}


def _follow_row(line: str) -> Row:
    follower, followee = (str(int(account)) for account in line.split())
    return {"follower_id": follower, "followee_id": followee}


def _links(structure: Json) -> Iterator[tuple[str, str]]:
    """Parents and children. A root's parent is "", and a post with no replies maps to an empty list."""
    pending = [("", structure)]
    while pending:
        parent, children = pending.pop()
        for child, below in (children or {}).items():
            yield parent, child
            pending.append((child, below))
