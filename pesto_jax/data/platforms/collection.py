"""What responses hold, before anyone knows which thread each post belongs to."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pesto_jax.data.schema import Row

FLAGS = ("leads", "counts_thread")
_RELATIONS = {
    "following": "following",
    "friends": "following",
    "followers": "followers",
    "reblogged_by": "reposts",
    "retweeted_by": "reposts",
    "retweeters": "reposts",
}
_LIST_NAME = re.compile(rf"(?i:({'|'.join(_RELATIONS)}))[_-]([A-Za-z0-9]+)")
_LIST_URL = re.compile(rf"/(\d+)/({'|'.join(_RELATIONS)})\b")


class Listing(NamedTuple):
    """What a list of accounts means: whom `subject` follows, who follows it, or who reposted it."""

    relation: str
    subject: str

    @classmethod
    def of(cls, file: Path, url: str = "") -> "Listing | None":
        """From the address that was fetched, or else a name such as following_123.json or following_123/2.json."""
        if match := _LIST_URL.search(url):
            return cls(_RELATIONS[match[2]], match[1])
        if match := _LIST_NAME.search(file.name) or _LIST_NAME.fullmatch(file.parent.name):
            return cls(_RELATIONS[match[1].lower()], match[2])
        return None


@dataclass
class Collection:
    """Rows of the posts table with no thread yet. Adding to it in any order gives the same result.

    A row may also have these keys, which only `linking` reads:
        root: a post further up its conversation, for when its parent is absent.
        quoted: the post that it quotes.
        leads: 1 if it was fetched as a thread of its own.
        counts_thread: 1 if its `reply_count` covers the whole thread, and not only direct replies.
    """

    posts: dict[str, Row] = field(default_factory=dict)
    collected: set[str] = field(default_factory=set)  # the other posts came embedded in these
    placeholders: dict[str, Row] = field(default_factory=dict)  # what an id alone says about a root
    versions: dict[str, str] = field(default_factory=dict)  # the id of an edit, and the id of its original
    profiles: dict[str, Row] = field(default_factory=dict)
    reposts: set[tuple[str, str]] = field(default_factory=set)  # post and account
    follows: set[tuple[str, str]] = field(default_factory=set)  # follower and followee
    repairs: Counter[str] = field(default_factory=Counter)
    # Ids that mean something on one server only, and the steps that wait until those of every file are known.
    local_ids: list[tuple[str, str, str]] = field(default_factory=list)  # kind, local id, global id
    waiting: list[Callable[["LocalIds"], None]] = field(default_factory=list)

    def add_post(self, row: Row, *, embedded: bool = False) -> None:
        _merge(self.posts, row["post_id"], row)
        if not embedded:
            self.repairs["repeated posts, merged"] += row["post_id"] in self.collected
            self.collected.add(row["post_id"])

    def add_profile(self, profile: Row) -> None:
        _merge(self.profiles, profile["user_id"], profile)

    def add_listed(self, listing: Listing | None, account: str) -> None:
        if listing is None:
            self.repairs["accounts in a list with no known subject, read as profiles only"] += 1
        elif listing.relation == "reposts":
            self.reposts.add((listing.subject, account))
        else:
            following = listing.relation == "following"
            self.follows.add((listing.subject, account) if following else (account, listing.subject))

    def absorb(self, other: "Collection") -> None:
        for post, row in other.posts.items():
            self.add_post(row, embedded=post not in other.collected)
        for profile in other.profiles.values():
            self.add_profile(profile)
        self.placeholders |= other.placeholders
        self.versions |= other.versions
        self.reposts |= other.reposts
        self.follows |= other.follows
        self.repairs.update(other.repairs)


class LocalIds:
    """Two servers may use one id for different things, so an id is looked up in its file, its folder, and then all."""

    def __init__(self, files: dict[Path, Collection]) -> None:
        self._meanings: dict[tuple[Path | None, str, str], set[str]] = defaultdict(set)
        for file, found in files.items():
            for scope in (file, file.parent, None):
                for kind, local, meaning in found.local_ids:
                    self._meanings[scope, kind, local].add(meaning)

    def find(self, file: Path, kind: str, local: str) -> str:
        """The global id, or "" if no file has it."""
        for scope in (file, file.parent, None):
            if meanings := self._meanings.get((scope, kind, local)):
                if len(meanings) > 1:
                    one, other = sorted(meanings)[:2]
                    raise ValueError(f"{kind} {local} could be {one} or {other}. Give each server's files a folder")
                return next(iter(meanings))
        return ""


def _merge(rows: dict[str, Row], key: str, row: Row) -> None:
    held = rows.setdefault(key, row)
    if held is not row and held != row:
        for column, value in row.items():
            if value is not None and value != (old := held.get(column)):
                held[column] = value if old is None else _later(column, old, value)


def _later(column: str, one: Any, other: Any) -> Any:
    """Responses do not say when they were fetched, but a later snapshot has larger counts and fuller text."""
    if isinstance(one, str):
        return max(one, other, key=lambda text: (len(text), text))
    return min(one, other) if column.endswith("created_at") else max(one, other)
