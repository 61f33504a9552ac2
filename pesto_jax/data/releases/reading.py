"""What the readers of releases share: going through threads, and naming the file that is at fault."""

import contextlib
import glob
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from tqdm.auto import tqdm

from pesto_jax.data.assembly import assemble_block
from pesto_jax.data.blocks import Block
from pesto_jax.data.json_values import Json, value_in
from pesto_jax.data.platforms.values import WRONG_FORM
from pesto_jax.data.schema import POSTS, TEXT, Row
from pesto_jax.errors import PestoError

BLOCK_ROWS = 50_000

type Columns = dict[str, list[Any]]  # by the names in `schema.POSTS`, with None for what is unknown


@dataclass(frozen=True)
class Entry:
    """A thread that a release lists, and the file or folder that holds it."""

    id: str
    path: Path
    label: str
    event: str = ""
    split: str = ""


@dataclass
class RawThread:
    """What a reader found for an entry, before repair. It needs no thread id, label, event or split."""

    posts: Columns
    follows: list[Row] = field(default_factory=list)
    repairs: Counter[str] = field(default_factory=Counter)

    def __len__(self) -> int:
        return len(self.posts.get("post_id", ()))


def columns_of(rows: Sequence[Row]) -> Columns:
    return {name: [row.get(name) for row in rows] for name in POSTS.keys() & set().union(*rows)}


def read_blocks(
    folder: Path, entries: Iterable[Entry], read: Callable[[Entry], RawThread], repairs: Counter[str] | None = None
) -> Iterator[Block]:
    """Reads each entry, and assembles the threads a block at a time. `repairs` holds what listing the entries met."""
    repairs = Counter(repairs)
    distinct = _distinct(entries, repairs)
    pending: dict[Entry, RawThread] = {}
    rows = 0
    for entry in tqdm(distinct, f"Preparing {folder.name}", unit=" threads", disable=None, leave=False):
        with blaming(entry.path):
            thread = read(entry)
        if thread and rows >= BLOCK_ROWS:
            yield _assemble(pending, repairs, folder)
            pending, repairs, rows = {}, Counter(), 0
        repairs.update(thread.repairs)
        if thread:
            pending[entry] = thread
            rows += len(thread) + len(thread.follows)
        else:
            repairs["threads with no posts, left out"] += 1
    yield _assemble(pending, repairs, folder)


def _distinct(entries: Iterable[Entry], repairs: Counter[str]) -> list[Entry]:
    copies_of = defaultdict(list)
    for entry in entries:
        copies_of[entry.id].append(entry)
    agreed = [copies for copies in copies_of.values() if len({copy.label for copy in copies}) == 1]
    repairs["threads with two labels, left out"] += len(copies_of) - len(agreed)
    repairs["threads listed twice, first kept"] += sum(len(copies) > 1 for copies in agreed)
    return [copies[0] for copies in agreed]


def _assemble(threads: dict[Entry, RawThread], repairs: Counter[str], folder: Path) -> Block:
    sizes = [len(thread) for thread in threads.values()]
    entry_of_post = np.repeat(np.arange(len(threads)), sizes)
    posts = {"thread_id": pa.array([entry.id for entry in threads], TEXT).take(entry_of_post)}
    for name in ("label", "event", "split"):
        posts[name] = pa.array([getattr(entry, name) for entry in threads], TEXT).take(entry_of_post)
    follows = [row | {"thread_id": entry.id} for entry, thread in threads.items() for row in thread.follows]
    try:
        for name in {name for thread in threads.values() for name in thread.posts} - posts.keys():
            parts = (thread.posts.get(name) or [None] * len(thread) for thread in threads.values())
            posts[name] = pa.array(list(chain.from_iterable(parts)), POSTS[name])
        return assemble_block(pa.table(posts), follows, name=str(folder), repairs=repairs)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError) as error:
        raise PestoError(f"{folder} holds a value of the wrong kind: {error!s:.200}") from error


@contextlib.contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turns a failure to make sense of a file into a message that names it."""
    try:
        yield
    except PestoError:
        raise
    except (OSError, *WRONG_FORM) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise PestoError(f"Cannot read {path}: {cause:.200}. Mend it, or restore it from the release.") from error


def read_json[T](path: Path, convert: Callable[[Json], T]) -> T:
    with blaming(path):
        return convert(value_in(path))


def read_lines[T](path: Path, convert: Callable[[str], T], *, may_be_empty: bool = False) -> list[T]:
    """Converts each line that is not blank. Only a newline ends one, since tweets hold Unicode's other line breaks."""
    with blaming(path):
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    converted = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line:
            continue
        try:
            converted.append(convert(line))
        except WRONG_FORM as error:
            raise PestoError(
                f"Cannot read {path}, line {number}: {line[:80]!r} is not in the release's format. "
                "Mend it, or restore the file from the release."
            ) from error
    if not (converted or may_be_empty):
        raise PestoError(f"{path} is empty. Restore it from the release.")
    return converted


def visible(folder: Path, pattern: str) -> list[Path]:
    """The matches, sorted, without what macOS adds to folders and archives. A final "/" matches only folders."""
    names = glob.glob(pattern, root_dir=folder)  # noqa: PTH207 (unlike Path.glob, it leaves out hidden files)
    return [folder / name for name in sorted(names) if "__MACOSX" not in name]
