"""Verdicts and scores from fitted models."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pesto_jax.data import load_threads
from pesto_jax.data.loading import Sources
from pesto_jax.errors import PestoError
from pesto_jax.evaluation.deadlines import part_read, window, with_deadline
from pesto_jax.evaluation.metrics import Verdicts
from pesto_jax.inference import labelling, notes, privacy, queue
from pesto_jax.inference.assessment import LabelMap, as_spelled, assess, parsed_label_map
from pesto_jax.inference.stories import with_stories
from pesto_jax.models.fitted import FittedModel, equal_parts, verdicts_of
from pesto_jax.storage.paths import PathLike
from pesto_jax.storage.state import Arrays
from pesto_jax.threads import Threads


class Predictor:
    """One model, or the average of a cross-validation's.

    A method that takes threads takes a Thread, Threads, a list of Thread, or anything that `load_threads` takes.
    A deadline scores each thread as it stood then, and replaces the one that the model was trained with.
    """

    def __init__(self, models: Sequence[FittedModel], trained_on: Mapping[str, Any] | None = None) -> None:
        self.models = list(models)
        self.config = models[0].saved.config
        self.labels = models[0].saved.class_names
        self.trained_on = dict(trained_on or {})  # the data's `name`, and whether it is `synthetic`

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.config.model!r}, labels={self.labels}, folds={len(self.models)})"

    def predict(
        self,
        threads: Sources,
        *,
        rank_by: str | None = None,
        top: int | None = None,
        stories: bool = False,
        to_label: int | None = None,
        deadline_minutes: float | None = None,
        deadline_posts: int | None = None,
    ) -> pd.DataFrame:
        """A row for each thread, in the order given: thread_id, predicted, p_<label>, posts_read and notes.

        `rank_by` a label makes it a queue: likeliest first, only the `top` rows, with age_hours, url and source_text.
        `stories` adds story and story_p_<label>, which depend on the other threads.
        `to_label` gives instead a sheet of so many threads, whose labels would teach the most. Filled in, it trains.
        """
        if to_label is not None:
            labelling.check(to_label)
            if rank_by is not None or top is not None:
                raise PestoError("to_label chooses and orders its own threads. Leave out rank_by and top.")
        threads = read_threads(threads)
        rank_by = None if rank_by is None else as_spelled(rank_by, self.labels)
        queue.check(rank_by, top, self.labels)
        config = with_deadline(self.config, deadline_minutes, deadline_posts)
        verdicts = [Verdicts(np.zeros((0, len(self.labels))), np.zeros(0, int))]
        ids, posts_read, cautions, entries = [], [], [], []
        for part in equal_parts(threads):
            read = []
            for whole in part:
                read.append(thread := part_read(whole, config))
                ids.append(privacy.shown_id(whole))
                posts_read.append(len(thread))
                cautions.append(notes.SEPARATOR.join(notes.notes(whole, thread, self.models[0], config)))
                if rank_by:
                    entries.append(queue.Entry.of(whole))
            verdicts.append(self.verdicts(part.cut_to(read)))

        judged = verdict_columns(Verdicts(*map(np.concatenate, zip(*verdicts, strict=True))), self.labels)
        table = pd.DataFrame({"thread_id": ids, **judged, "posts_read": posts_read, "notes": cautions}, copy=False)
        embed = self.models[0].model.embed
        if to_label is not None:  # a sheet spreads over the stories in any case
            seen = frozenset().union(*(each.saved.seen for each in self.models))
            return labelling.sheet(threads, to_label, table.filter(regex="^p_").to_numpy(), embed, seen)
        if stories:
            table = with_stories(table, threads, embed)
        return queue.ranked(table, entries, rank_by, top) if rank_by else table

    def verdicts(self, threads: Threads) -> Verdicts:
        """As arrays, for threads that are already cut to the part that the model reads."""
        return verdicts_of(self.models, threads)

    def evaluate(
        self,
        threads: Sources,
        *,
        label_map: LabelMap | str | None = None,
        deadline_minutes: float | None = None,
        deadline_posts: int | None = None,
    ) -> dict[str, Any]:
        """The scores of metrics.json, with their intervals, on the threads that have a label.

        `label_map` gives the model's name for a label of the threads, or None to leave out the threads that have it.
        `seen` counts the training and validation threads among the rest. If there are others too, `unseen` holds the
        scores on those. `unlabelled` and `left_out` count the threads not scored, and `notes` those with each note.
        """
        predict = partial(self.predict, deadline_minutes=deadline_minutes, deadline_posts=deadline_posts)
        return assess(self.models, predict, read_threads(threads), parsed_label_map(label_map))

    @property
    def params(self) -> Arrays:
        """A plain tree of arrays; after a cross-validation, one under each of fold_0, fold_1 and so on."""
        if len(self.models) == 1:
            return self.models[0].model.params
        return {f"fold_{index}": each.model.params for index, each in enumerate(self.models)}

    def embeddings(self, threads: Sources, *, fold: int = 0) -> np.ndarray:
        """[threads, width]: what the classifier reads. Each fold's model has a space of its own."""
        fitted, parts = self._fold(fold), equal_parts(window(read_threads(threads), self.config))
        if not parts:
            raise PestoError("There are no threads to embed.")
        return np.concatenate([fitted.model.embeddings(fitted.prepared(part)) for part in parts])

    def _fold(self, index: int) -> FittedModel:
        if index not in range(len(self.models)):
            raise PestoError(f"There is no fold {index!r}: this run's last is {len(self.models) - 1}.")
        return self.models[index]


def read_threads(source: Sources, data_dir: PathLike | None = None, **reading: Any) -> Threads:
    """`load_threads`, with a warning for each file that could not be read. Passing the result on warns no more."""
    threads = load_threads(source, data_dir, **reading)
    for message in threads.unread:
        warnings.warn(f"Not read: {message}", stacklevel=3)
    return dataclasses.replace(threads, unread=())


def first_sheet(threads: Sources, to_label: int = 50) -> pd.DataFrame:
    """A sheet to label before there is any model. Its threads cover the subjects that most threads are about."""
    return labelling.sheet(read_threads(threads), to_label)


def verdict_columns(verdicts: Verdicts, class_names: Sequence[str]) -> dict[str, np.ndarray]:
    by_class = {f"p_{name}": column for name, column in zip(class_names, verdicts.probabilities.T, strict=True)}
    return {"predicted": np.array(class_names, object)[verdicts.predicted]} | by_class
