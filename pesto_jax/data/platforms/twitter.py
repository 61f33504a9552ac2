"""Responses of X's API: v2 as it comes or as twarc2 flattens it, and v1.1."""

from pathlib import Path
from typing import Any
from xml.sax.saxutils import unescape  # X escapes only &, < and >

from pesto_jax.data.platforms import twitter_v1
from pesto_jax.data.platforms.collection import Collection, Listing
from pesto_jax.data.platforms.values import flag, identifier, iso_time, required_id
from pesto_jax.data.schema import Row

_RENAMED = {  # newer versions of the API say "post"
    "edit_history_tweet_ids": "edit_history_post_ids",
    "referenced_tweets": "referenced_posts",
    "note_tweet": "note_post",
    "tweets": "posts",
    "tweet_count": "post_count",
    "retweet_count": "repost_count",
}
_V2_LINKS = ("edit_history_tweet_ids", "referenced_tweets")
_V2_FIELDS = frozenset((*_V2_LINKS, *(_RENAMED[key] for key in _V2_LINKS), "public_metrics", "__twarc"))
_V1_LISTS = ("statuses", "retweets", "users", "ids")
_V1_NOTICES = frozenset(("delete", "limit", "scrub_geo", "status_withheld", "user_withheld", "warning", "disconnect"))
_TABLE_COLUMNS = ("thread_id", "parent_id", "label")  # a user's own table may borrow v2's plainer names
MARKS = _V2_FIELDS | {"data", "conversation_id", "id_str", "result_count", "ids"}


def recognises(item: dict[str, Any]) -> bool:
    return _is_v2_page(item) or _is_v2(item) or _is_v1(item) or _is_v1_page(item) or _is_notice(item)


def read(item: dict[str, Any], file: Path, found: Collection) -> None:
    if _is_v2_page(item):
        _read_page(item, file, found)
    elif _is_v1(item):
        _read_v1(item, file, found)
    elif _is_v2(item):
        _read_page({"data": item, "__twarc": item.get("__twarc")}, file, found)
    elif _is_notice(item):
        found.repairs["notices in a stream, passed over"] += 1
    else:
        entries = next(item[key] for key in _V1_LISTS if key in item)
        found.repairs["empty pages"] += not entries
        for entry in entries:
            _read_v1(entry if isinstance(entry, dict) else {"id": entry}, file, found)


def _is_v2_page(item: dict[str, Any]) -> bool:
    if isinstance(item.get("meta"), dict) and "result_count" in item["meta"]:
        return True
    first = next(iter(data), None) if isinstance(data := item.get("data"), list) else data
    if not isinstance(first, dict) or not first.keys().isdisjoint(_TABLE_COLUMNS):
        return False
    # pandas also writes a table's rows under "data", beside "schema".
    return "id" in first and ("text" in first or "username" in first) and "schema" not in item


def _is_v2(item: dict[str, Any]) -> bool:
    if "id" not in item or not ("text" in item or "username" in item):
        return False
    named_like_v2 = "conversation_id" in item and "author_id" in item and item.keys().isdisjoint(_TABLE_COLUMNS)
    return named_like_v2 or not _V2_FIELDS.isdisjoint(item)


def _is_v1(item: dict[str, Any]) -> bool:
    if isinstance(item.get("user"), dict):
        return "id_str" in item or "in_reply_to_status_id" in item or "screen_name" in item["user"]
    return "screen_name" in item and "friends_count" in item and "text" not in item


def _is_v1_page(item: dict[str, Any]) -> bool:
    paged = len(item) == 1 or "next_cursor" in item or "search_metadata" in item
    return paged and any(isinstance(item.get(key), list) for key in _V1_LISTS)


def _is_notice(item: dict[str, Any]) -> bool:
    return len(item) == 1 and not _V1_NOTICES.isdisjoint(item)


def _read_page(page: dict[str, Any], file: Path, found: Collection) -> None:
    data, includes = page.get("data") or [], page.get("includes") or {}
    url = (page.get("__twarc") or {}).get("url") or ""
    users = {identifier(user["id"]): user for user in includes.get("users") or ()}
    found.repairs["empty pages"] += not data
    found.repairs["posts and accounts that X reports as unavailable"] += len(page.get("errors") or ())
    for tweet in _get(includes, "tweets") or ():
        _add_tweet(tweet, users, found, embedded=True)
    for item in data if isinstance(data, list) else [data]:
        if "username" in item and "text" not in item:
            _add_account(_profile(item), Listing.of(file, url), found)
        else:
            row = _add_tweet(item, users, found, embedded=False)
            if "/quote_tweets" in url and row["quoted"] in found.posts:
                found.collected.add(row["quoted"])  # its quotes were asked for, so it is the thread


def _add_tweet(tweet: dict[str, Any], users: dict[str, Any], found: Collection, *, embedded: bool) -> Row:
    links = {}
    for other in _get(tweet, "referenced_tweets") or ():
        links[other["type"]] = required_id(other)
        if "text" in other:  # twarc2 has flattened it into the link
            _add_tweet(other, users, found, embedded=True)
    # Each edit has a new id, and replies name whichever one they saw.
    shown = required_id(tweet)
    post, *edits = map(identifier, _get(tweet, "edit_history_tweet_ids") or [shown])
    found.versions |= dict.fromkeys(edits, post)
    conversation = identifier(tweet.get("conversation_id"))
    if parent := links.get("retweeted"):
        kind, root = "repost", parent  # its conversation_id is its own id
    elif (parent := links.get("replied_to", "")) or conversation not in ("", post, *edits):
        kind, root = "reply", conversation or parent
    else:
        kind, root = "quote" if "quoted" in links else "post", ""
    author = tweet.get("author") or users.get(identifier(tweet.get("author_id"))) or {"id": tweet.get("author_id")}
    counts = tweet.get("public_metrics") or {}
    row = {
        "post_id": post,
        "parent_id": parent,
        "root": root,
        "quoted": links.get("quoted"),
        "post_type": kind,
        "created_at": (not edits and iso_time(tweet.get("created_at"))) or _time_of(post),
        "text": unescape((_get(tweet, "note_tweet") or {}).get("text") or tweet["text"]),
        "url": twitter_v1.tweet_url(shown, author.get("username") or tweet.get("username")),
        "repost_count": _get(counts, "retweet_count"),
        "reply_count": counts.get("reply_count"),
        "like_count": counts.get("like_count"),
        "quote_count": counts.get("quote_count"),
        "has_images": float("media_keys" in (tweet.get("attachments") or ())),
    } | _profile(author)
    _add(row, found, embedded=embedded)
    return row


def _profile(user: dict[str, Any]) -> Row:
    counts = user.get("public_metrics") or {}
    return {
        "user_id": identifier(user.get("id")),
        "user_description": user.get("description"),
        "user_verified": flag(user.get("verified")),
        "user_followers": counts.get("followers_count"),
        "user_following": counts.get("following_count"),
        "user_posts": _get(counts, "tweet_count"),
        "user_lists": counts.get("listed_count"),
        "user_created_at": iso_time(user.get("created_at")),
        "user_private": flag(user.get("protected")),
    }


def _read_v1(item: dict[str, Any], file: Path, found: Collection, *, embedded: bool = False) -> None:
    if "text" not in item and "full_text" not in item and "user" not in item:
        _add_account(twitter_v1.user_row(item), Listing.of(file), found)
        return
    for key in ("retweeted_status", "quoted_status"):
        if item.get(key):
            _read_v1(item[key], file, found, embedded=True)
    row = twitter_v1.tweet_row(item)
    row |= {"quoted": row["parent_id"], "parent_id": ""} if row["post_type"] == "quote" else {"root": row["parent_id"]}
    cut_short = item.get("truncated") and "extended_tweet" not in item
    found.repairs["texts that X cut short, kept as they are"] += bool(cut_short and not embedded)
    _add(row, found, embedded=embedded)


def _add(row: Row, found: Collection, *, embedded: bool) -> None:
    found.add_post(row, embedded=embedded)
    if (root := row.get("root")) and root not in found.placeholders:
        found.placeholders[root] = {"post_id": root, "created_at": _time_of(root), "url": twitter_v1.tweet_url(root)}


def _add_account(profile: Row, listing: Listing | None, found: Collection) -> None:
    found.add_profile(profile)
    found.add_listed(listing, profile["user_id"])


def _get(item: dict[str, Any], key: str) -> Any:
    return item[key] if key in item else item.get(_RENAMED[key])


def _time_of(post: str) -> float | None:
    return twitter_v1.time_of_id(int(post)) if post.isdecimal() else None
