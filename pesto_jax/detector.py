"""A trained run, loaded for scoring."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pesto_jax import metrics
from pesto_jax.config import Config
from pesto_jax.errors import PestoError
from pesto_jax.models import model_named
from pesto_jax.threads import Thread, Threads
from pesto_jax.training import checkpoints
from pesto_jax.training.job import State
from pesto_jax.workdir import Workdir


def window(threads: Threads, config: Config) -> Threads:
    """The part of each thread that a model with these settings reads."""
    if config.deadline_minutes is not None or config.deadline_posts is not None:
        threads = threads.until(posts=config.deadline_posts, minutes=config.deadline_minutes)
    return threads.until(posts=config.max_posts, keep_counts=True) if config.max_posts else threads


class Detector:
    """One model, or the average of a cross-validation's."""

    def __init__(self, states: Sequence[State]) -> None:
        self.config = Config(**states[0].about["config"])
        self.labels: tuple[str, ...] = tuple(states[0].about["labels"])
        self.models = [model_named(self.config.model)(self.config, state) for state in states]

    def __repr__(self) -> str:
        return f"Detector({self.config.model!r}, labels={self.labels}, folds={len(self.models)})"

    @property
    def params(self) -> dict[str, Any]:
        """A plain tree of arrays; after a cross-validation, one under each of fold_0, fold_1 and so on."""
        if len(self.models) == 1:
            return self.models[0].params
        return {f"fold_{index}": model.params for index, model in enumerate(self.models)}

    def probabilities(self, threads: Threads) -> np.ndarray:
        """[threads, labels], calibrated, for threads already cut to the window."""
        if not len(threads):
            return np.zeros((0, len(self.labels)))
        each = [
            metrics.log_probabilities(model.logits(threads), model.state.about["temperature"]) for model in self.models
        ]
        return np.exp(each).mean(0)

    def predict(self, threads: Thread | Iterable[Thread]) -> pd.DataFrame:
        """A row for each thread: thread_id, predicted, p_<label> for each label, and posts_read."""
        threads = window(Threads.of(threads), self.config)
        verdicts = verdict_columns(self.probabilities(threads), self.labels)
        return pd.DataFrame({"thread_id": threads.ids, **verdicts, "posts_read": [len(thread) for thread in threads]})


def verdict_columns(probabilities: np.ndarray, labels: Sequence[str]) -> dict[str, np.ndarray]:
    predicted = np.array(labels, object)[probabilities.argmax(1)]
    return {"predicted": predicted} | {f"p_{label}": probabilities[:, index] for index, label in enumerate(labels)}


def load_states(workdir: str | os.PathLike[str]) -> list[State]:
    folder = Workdir.at(workdir)
    states = [checkpoints.restore(folder.best(index)) for index in range(len(folder.record()["data"]["folds"]))]
    if not all(states):
        raise PestoError(f"The run in {folder.path} has not finished. The command that started it will resume it.")
    return [state for state in states if state]


def load(workdir: str | os.PathLike[str]) -> Detector:
    """Opens a finished run, on any device, with no data set present."""
    return Detector(load_states(workdir))
