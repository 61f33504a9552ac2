"""Responses of Bluesky's app.bsky lexicons: threads, posts, profiles, reposts and follows."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from pesto_jax.data.platforms.collection import Collection, Listing
from pesto_jax.data.platforms.values import iso_time, required_id
from pesto_jax.data.schema import Row

MARKS = frozenset(("did", "$type", "py_type"))
_ACCOUNT_LISTS = {"follows": "following", "followers": "followers", "repostedBy": "reposts"}
_PRIVATE = "!no-unauthenticated"


def recognises(item: dict[str, Any]) -> bool:
    return (
        _is_node(item.get("thread", item))
        or _is_post(item)
        or ("did" in item and "handle" in item and "text" not in item)
        or isinstance(item.get("profiles"), list)
        or (isinstance(item.get("posts"), list) and all(map(_is_post, item["posts"][:1])))
        or (("subject" in item or "uri" in item) and any(isinstance(_get(item, key), list) for key in _ACCOUNT_LISTS))
    )


def read(item: dict[str, Any], file: Path, found: Collection) -> None:
    if _is_node(thread := item.get("thread", item)):
        _read_thread(thread, found)
    elif _is_post(item):
        _add_post(item, found)
    elif "posts" in item:
        found.repairs["empty pages"] += not item["posts"]
        for post in item["posts"]:
            _add_post(post, found)
    elif "did" in item or "profiles" in item:
        for profile in item.get("profiles", [item]):
            found.add_profile(_profile(profile))
    else:
        _read_accounts(item, found)


def _is_post(item: Any) -> bool:
    return isinstance(item, dict) and "uri" in item and isinstance(item.get("record"), dict) and "author" in item


def _is_node(item: Any) -> bool:
    """A threadViewPost, or the notFoundPost or blockedPost that stands in for one."""
    if not isinstance(item, dict):
        return False
    if isinstance(item.get("post"), dict):
        return "uri" in item["post"]
    return "uri" in item and bool(_get(item, "notFound") or item.get("blocked"))


def _read_thread(anchor: dict[str, Any], found: Collection) -> None:
    if "post" not in anchor:
        raise ValueError(f"Bluesky says that {anchor['uri']} is {'blocked' if anchor.get('blocked') else 'deleted'}")
    pending = [anchor]
    while pending:
        node = pending.pop()
        if "post" in node:
            _add_post(node["post"], found, leads=1)
            pending += node.get("replies") or ()
            pending += [node["parent"]] if node.get("parent") else []
        else:
            found.repairs["deleted or blocked posts, left out"] += 1


def _add_post(post: dict[str, Any], found: Collection, leads: int = 0) -> None:
    uri, record, author = required_id(post, "uri"), post["record"], post["author"]
    reply, embed = record.get("reply"), record.get("embed") or {}
    parent, root = (reply["parent"]["uri"], reply["root"]["uri"]) if reply else ("", "")
    quoted = embed.get("record") or {}
    quoted = quoted.get("record", quoted).get("uri") or ""  # a level deeper when there is media too
    quoted = quoted if "/app.bsky.feed.post/" in quoted else ""  # feeds and lists are embedded the same way
    row = {
        "post_id": uri,
        "parent_id": parent,
        "root": root,
        "quoted": quoted,
        "leads": leads,
        "post_type": "reply" if reply else "quote" if quoted else "post",
        # createdAt is whatever the author's app says. indexedAt is one server's clock for the whole thread.
        "created_at": iso_time(_get(post, "indexedAt") or _get(record, "createdAt")),
        "text": record["text"],
        "url": _link(uri, author.get("handle")),
        "repost_count": _get(post, "repostCount"),
        "reply_count": _get(post, "replyCount"),
        "like_count": _get(post, "likeCount"),
        "quote_count": _get(post, "quoteCount"),
        "has_images": float(not (embed.get("media") or embed).keys().isdisjoint(("images", "video"))),
    } | _profile(author)
    found.add_post(row | {"user_private": 1} if _is_private(post) else row)
    if root:
        found.placeholders[root] = {"post_id": root, "url": _link(root)}


def _read_accounts(page: dict[str, Any], found: Collection) -> None:
    key = next(key for key in _ACCOUNT_LISTS if isinstance(_get(page, key), list))
    if "subject" in page:
        found.add_profile(_profile(page["subject"]))
    subject = required_id(page["subject"], "did") if "subject" in page else required_id(page, "uri")
    listing = Listing(_ACCOUNT_LISTS[key], subject)
    found.repairs["empty pages"] += not _get(page, key)
    for account in _get(page, key):
        found.add_profile(_profile(account))
        found.add_listed(listing, required_id(account, "did"))


def _profile(account: dict[str, Any]) -> Row:
    verification = account.get("verification")
    return {
        "user_id": required_id(account, "did"),
        "user_description": account.get("description"),
        "user_verified": float(_get(verification, "verifiedStatus") == "valid") if verification else None,
        "user_followers": _get(account, "followersCount"),
        "user_following": _get(account, "followsCount"),
        "user_posts": _get(account, "postsCount"),
        "user_created_at": _joined(account),
        "user_private": float(_is_private(account)),
    }


def _joined(account: dict[str, Any]) -> float | None:
    time = iso_time(_get(account, "createdAt"))
    return time if time and time > 0 else None  # a date that the server lacks comes as the year 1 or 1970


def _is_private(item: dict[str, Any]) -> bool:
    return any(label["val"] == _PRIVATE and not label.get("neg") for label in item.get("labels") or ())


def _link(uri: str, handle: str | None = None) -> str:
    if not (parts := re.fullmatch(r"at://([^/]+)/[^/]+/([^/]+)", uri)):
        raise ValueError(f"{uri!r:.80} is not the at:// address of a post")
    return f"https://bsky.app/profile/{parts[1] if handle in (None, '', 'handle.invalid') else handle}/post/{parts[2]}"


def _get(item: dict[str, Any], key: str) -> Any:
    """The atproto package for Python saves replyCount as reply_count."""
    return item[key] if key in item else item.get(_snake_case(key))


@cache
def _snake_case(key: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", key)
