"""What a model is given to fit, and what it gives back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pesto_jax.config import Config
from pesto_jax.threads import Threads


@dataclass(frozen=True)
class State:
    """All that scoring needs. It holds no pickle, no raw account id and no whole post."""

    arrays: dict[str, Any]  # nested dicts of NumPy arrays
    about: dict[str, Any] = field(default_factory=dict)  # JSON


@dataclass(frozen=True)
class Job:
    """One fold. Its threads are already cut to the window, and its test threads are not here."""

    config: Config
    labels: tuple[str, ...]
    train: Threads
    validation: Threads
    folder: Path  # for progress that a later call can resume from
    unlabelled: Threads  # all folds' threads, only to size batches alike for every fold
    title: str = "Training"
    data_dir: Path | None = None
    start: State | None = None  # an earlier run's state, to go on from

    def truth(self, threads: Threads) -> np.ndarray:
        return np.searchsorted(np.array(self.labels, object), threads.labels).astype(np.int32)
