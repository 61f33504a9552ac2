"""The two operations of a model."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from pesto_jax.config import Config
from pesto_jax.threads import Threads
from pesto_jax.training.job import Job, State


class Model(ABC):
    def __init__(self, config: Config, state: State) -> None:
        self.config, self.state = config, state

    @classmethod
    @abstractmethod
    def fit(cls, job: Job) -> State:
        """Learns from the job's training threads. Its validation threads may choose only when to stop."""

    @abstractmethod
    def logits(self, threads: Threads) -> np.ndarray:
        """[threads, labels], for at least one thread, already cut to the window."""

    @property
    def params(self) -> dict[str, Any]:
        return self.state.arrays["params"]
