"""Submissions and comments of Reddit's API."""

from pathlib import Path
from typing import Any
from xml.sax.saxutils import unescape  # Reddit escapes only &, < and >

from pesto_jax.data.platforms.collection import Collection
from pesto_jax.data.platforms.values import required_id
from pesto_jax.data.schema import Row

MARKS = frozenset(("subreddit_id", "modhash", "created_utc"))
_GONE = ("[deleted]", "[removed]")


def recognises(item: dict[str, Any]) -> bool:
    """A thing in its `kind` wrapper, a response of /api/morechildren, or a bare item as archives keep them."""
    wrapped = item.get("kind") in ("Listing", "t1", "t2", "t3", "more") and isinstance(item.get("data"), dict)
    bare = "created_utc" in item and ("link_id" in item or "selftext" in item) and not item.keys() & {"text", "label"}
    return wrapped or bare or (isinstance(item.get("json"), dict) and "data" in item["json"])


def read(item: dict[str, Any], file: Path, found: Collection) -> None:
    pending = list(item["json"]["data"]["things"]) if "json" in item else [item]
    while pending:
        thing = pending.pop()
        kind, data = thing.get("kind"), thing.get("data", thing)
        if kind == "Listing":
            pending += data["children"]
        elif kind == "more":
            found.repairs["links to more comments, not followed"] += 1
        elif kind == "t2":
            found.add_profile(_profile(data))
        elif kind in ("t1", "t3", None):
            _add_post(data, found)
            pending += [data["replies"]] if data.get("replies") else []  # "" where there are none
        else:
            found.repairs["listed things that are neither posts nor accounts, left out"] += 1


def _add_post(item: dict[str, Any], found: Collection) -> None:
    row = item_row(item) | {"user_private": float(item.get("subreddit_type") == "private")}
    found.repairs["deleted posts, kept without their text"] += item.get("body", item.get("selftext")) in _GONE
    if row["post_type"] == "post":
        row["counts_thread"] = 1
    else:
        root = row["root"] = required_id(item, "link_id").removeprefix("t3_")
        found.placeholders[root] = {"post_id": root, "url": f"https://www.reddit.com/comments/{root}/"}
    found.add_post(row)


def _profile(account: dict[str, Any]) -> Row:
    return {
        "user_id": account["name"],
        "user_description": unescape((account.get("subreddit") or {}).get("public_description") or ""),
        "user_created_at": _created(account),
    }


def _created(item: dict[str, Any]) -> float | None:
    """`created` is in another time zone. No time in seconds is as large as one that pandas saved in milliseconds."""
    time = float(item.get("created_utc") or 0)
    return (time / 1000 if time > 1e11 else time) or None


def item_row(item: dict[str, Any]) -> Row:
    """Takes a submission, a comment or a stub, bare, in its `kind` wrapper, or first in a listing.

    Ids lose their "t1_" or "t3_". A deleted author or text is unknown, and a stub has only its place in the tree.
    """
    if item.get("kind") == "Listing":
        item = item["data"]["children"][0]
    item = item.get("data", item)
    is_submission = "title" in item
    parts = (item["title"], item.get("selftext")) if is_submission else (item.get("body"),)
    text = "\n\n".join(part for part in parts if part and part not in _GONE)
    is_raw = (item.get("body_html") or item.get("selftext_html") or "").startswith("<")  # fetched with raw_json=1
    return {
        "post_id": required_id(item),
        "parent_id": (item.get("parent_id") or "").rpartition("_")[2],
        "post_type": "post" if is_submission else "reply",
        "user_id": None if item.get("author") in _GONE else item.get("author"),
        "created_at": _created(item),
        "text": text if is_raw else unescape(text),
        "url": f"https://www.reddit.com{item['permalink']}" if item.get("permalink") else None,
        "like_count": item.get("score"),
        "reply_count": item.get("num_comments"),
        "repost_count": item.get("num_crossposts"),
    }
