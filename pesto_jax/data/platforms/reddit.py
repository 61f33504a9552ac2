"""Submissions and comments of Reddit's API."""

from typing import Any
from xml.sax.saxutils import unescape  # Reddit escapes only &, < and >

from pesto_jax.data.schema import Row

_GONE = ("[deleted]", "[removed]")


def item_row(item: dict[str, Any]) -> Row:
    """Takes a submission, a comment or a stub, bare, in its `kind` wrapper, or first in a listing.

    Ids lose their "t1_" or "t3_". A deleted author or text is unknown, and a stub has only its place in the tree.
    """
    if item.get("kind") == "Listing":
        item = item["data"]["children"][0]
    item = item.get("data", item)
    is_submission = "title" in item
    parts = (item["title"], item.get("selftext")) if is_submission else (item.get("body"),)
    return {
        "post_id": item["id"],
        "parent_id": (item.get("parent_id") or "").rpartition("_")[2],
        "post_type": "post" if is_submission else "reply",
        "user_id": None if item.get("author") in _GONE else item.get("author"),
        "created_at": float(item["created_utc"]) if item.get("created_utc") else None,
        "text": unescape("\n\n".join(part for part in parts if part and part not in _GONE)),
        "url": f"https://www.reddit.com{item['permalink']}" if item.get("permalink") else None,
        "like_count": item.get("score"),
        "reply_count": item.get("num_comments"),
        "repost_count": item.get("num_crossposts"),
    }
