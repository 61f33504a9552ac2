"""The flags that say how to read threads, which every command shares."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pesto_jax.cli.terminal import name_unread

if TYPE_CHECKING:
    from pesto_jax.threads import Threads


@dataclass(frozen=True)
class Reading:
    data_dir: Path | None = None
    """Where the releases are, or are downloaded to. By default PESTO_DATA_DIR, or else the cache."""
    follows: Path | None = None
    """A table of follower_id, followee_id and perhaps thread_id, to add to the threads."""
    labels: Path | None = None
    """A table of thread_id or url, and label, to give to the threads."""
    columns: str | None = None
    """Your tables' headings, as in text=body,label=verdict. label= leaves that column out."""
    dates: Literal["day_first", "month_first"] | None = None
    """How to read 01/02/2024, where a table does not show it."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, where a table does not show it."""
    encoding: str | None = None
    """The encoding of your tables, such as cp1252. By default they are Unicode."""

    def load(self, source: str) -> "Threads":
        from pesto_jax.data import load_threads

        threads = load_threads(source, **vars(self))
        name_unread(threads.unread)
        return threads


DEFAULT = Reading()
