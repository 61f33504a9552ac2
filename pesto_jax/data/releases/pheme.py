"""PHEME (Zubiaga et al. 2016, Kochkina et al. 2018): by rumour or not, by veracity, and the part with follows."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pesto_jax.data.blocks import Block
from pesto_jax.data.preparation import Source
from pesto_jax.data.releases.conversations import read_conversation
from pesto_jax.data.releases.reading import Entry, Rows, read_blocks, read_json, visible

_CLASSES = {"rumours": "rumour", "non-rumours": "non-rumour"}


def matches(folder: Path) -> bool:
    """A folder of events, or one event's."""
    return any(any(folder.glob(f"{events}{name}/*/source-tweet*")) for events in ("", "*/") for name in _CLASSES)


def matches_follows(folder: Path) -> bool:
    return any(folder.glob("threads/*/*/*/source-tweet*"))


def source(folder: Path) -> Source:
    # Annotations are not read here: only rumours have a story, which would give the label away.
    def entries() -> list[Entry]:
        return [
            Entry(path.name, path, label, _event(path))
            for name, label in _CLASSES.items()
            for path in _threads(folder, f"{name}/*", f"*/{name}/*")
        ]

    return _source("pheme", folder, entries, read_conversation)


def veracity_source(folder: Path) -> Source:
    def entries() -> list[Entry]:
        paths = _threads(folder, "*/rumours/*")
        return [Entry(path.name, path, _annotation(path)[0], _event(path)) for path in paths]

    return _source("pheme_veracity", folder, entries, _read_annotated)


def follows_source(folder: Path) -> Source:
    def entries() -> list[Entry]:
        return [Entry(path.name, path, *_annotation(path)) for path in _threads(folder, "threads/*/*/*")]

    def read(entry: Entry) -> Rows:
        rows = _read_annotated(entry)
        rows.repairs["threads with no follow file"] += not (entry.path / "who-follows-whom.dat").exists()
        return rows

    return _source("pheme_follows", folder, entries, read)


def _source(name: str, folder: Path, entries: Callable[[], list[Entry]], read: Callable[[Entry], Rows]) -> Source:
    def blocks() -> Iterator[Block]:
        return read_blocks(folder, entries(), read)

    return Source(name, [folder], blocks)


def _threads(folder: Path, *patterns: str) -> list[Path]:
    return [path for pattern in patterns for path in visible(folder, pattern) if path.is_dir()]


def _event(thread: Path) -> str:
    return thread.parent.parent.name.removesuffix("-all-rnr-threads")


def _annotation(thread: Path) -> tuple[str, str]:
    """The thread's veracity and story, or neither."""

    def interpret(annotation: dict[str, Any]) -> tuple[str, str]:
        false, true = (str(annotation.get(key)) == "1" for key in ("misinformation", "true"))
        return "false" if false else "true" if true else "unverified", str(annotation.get("category") or "").strip()

    file = thread / "annotation.json"
    return read_json(file, interpret) if file.exists() else ("", "")


def _read_annotated(entry: Entry) -> Rows:
    rows = read_conversation(entry)
    rows.repairs["threads with no annotation, left unlabelled"] += not entry.label
    return rows
