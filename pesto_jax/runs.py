"""A whole run: split, fit each fold, calibrate, test, and write the results."""

import dataclasses
import hashlib
import os
import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pesto_jax import devices, folders, hosts, metrics, splits
from pesto_jax.config import Config
from pesto_jax.data import load_threads
from pesto_jax.detector import Detector, load, load_states, verdict_columns, window
from pesto_jax.errors import PestoError
from pesto_jax.files import replacing, write_json
from pesto_jax.models import model_named
from pesto_jax.reports.summary import summary
from pesto_jax.spreadsheets import write_csv
from pesto_jax.threads import Threads
from pesto_jax.training import checkpoints
from pesto_jax.training.job import Job, State
from pesto_jax.workdir import Workdir

# What the weights of an earlier run depend on, and so what a run that starts from it takes over.
_INHERITED = (
    *("word_vectors", "vocabulary", "max_tokens", "absolute_times", "without"),
    *("filters", "width", "layers", "heads", "feed_forward", "graph_layers", "max_depth"),
)


@dataclass(frozen=True, repr=False)
class Result:
    workdir: Path
    metrics: dict[str, Any]
    predictions: pd.DataFrame

    @property
    def detector(self) -> Detector:
        return load(self.workdir)

    def __repr__(self) -> str:
        return summary(self.metrics, self.workdir)


def train(
    threads: Any,
    workdir: str | os.PathLike[str] | None = None,
    *,
    data_dir: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Result:
    """Trains and tests a model on threads, or on anything that `load_threads` takes. `settings` are `Config`'s fields.

    The same call again resumes. With no `workdir`, the run gets one of its own under runs/.
    """
    config = Config.of(**settings)
    model_named(config.model)
    devices.configure()
    start = hosts.on_first(load_states, config.init_from)[0] if config.init_from else None
    if start:
        config = _inherit(config, start)
    is_threads = isinstance(threads, Iterable) and not isinstance(threads, str | pd.DataFrame)
    threads = _labelled(Threads.of(threads) if is_threads else load_threads(threads, data_dir))
    labels = tuple(sorted(set(threads.labels)))
    folds = splits.make_folds(threads, config.split, config.folds, config.seed)
    data = {"name": threads.name, "synthetic": threads.synthetic, "threads": len(threads), "digest": threads.digest()}
    record = dataclasses.asdict(config) | {"data": data | {"labels": labels, "folds": [fold.name for fold in folds]}}
    if len(set(hosts.gather(data["digest"]))) > 1:
        raise PestoError("The hosts hold different copies of the data.")
    folder = Workdir.at(workdir or _own_workdir(record))

    cut = int((threads.sizes > config.max_posts).sum()) if config.max_posts else 0
    _say(f"{len(threads):,} {'synthetic ' * threads.synthetic}threads; {cut:,} cut to their first {config.max_posts:,} posts." if cut else f"{len(threads):,} {'synthetic ' * threads.synthetic}threads; none cut by --max_posts.")  # fmt: skip
    threads = window(threads, config)
    unlabelled = dataclasses.replace(threads, table=threads.table.assign(label=""))[np.argsort(threads.ids)]
    with ExitStack() as held:
        hosts.on_first(lambda: held.callback(folder.claim(record).release) and None)
        tested, about_folds = [], []
        for index, fold in enumerate(folds):
            title = f"Fold {index + 1} of {len(folds)}" if len(folds) > 1 else "Training"
            parts = threads[fold.train], threads[fold.validation]
            job = Job(config, labels, *parts, folder.fold(index), unlabelled, title, folders.data_dir(data_dir), start)
            state = hosts.on_first(checkpoints.restore, folder.best(index)) or _fit(job, folder.best(index))
            test = threads[fold.test]
            probabilities = hosts.by_shares(Detector([state]).probabilities, test)
            known = {"thread_id": test.ids, "fold": fold.name, "label": test.labels}
            tested.append(
                (pd.DataFrame(known | verdict_columns(probabilities, labels)), job.truth(test), probabilities)
            )
            about = {name: state.about[name] for name in ("best_epoch", "history") if name in state.about}
            sizes = {"fold": fold.name, "train": len(job.train), "validation": len(job.validation)}
            about_folds.append(sizes | metrics.scores(job.truth(test), probabilities, labels) | about)
        tables, truths, probabilities_by_fold = zip(*tested, strict=True)
        scores = metrics.scores(np.concatenate(truths), np.concatenate(probabilities_by_fold), labels)
        scores |= {
            "model": config.model,
            "dataset": threads.name,
            "synthetic": threads.synthetic,
            "split": config.split,
        }
        result = Result(
            folder.path, scores | {"threads_cut": cut, "folds": about_folds}, pd.concat(tables, ignore_index=True)
        )
        hosts.on_first(_write, result)
    return result


def _fit(job: Job, best: Path) -> State:
    model = model_named(job.config.model)
    state = model.fit(job)
    logits = hosts.by_shares(model(job.config, state).logits, job.validation)
    temperature, _ = metrics.calibrate(logits, job.truth(job.validation))
    about = {"config": dataclasses.asdict(job.config), "labels": list(job.labels), "temperature": temperature}
    state = State(state.arrays, state.about | about)
    hosts.on_first(checkpoints.save, best, state.about.get("best_epoch", 0), state)
    return state


def _write(result: Result) -> None:
    with replacing(result.workdir / "predictions.csv") as scratch:
        write_csv(result.predictions, scratch)
    write_json(result.workdir / "metrics.json", result.metrics)


def _labelled(threads: Threads) -> Threads:
    if (repeated := threads.table["id"].duplicated().to_numpy()).any():
        raise PestoError(f"Two threads have the id {threads.ids[repeated][0]!r}.")
    labelled = threads[threads.labels != ""]
    if len(labels := set(labelled.labels)) < 2:
        found = f"only the label {min(labels)!r}" if labels else "no labels"
        raise PestoError(f"Training needs at least two classes, and {threads.name} has {found}.")
    if len(labelled) < len(threads):
        _say(f"{len(threads) - len(labelled):,} threads have no label and are left out.")
    return labelled


def _inherit(config: Config, start: State) -> Config:
    earlier, defaults = Config(**start.about["config"]), Config.of(preset=config.preset)
    if {config.model, earlier.model} != {"pesto"}:
        raise PestoError(f"init_from needs two runs of pesto, and these are {earlier.model} and {config.model}.")
    for name in _INHERITED:
        if getattr(config, name) not in (getattr(earlier, name), getattr(defaults, name)):
            raise PestoError(f"{name} cannot change with init_from: it is {getattr(earlier, name)!r} in that run.")
    return dataclasses.replace(config, **{name: getattr(earlier, name) for name in _INHERITED})


def _own_workdir(record: dict[str, Any]) -> Path:
    name = re.sub(r"\W+", "_", record["data"]["name"])[-40:]
    return Path("runs") / f"{name}-{record['model']}-{hashlib.sha256(repr(record).encode()).hexdigest()[:8]}"


def _say(message: str) -> None:
    if hosts.is_first():
        print(message, file=sys.stderr)
