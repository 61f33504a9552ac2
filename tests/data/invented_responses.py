"""Invented responses, in each platform's own form. Times are seconds after NOON."""

import json
from datetime import UTC, datetime

from tests.data.invented import NOON, write


def save(path, *responses):
    write(path, "".join(json.dumps(response) + "\n" for response in responses))
    return path


def tree(thread):
    """Each post's parent, by id."""
    return {
        post: thread.posts.id[parent] for post, parent in zip(thread.posts.id[1:], thread.posts.parent[1:], strict=True)
    }


def edges(thread):
    return thread.users.id[thread.follows].tolist()


def iso(seconds):
    return datetime.fromtimestamp(NOON + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")


def x_user(number, **more):
    counts = {"followers_count": 10 * number, "following_count": 2, "tweet_count": 3, "listed_count": 4}
    return {"id": str(number), "username": f"user{number}", "public_metrics": counts, "protected": False, **more}


def x_post(number, text="words", *, root=None, replies=0, more=None, **links):
    """Its author and time are its number."""
    return {
        "id": str(number),
        "text": text,
        "author_id": str(number),
        "created_at": iso(number),
        "conversation_id": str(root or number),
        "public_metrics": {"retweet_count": 1, "reply_count": replies, "like_count": 2, "quote_count": 0},
        "referenced_tweets": [{"type": kind, "id": str(other)} for kind, other in links.items()],
    } | (more or {})


def x_page(data, tweets=(), users=(), url=""):
    includes = {"tweets": list(tweets), "users": list(users)}
    return {"data": data, "includes": includes, "meta": {"result_count": len(data)}, "__twarc": {"url": url}}


def at(number):
    return f"at://did:example:{number}/app.bsky.feed.post/key{number}"


def sky_account(number, **more):
    return {"did": f"did:example:{number}", "handle": f"user{number}.example", **more}


def sky_post(number, parent=None, replies=(), *, text="words", count=None, root=1, record=None, author=None):
    reply = {"reply": {"parent": {"uri": at(parent)}, "root": {"uri": at(root)}}} if parent else {}
    post = {
        "uri": at(number),
        "author": sky_account(number, **author or {}),
        "record": {"$type": "app.bsky.feed.post", "text": text, "createdAt": iso(-9999), **reply, **(record or {})},
        "indexedAt": iso(number),
        "replyCount": len(replies) if count is None else count,
    }
    return {"$type": "app.bsky.feed.defs#threadViewPost", "post": post, "replies": list(replies)}


def toot_uri(number):
    return f"https://birds.example/users/user{number}/statuses/{number}"


def toot_account(number, **more):
    name = f"user{number}"
    return {"id": str(number), "username": name, "acct": name, "url": f"https://birds.example/@{name}", **more}


def toot(number, parent=None, *, shift=0, **more):
    """`shift` gives the ids that another server would."""
    return {
        "id": str(number + shift),
        "uri": toot_uri(number),
        "url": f"https://birds.example/@user{number}/{number}",
        "in_reply_to_id": parent and str(parent + shift),
        "created_at": iso(number),
        "content": "<p>words</p>",
        "visibility": "public",
        "replies_count": 0,
        "account": toot_account(number),
        **more,
    }


def context(*descendants, ancestors=()):
    return {"ancestors": list(ancestors), "descendants": list(descendants)}


def listing(*things):
    return {"kind": "Listing", "data": {"children": list(things)}}


def submission(comments=0, **more):
    data = {"id": "abc", "title": "Pier moved", "selftext": "", "author": "ann", "created_utc": NOON, "created": 1}
    return {"kind": "t3", "data": data | {"permalink": "/r/piers/comments/abc/pier/", "num_comments": comments} | more}


def comment(number, parent=None, *replies, **more):
    data = {
        "id": f"c{number}",
        "parent_id": f"t1_c{parent}" if parent else "t3_abc",
        "link_id": "t3_abc",
        "author": f"user{number}",
        "body": "words",
        "created_utc": NOON + number,
        "replies": listing(*replies) if replies else "",
    }
    return {"kind": "t1", "data": data | more}
