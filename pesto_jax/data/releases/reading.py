"""What the readers of releases share: going through threads, and naming the file that is at fault."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
from tqdm.auto import tqdm

from pesto_jax.data import lenient_json
from pesto_jax.data.assembly import assemble_block
from pesto_jax.data.blocks import Block
from pesto_jax.data.platforms.values import WRONG_FORM
from pesto_jax.data.schema import Row
from pesto_jax.errors import PestoError

BLOCK_ROWS = 50_000


@dataclass(frozen=True)
class Entry:
    """A thread that a release lists, and the file or folder that holds it."""

    id: str
    path: Path
    label: str
    event: str = ""
    split: str = ""


@dataclass
class Rows:
    """What a reader found for one thread. The rows need no thread id, label, event or split."""

    posts: list[Row] = field(default_factory=list)
    follows: list[Row] = field(default_factory=list)
    repairs: Counter[str] = field(default_factory=Counter)

    def extend(self, entry: Entry, found: "Rows") -> None:
        for row in (*found.posts, *found.follows):
            row["thread_id"] = entry.id
        if found.posts:
            found.posts[0] |= {"label": entry.label, "event": entry.event, "split": entry.split}
        else:
            self.repairs["threads with no posts, left out"] += 1
        self.posts += found.posts
        self.follows += found.follows
        self.repairs += found.repairs


def read_blocks(
    folder: Path, entries: Iterable[Entry], read: Callable[[Entry], Rows], repairs: Counter[str] | None = None
) -> Iterator[Block]:
    """Reads each entry, and assembles the rows a block at a time. `repairs` holds what listing the entries met."""
    by_id = defaultdict(list)
    for entry in entries:
        by_id[entry.id].append(entry)
    rows = Rows(repairs=Counter(repairs))
    for copies in tqdm(by_id.values(), f"Preparing {folder.name}", unit=" threads", disable=None, leave=False):
        if len({copy.label for copy in copies}) > 1:
            rows.repairs["threads with two labels, left out"] += 1
            continue
        rows.repairs["threads listed twice, first kept"] += len(copies) > 1
        with blaming(copies[0].path):
            found = read(copies[0])
        if found.posts and len(rows.posts) + len(rows.follows) >= BLOCK_ROWS:
            yield _assemble(rows, folder)
            rows = Rows()
        rows.extend(copies[0], found)
    yield _assemble(rows, folder)


def _assemble(rows: Rows, folder: Path) -> Block:
    try:
        return assemble_block(rows.posts, rows.follows, name=str(folder), repairs=rows.repairs)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError, RecursionError) as error:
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


def read_text(path: Path) -> str:
    with blaming(path):
        return path.read_text(encoding="utf-8-sig")


def read_json(path: Path, convert: Callable[[Any], Any] = lambda value: value) -> Any:
    with blaming(path):
        text = read_text(path)
        try:
            value = orjson.loads(text)
        except orjson.JSONDecodeError:
            value = lenient_json.loads(text)
        return convert(value)


def read_lines(path: Path, convert: Callable[[str], Any], *, may_be_empty: bool = False) -> list[Any]:
    """Converts each line that is not blank. Only a newline ends one, since tweets hold Unicode's other line breaks."""
    converted = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line := line.strip():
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
    """The matches, sorted, without what macOS adds to folders and archives."""
    depth = pattern.count("/") + 1
    return sorted(
        (
            path
            for path in folder.glob(pattern)
            if not any(part.startswith((".", "__MACOSX")) for part in path.parts[-depth:])
        ),
        key=str,
    )
