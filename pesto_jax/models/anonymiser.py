"""Takes out of threads what no model may learn, so that no checkpoint can hold it and no model has to take care."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from pesto_jax.threads import Columns, Strings, Thread, Threads, Users

HANDLE = "@user"
_SPACED_LETTER = r"[^\W\u0e00-\u109f\u3040-\u9fff]"  # in Chinese or Thai, a Latin handle runs into the next word
_LINK_OR_HANDLE = re.compile(
    rf"""
    (?P<site> https?://[^/\s?\#@]+ ) \S*                          # a link's path often names an account
    | (?<![a-z0-9._+-]) [a-z0-9][a-z0-9._+-]* @ [\w-]+ (?: \.[a-z0-9-]+ )+  # an e-mail address
    | [@＠] {_SPACED_LETTER} (?: (?: [.@] | -* ) {_SPACED_LETTER} )*         # a handle, with any domain
    | [@＠] \w{{1,30}}
    | (?<![\w/]) /?u/[\w-]+                                       # Reddit's way
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PREFIX_AND_NUMBER = re.compile(r"(\D*)(\d{1,7})")  # platforms' own numbers are longer
_SMALL_NUMBER_OR_NONE = re.compile(r"\d{0,5}")
_SPARSEST_NUMBERING = 20  # user_1 to user_N are a numbering if a table has one in so many of them


@dataclass(frozen=True)
class Anonymiser:
    """Applied to every thread that a model reads, in training and in scoring."""

    keeps_accounts: bool
    # Accounts 1, 2 and 3 are other people in the next table, so only threads with these fingerprints keep theirs.
    numbered_table: Collection[str] | None = None

    def __call__(self, threads: Threads) -> Threads:
        """Each is anonymised as it is decoded."""
        keeps = dict(zip(threads.table.index, self._keeps_accounts(threads), strict=True))
        table = threads.table.assign(source_text=threads.table["source_text"].map(without_handles))
        return replace(threads, table=table, decode=lambda key: self._anonymous(threads.decode(key), keeps[key]))

    def each(self, threads: Threads) -> Iterator[Thread]:
        return map(self._anonymous, threads, self._keeps_accounts(threads))

    def _keeps_accounts(self, threads: Threads) -> list[bool]:
        if self.numbered_table is None:
            return [self.keeps_accounts] * len(threads)
        return [fingerprint in self.numbered_table for fingerprint in threads.fingerprints()]

    def _anonymous(self, thread: Thread, keeps_accounts: bool) -> Thread:
        ids = thread.users.id
        # A platform's oldest accounts have such ids too, but a thread with no others is from a numbered table.
        is_only_numbered = self.numbered_table is None and all(map(_SMALL_NUMBER_OR_NONE.fullmatch, ids))
        if (not keeps_accounts or is_only_numbered) and any(ids):
            ids = np.full(len(ids), "", object)
        posts = _with_columns(thread.posts, text=_each_without_handles(thread.posts.text))
        users = _with_columns(thread.users, id=ids, description=_each_without_handles(thread.users.description))
        return thread if posts is thread.posts and users is thread.users else replace(thread, posts=posts, users=users)


def _with_columns[C: Columns](record: C, **columns: Strings) -> C:
    """The record itself if these are its own columns, since copying is most of the work on a short thread."""
    own = vars(record)
    return record if all(own[name] is column for name, column in columns.items()) else type(record)(**own | columns)


def _each_without_handles(texts: Strings) -> Strings:
    given = texts.tolist()
    changed = list(map(without_handles, given)) if any(given) else given
    return texts if changed == given else np.array(changed, object)


@lru_cache(300_000)
def without_handles(text: str) -> str:
    """With HANDLE for each handle and e-mail address, and only the site of each link."""
    if "@" not in text and "/" not in text and "＠" not in text:
        return text
    return _LINK_OR_HANDLE.sub(lambda match: match["site"] or HANDLE, text)


def are_numbered(ids: Collection[str]) -> bool:
    """Whether most of these distinct accounts are only counted off, as 1, 2, 3 or user_1, user_2, user_3."""
    matches = [match for match in map(_PREFIX_AND_NUMBER.fullmatch, ids) if match]
    highest = _SPARSEST_NUMBERING * len(ids)
    prefixes = Counter(match[1] for match in matches if not match[1] or int(match[2]) <= highest)
    numbered = sum(count for prefix, count in prefixes.items() if count > 2 or not prefix)
    letters = sum(len(name) == 1 and name.isalpha() for name in ids)
    return 2 * (numbered + letters) > len(ids)


def private_account_remover(threads: Threads) -> Callable[[Threads], Threads]:
    """For training: an account that asks in any of these threads not to be shown loses its id and its profile."""
    asking = {name for thread in threads for name in thread.users.id[thread.users.private == 1]} - {""}

    def remove(thread: Thread) -> Thread:
        is_private = thread.users.private == 1
        if asking:
            is_private |= [name in asking for name in thread.users.id]
        return replace(thread, users=made_unknown(thread.users, is_private)) if is_private.any() else thread

    return lambda part: replace(part, decode=lambda key: remove(part.decode(key)))


def made_unknown(users: Users, rows: list[int] | np.ndarray) -> Users:
    """With no id and no profile in these rows."""
    columns = {name: column.copy() for name, column in vars(users).items()}
    for column in columns.values():
        column[rows] = "" if column.dtype == object else np.nan
    return Users(**columns)
