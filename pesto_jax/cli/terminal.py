"""What every command tells the person at the terminal."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

PARTLY_READ = 3  # the exit status; 1 is an error, and 2 a mistake in the flags

# Control characters other than the line feed, and the marks that reorder the text after them.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_unread: list[str] = []


def printable(text: str) -> str:
    """Posts, ids and file names come from strangers, and a terminal would obey their escape sequences."""
    return _CONTROL.sub(" ", text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def name_unread(messages: Iterable[str]) -> None:
    for message in messages:
        say(f"Not read: {message}")
        _unread.append(message)


@contextmanager
def counting_unread() -> Iterator[None]:
    """Lets a command finish with the files that could be read, and then fails if there were others."""
    _unread.clear()
    yield
    if _unread:
        say(
            f"pesto: {len(_unread):,} {'file' if len(_unread) == 1 else 'files'} could not be read. The rest were used."
        )
        sys.exit(PARTLY_READ)
