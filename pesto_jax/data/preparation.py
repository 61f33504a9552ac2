"""Prepares a data set once, and again whenever its files or the code that reads them change."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from pesto_jax import folders, threads
from pesto_jax.data.blocks import Block, threads_of
from pesto_jax.threads import Threads


@dataclass(frozen=True)
class Source:
    name: str
    inputs: Sequence[Path]  # every file or folder that `read` looks at, present or not
    read: Callable[[], Iterator[Block]]
    synthetic: bool = False


def prepared(source: Source) -> Threads:
    from pesto_jax.data import builder  # TFDS is slow to import

    place = hashlib.sha256(repr((source.name, [path.resolve() for path in source.inputs])).encode()).hexdigest()
    slot = folders.cache_dir() / "prepared" / place[:16]
    slot.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(slot.with_suffix(".lock")):
        copy = slot / _fingerprint(source)
        if not copy.exists():
            shutil.rmtree(slot, ignore_errors=True)  # the stale copy, or what an interrupted run left
            builder.write(source.read(), slot / "unfinished")
            (slot / "unfinished").rename(copy)
        return threads_of(builder.read(copy), name=source.name, synthetic=source.synthetic)


def _fingerprint(source: Source) -> str:
    digest = hashlib.sha256()
    for module in (Path(threads.__file__), *sorted(Path(__file__).parent.rglob("*.py"))):
        digest.update(module.read_bytes())
    pending = [str(path.resolve()) for path in source.inputs if path.exists()]
    for path in pending:
        digest.update(_stamp(path, os.stat(path)))  # noqa: PTH116
    while pending:
        if os.path.isdir(folder := pending.pop()):  # noqa: PTH112
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                if entry.is_dir():
                    pending.append(entry.path)
                elif entry.is_file():
                    digest.update(_stamp(entry.path, entry.stat()))
    return digest.hexdigest()[:16]


def _stamp(path: str, status: os.stat_result) -> bytes:
    # Copying and unpacking can restore a file's modification time, but not its change time.
    return os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\n")
