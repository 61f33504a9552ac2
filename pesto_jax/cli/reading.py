"""The flags that say how to read threads, which every command shares."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pesto_jax.threads import Threads


@dataclass(frozen=True)
class Reading:
    data_dir: Path | None = None
    """Where the releases are, or are downloaded to. By default PESTO_DATA_DIR, or else the cache."""

    def load(self, source: str) -> "Threads":
        from pesto_jax.data import load_threads

        return load_threads(source, **vars(self))


DEFAULT = Reading()
