"""What a model must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from pesto_jax.config import Config
from pesto_jax.errors import PestoError
from pesto_jax.storage.state import Arrays, State
from pesto_jax.threads import Thread, Threads
from pesto_jax.training.job import Job


class Model(ABC):
    """`fit` and `logits` are all that a subclass needs. The threads that it gets are already cut and anonymised."""

    needs: ClassVar[tuple[str, ...]] = ()
    """The kinds of input, as `pesto inspect` names them, without which this model's result means little."""

    def __init__(self, config: Config, state: State) -> None:
        self.config, self.state = config, state

    @classmethod
    @abstractmethod
    def fit(cls, job: Job) -> State:
        """Learns from the job's training threads. Its validation threads choose settings, such as when to stop."""

    @abstractmethod
    def logits(self, threads: Threads) -> np.ndarray:
        """[threads, classes], for at least one thread."""

    @classmethod
    def refit(cls, job: Job, state: State) -> State:
        """Called once validation has chosen and calibrated, with its threads added to the job's training threads."""
        return state

    @classmethod
    def settings_read(cls, config: Config) -> set[str]:
        """The settings that do something for this model, beside those of the data. Giving any other is an error."""
        return set()

    @classmethod
    def advice_on(cls, unused_setting: str) -> str:
        """How that error's "Leave it out" goes on, if another setting would make this one count."""
        return ""

    def check_module(self) -> None:  # noqa: B027 (most models have nothing to check)
        """Called when a run is opened, for a model whose code is the user's and may have changed since training."""

    @property
    def params(self) -> Arrays:
        return self.state.arrays["params"]

    @property
    def relies_on(self) -> Sequence[str]:
        """The kinds of input, as `pesto inspect` names them, that this model reads and had in training."""
        return ()

    def unknown_words(self, thread: Thread) -> float:
        """The share of the thread's words that this model has nothing for."""
        return 0.0

    def new_words(self, thread: Thread) -> float:
        """The share that training did not have, even if an encoder can read them."""
        return self.unknown_words(thread)

    @property
    def embed(self) -> Callable[[Sequence[str]], np.ndarray] | None:
        """From texts to their frozen encoders' standardised vectors, if this model has those."""
        return None

    def embeddings(self, threads: Threads) -> np.ndarray:
        raise PestoError(f"The {self.config.model} model has no thread embeddings.")
