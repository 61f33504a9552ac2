"""Recognises and reads a file of saved responses, or a folder of them."""

import contextlib
import dataclasses
import json
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from pesto_jax.data import schema
from pesto_jax.data.assembly import assemble
from pesto_jax.data.platforms import bluesky, linking, mastodon, reddit, twitter
from pesto_jax.data.platforms.collection import FLAGS, Collection, LocalIds
from pesto_jax.data.platforms.documents import documents, open_text
from pesto_jax.data.platforms.values import WRONG_FORM
from pesto_jax.errors import PestoError
from pesto_jax.threads import Threads

_PLATFORMS = (twitter, bluesky, mastodon, reddit)  # each has MARKS, recognises and read
_TABLE_COLUMNS = frozenset(("thread_id", "post_id"))
_ERROR_KEYS = frozenset(("error", "errors", "title", "detail", "message", "reason", "status", "type", "__twarc"))
_HEAD = 65_536  # characters, far more than a table's first row
_JSON_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.gz)?$", re.IGNORECASE)
_NUMBERS = frozenset((*(column for column, kind in schema.POSTS.items() if kind == schema.NUMBER), *FLAGS))
_LARGEST_NUMBER = 1e12
_FAULTS = (OSError, EOFError, zlib.error, *WRONG_FORM)


def matches(path: Path) -> bool:
    return any(map(_holds_responses, _files(path, {}))) if path.is_dir() else _holds_responses(path)


def load(path: Path) -> Threads:
    """A folder's bad files are named in `Threads.unread`. A file that is named itself must be good."""
    found, unread = Collection(), dict[Path, str]()
    if path.is_dir():
        everything = list(_files(path, unread))
        files = [file for file in everything if _JSON_NAME.search(file.name) or _holds_responses(file)]
        found.repairs["files that are not JSON, passed over"] += len(everything) - len(files)
    else:
        files = [path]
        with _noting(path, unread):
            files += _partners(path)

    parts = {}
    for file in files:
        if file not in unread:
            with _noting(file, unread):
                parts[file] = _read_file(file)
    ids = LocalIds(parts)
    for file, part in parts.items():
        with _noting(file, unread):
            for step in part.waiting:
                step(ids)
            found.absorb(part)
    parts.clear()

    messages = tuple(message for _, message in sorted(unread.items()))
    if unread and not (path.is_dir() and found.collected):
        more = f" {len(messages) - 1:,} more cannot be read either." if len(messages) > 1 else ""
        raise PestoError(messages[0] + more)
    if not found.collected:
        raise PestoError(
            f"{path} holds no posts, only profiles, lists of accounts or empty pages. "
            "Put it in a folder with the threads that it belongs to, and name that folder."
        )
    posts, follows = linking.tables(found)
    threads = assemble(posts, follows, name=path.name, repairs=found.repairs)
    return dataclasses.replace(threads, unread=messages)


def _files(folder: Path, unread: dict[Path, str]) -> Iterator[Path]:
    """At any depth and through links, without hidden files and what macOS adds to archives."""
    pending, seen = [folder], {folder}
    while pending:
        entries = []
        with _noting(parent := pending.pop(), unread):
            entries = sorted(entry for entry in parent.iterdir() if not entry.name.startswith((".", "__MACOSX")))
        for entry in entries:
            if not os.path.isdir(entry):  # noqa: PTH112 (Path.is_dir raises where permission is lacking)
                yield entry
            elif (target := entry.resolve()) not in seen:
                seen.add(target)
                pending.append(entry)


def _head(file: Path) -> str:
    """The start of the first object in a file, which may be a large table."""
    with contextlib.suppress(*_FAULTS):
        if file.is_file():  # looking at a pipe would use it up
            with open_text(file, errors="replace") as stream:
                head = stream.read(_HEAD).lstrip("[] \t\n")
            return head if head.startswith("{") else ""
    return ""


def _keys(head: str) -> set[str]:
    return set(re.findall(r'[{,]\s*"([\w$]+)"\s*:', head))


def _holds_responses(file: Path) -> bool:
    head = _head(file)
    try:
        first = json.JSONDecoder().raw_decode(head)[0]
    except (ValueError, RecursionError):  # it is long or broken
        keys = _keys(head)
        is_table = keys & {*_TABLE_COLUMNS, "schema", "columns"}  # pandas writes the last two
        return not is_table and any(platform.MARKS & keys for platform in _PLATFORMS)
    return bool(_platform(first) or _refusal(first))


def _platform(item: Any) -> ModuleType | None:
    if isinstance(item, dict) and _TABLE_COLUMNS.isdisjoint(item):
        return next((platform for platform in _PLATFORMS if platform.recognises(item)), None)
    return None


def _refusal(item: Any) -> str:
    """What the platform said, if this is an error response."""
    if not isinstance(item, dict) or item.keys().isdisjoint(("error", "errors", "detail")):
        return ""
    if len(item.keys() - _ERROR_KEYS) > 3 or "text" in item:
        return ""
    errors = item.get("errors")
    said = errors[0] if isinstance(errors, list) and errors and isinstance(errors[0], dict) else item
    return str(said.get("detail") or said.get("message") or said.get("error") or "error")


def _read_file(file: Path) -> Collection:
    found, answers, refusals = Collection(), 0, []
    for line, document in documents(file):
        pending = [document]
        while pending:
            item = pending.pop()
            if isinstance(item, list):
                pending += item
                found.repairs["empty pages"] += not item
                answers += not item
            elif platform := _platform(item):
                answers += 1
                try:
                    platform.read(item, file, found)
                except _FAULTS as error:
                    raise ValueError(f"{_cause(error)}, in the response on line {line}") from error
            elif refusal := _refusal(item):
                refusals.append(refusal)
            else:
                raise ValueError(f"line {line} is not a response of X, Bluesky, Mastodon or Reddit that can be read")
    if not answers:
        said = f"it holds only the platform's error, {refusals[0][:200]!r}" if refusals else "it is empty"
        raise ValueError(f"{said}. Fetch it again, or remove it")
    found.repairs["error responses, passed over"] += len(refusals)
    _check_types([*found.posts.values(), *found.profiles.values()])
    return found


def _check_types(rows: list[schema.Row]) -> None:
    """Now, while a wrong value can still be blamed on its file."""
    for row in rows:
        for column, value in row.items():
            if value is None:
                continue
            if column not in _NUMBERS:
                good = isinstance(value, str)
            else:
                if isinstance(value, str) and value.isdecimal():  # as some tools save counts
                    value = row[column] = int(value)
                good = type(value) in (int, float) and abs(value) < _LARGEST_NUMBER
            if not good:
                owner = f"post {row['post_id']}" if "post_id" in row else f"account {row['user_id']}"
                wanted = "a number below a trillion" if column in _NUMBERS else "text"
                raise ValueError(f"{owner} has {value!r:.40} as its {column}, which must be {wanted}")


def _partners(file: Path) -> list[Path]:
    """Beside a Mastodon status, its contexts; beside a context, its status. Other files need no partner."""
    item = _lone_mastodon_response(file)
    if item is None:
        return []
    beside = sorted(other for other in file.parent.iterdir() if other != file and not other.name.startswith("."))
    partners = []
    for other in beside:
        with contextlib.suppress(*_FAULTS):  # a neighbour's faults are not this file's
            candidate = _lone_mastodon_response(other)
            if mastodon.is_status(item) and mastodon.is_context(candidate):
                partners += [other] * mastodon.Context.of(candidate, other).surrounds(item)
            elif mastodon.is_context(item) and mastodon.is_status(candidate):
                partners += [other] * mastodon.Context.of(item, file).surrounds(candidate)
    if not partners and mastodon.is_context(item):
        raise ValueError(mastodon.lacks_status(mastodon.Context.of(item, file).subjects))
    if not partners and (item.get("replies_count") or item.get("in_reply_to_id")):
        raise ValueError(mastodon.lacks_context(item))
    return partners


def _lone_mastodon_response(file: Path) -> Any:
    if not mastodon.MARKS & _keys(_head(file)):
        return None
    with contextlib.closing(documents(file)) as values:
        _, item = next(values)
        lone = mastodon.is_status(item) != mastodon.is_context(item) and item.keys().isdisjoint(("status", "context"))
        return item if lone and next(values, None) is None else None


@contextlib.contextmanager
def _noting(file: Path, unread: dict[Path, str]) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        unread[file] = f"Cannot read {file}: {_cause(error)}."


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"the field {error} is missing"
    if isinstance(error, UnicodeError):
        return "it is not Unicode. Save it as UTF-8"
    if isinstance(error, TypeError | AttributeError | IndexError | RecursionError):
        return f"a field has the wrong form ({error})"
    return error.strerror if isinstance(error, OSError) and error.strerror else str(error)
