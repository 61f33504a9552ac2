"""A finished run, opened for scoring and analysis."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pesto_jax import runtime
from pesto_jax.data.loading import Sources
from pesto_jax.encoders import load_encoder
from pesto_jax.errors import PestoError
from pesto_jax.evaluation.deadlines import part_read, with_deadline
from pesto_jax.inference import notes, queue
from pesto_jax.inference.assessment import as_spelled
from pesto_jax.inference.predictor import Predictor, read_threads
from pesto_jax.models import is_custom, model_named
from pesto_jax.models.fitted import FittedModel
from pesto_jax.models.saved import SavedModel
from pesto_jax.runs.workdir import Workdir
from pesto_jax.storage import checkpoints
from pesto_jax.storage.paths import PathLike
from pesto_jax.threads import Thread, Threads

if TYPE_CHECKING:
    from pesto_jax.explain.internals import Attention
    from pesto_jax.reports.explanation import Explanation


class Detector(Predictor):
    """A predictor that can also say why."""

    def explain(
        self, thread: Sources, *, deadline_minutes: float | None = None, deadline_posts: int | None = None
    ) -> "Explanation":
        """What moved one thread's score. The result shows itself in a notebook, and `save` writes it as a page."""
        from pesto_jax.explain.evidence import gather
        from pesto_jax.reports.explanation import Explanation

        whole, config = _one_thread(thread), with_deadline(self.config, deadline_minutes, deadline_posts)
        read = part_read(whole, config)
        evidence = gather(read, lambda threads: self.verdicts(Threads.of(threads)), self.labels, whole)
        return Explanation(
            **vars(evidence),
            thread=read,
            posts_given=len(whole),
            notes=notes.notes(whole, read, self.models[0], config),
            config=config,
            trained_on=self.trained_on,
            unlike=notes.why_it_cannot_tell(read, self.models[0]),
        )

    def save_queue(
        self,
        threads: Sources,
        path: PathLike,
        *,
        rank_by: str | None = None,
        top: int | None = None,
        stories: bool = False,
        deadline_minutes: float | None = None,
        deadline_posts: int | None = None,
        overwrite: bool = False,
    ) -> pd.DataFrame:
        """Writes a page of the `top` threads or stories, with reasons and denials. Returns `predict`'s rows for all.

        By default it has 100 entries, and is ranked by the label that names a rumour, or else by the rarest.
        """
        from pesto_jax.reports.queue import MOST_ENTRIES, USUAL_ENTRIES, label_to_watch, save_page

        label = label_to_watch(self) if rank_by is None else as_spelled(rank_by, self.labels)
        queue.check(label, top, self.labels)
        if top and top > MOST_ENTRIES:
            raise PestoError(f"A page holds up to {MOST_ENTRIES:,} entries, not {top:,}. For more, write a table.")
        threads, config = read_threads(threads), with_deadline(self.config, deadline_minutes, deadline_posts)
        verdicts = self.predict(
            threads, stories=stories, deadline_minutes=deadline_minutes, deadline_posts=deadline_posts
        )
        page = Path(path).expanduser()
        save_page(self, threads, verdicts, label, top or USUAL_ENTRIES, config, page, overwrite=overwrite)
        return verdicts

    def attention(self, thread: Sources, *, fold: int = 0) -> "Attention":
        """One thread's attention weights, by layer and head, for up to 1,024 posts."""
        from pesto_jax.explain import internals

        fitted, read = self._fold(fold), Threads.of(part_read(_one_thread(thread), self.config))
        return internals.attention(fitted.model, fitted.prepared(read)[0])

    def tree_biases(self, *, fold: int = 0) -> pd.Series:
        """What attention adds to the score of a parent, a child, a post on another branch, and so on."""
        from pesto_jax.explain import internals

        return internals.tree_biases(self._fold(fold).model)


def _one_thread(source: Sources) -> Thread:
    threads = read_threads(source)
    if len(threads) != 1:
        raise PestoError(f'This takes one thread, not {len(threads):,}. Choose it as threads[0] or threads["its id"].')
    return threads[0]


def load(workdir: PathLike, model: Any = None, *, encoders: Iterable[PathLike] = ()) -> Detector:
    """Opens a finished run, on any device, with no data set present.

    Args:
        model: A run of your own Flax module needs it: the class, the instance, or file.py:Class. A workdir never runs
            code by itself.
        encoders: The folders of any encoders that the run read from disk, if they have moved or the run is not yours.
    """
    saved = saved_models(workdir)
    name = saved[0].config.model
    model_class = model_named(name)
    if is_custom(name):
        from pesto_jax.models.custom import resolve

        if model is None:  # the name comes from the workdir, and so is only ever printed
            raise PestoError(
                f"This run's model is {name}, and opening a workdir runs no code by itself. "
                "If you trust its code, name it: --model=file.py:Class, or model= in pesto_jax.load."
            )
        model_class = resolve(model).model_class
    elif model not in (None, name):
        raise PestoError(f"The run in {workdir} is of {name}, which needs no --model.")
    for folder in [encoders] if isinstance(encoders, str | os.PathLike) else encoders:
        if folder != "none":
            load_encoder(folder)  # which notes its place, where the run then finds it by its digest
        elif saved[0].config.encoder_names:
            raise PestoError("This run learned from an encoder, and needs it to score. Train with --encoders=none.")
    record = Workdir.at(workdir).record()
    trained_on = dict(record["data"])
    if earlier := record.get("init_from"):
        trained_on["name"] += f" and the earlier run {Path(earlier).name}"  # format 1 kept the whole path
    models = [FittedModel(each, model_class) for each in saved]
    models[0].model.check_module()
    return Detector(models, trained_on)


def saved_models(workdir: PathLike) -> list[SavedModel]:
    """One for each fold."""
    runtime.start_jax()
    folder = Workdir.at(workdir)
    states = [checkpoints.restore(folder.best(index)) for index in range(len(folder.record()["data"]["folds"]))]
    if not all(states):
        raise PestoError(f"The run in {folder.path} has not finished. The command that started it will resume it.")
    return [SavedModel.from_state(state) for state in states if state]
