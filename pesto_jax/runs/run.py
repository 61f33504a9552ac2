"""A whole run: plan it, fit each fold, test, and write the results."""

import inspect
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pesto_jax import runtime
from pesto_jax.config import Config
from pesto_jax.data import load_threads, reading_summary
from pesto_jax.data.loading import Sources
from pesto_jax.evaluation import intervals, metrics
from pesto_jax.evaluation.audit import audit
from pesto_jax.evaluation.deadlines import window
from pesto_jax.evaluation.early import EarlyDetection
from pesto_jax.evaluation.metrics import Verdicts
from pesto_jax.evaluation.splits import Fold
from pesto_jax.inference import privacy
from pesto_jax.inference.predictor import read_threads, verdict_columns
from pesto_jax.models import check_settings, is_custom, model_named
from pesto_jax.models.base import Model
from pesto_jax.models.fitted import FittedModel, shared_verdicts
from pesto_jax.models.fitting import corrected, fit_model
from pesto_jax.models.saved import SavedModel, Validation
from pesto_jax.runs import results
from pesto_jax.runs.plan import Plan, defaults_of_earlier_code, make_plan
from pesto_jax.runs.results import Result
from pesto_jax.runs.workdir import Workdir, without_paths
from pesto_jax.runtime import hosts
from pesto_jax.storage import checkpoints, folders
from pesto_jax.storage.paths import PathLike
from pesto_jax.training.job import Job

READING_KEYWORDS = inspect.signature(load_threads).parameters.keys()


def train(
    threads: Sources,
    workdir: PathLike | None = None,
    *,
    data_dir: PathLike | None = None,
    model: Any = "pesto",
    **settings: Any,
) -> Result:
    """Trains and tests a model on threads, or on anything that `load_threads` takes.

    `settings` are `Config`'s fields and the keywords of `load_threads`. `model` may also be a Flax module.
    The same call again resumes, or gives a finished run's stored result. With no `workdir`, the run gets one of its
    own under runs/.
    """
    reading = {name: settings.pop(name) for name in READING_KEYWORDS & settings.keys()}
    runtime.start_jax()  # before a user's file runs, which may start JAX
    custom = None
    if is_custom(model):
        from pesto_jax.models.custom import resolve

        custom = resolve(model)
    name = custom.name if custom else model
    check_settings(Config(model=name, **settings))
    if workdir:
        settings = {**hosts.on_first(defaults_of_earlier_code, Workdir.at(workdir), name), **settings}

    threads = read_threads(threads, data_dir, **reading)
    hosts.say(reading_summary(threads))
    plan = make_plan(threads, Config(model=name, **settings), custom)
    folder = Workdir.at(workdir) if workdir else Workdir.default_for(plan.record)
    with ExitStack() as held:
        hosts.on_first(folder.claim, plan.record, held)
        if result := hosts.on_first(results.stored, folder):
            hosts.on_first(folder.announce_stored)
        else:
            hosts.on_first(folder.announce_resuming)
            model_class = custom.model_class if custom else model_named(name)
            result = _run(plan, model_class, folder, folders.data_dir(data_dir))
            hosts.on_first(results.write, result)
    return replace(result, own_model=custom)


def _run(plan: Plan, model_class: type[Model], folder: Workdir, data_dir: Path) -> Result:
    if plan.threads_cut:
        hosts.say(f"--max_posts={plan.config.max_posts} cuts {plan.threads_cut:,} of these threads short.")
    early = EarlyDetection(plan.threads, plan.config)
    tested, validated, fold_scores = [], [], []
    for index, fold in enumerate(plan.folds):
        saved = _finished_fold(plan, folder, index) or _fit_fold(plan, model_class, folder, index, data_dir)
        verdicts = Verdicts(np.zeros((0, len(plan.class_names))), np.zeros(0, int))
        if len(fold.test):
            verdicts = early.test(partial(shared_verdicts, FittedModel(saved, model_class)), plan.threads[fold.test])
        tested.append(verdicts)
        validated.append(saved.validation)
        fold_scores.append(_fold_scores(plan, fold, verdicts, saved))

    rows = np.concatenate([fold.test for fold in plan.folds])
    labels, verdicts = _labels(plan, rows), Verdicts(*map(np.concatenate, zip(*tested, strict=True)))
    fold_names = [fold.name for fold in plan.folds for _ in fold.test]
    identities = {"thread_id": plan.threads.ids[rows], "fold": fold_names, "label": plan.threads.labels[rows]}
    predictions = pd.DataFrame(identities | verdict_columns(verdicts, plan.class_names))
    scores: dict[str, Any] = {
        "model": plan.config.model,
        "dataset": plan.threads.name,
        "synthetic": plan.record["data"]["synthetic"],
        "split": plan.config.split,
        "threads_cut": plan.threads_cut,
        "code": hosts.on_first(folder.code),
        "folds": fold_scores,
    }
    if len(rows):
        groups = intervals.resampling_groups(plan.threads, plan.config.split)
        scores = metrics.scores(labels, *verdicts, plan.class_names) | scores
        scores["intervals"] = intervals.intervals([predictions], groups)
        scores["test_groups"] = groups.loc[predictions["thread_id"]].nunique()
        scores["audit"] = audit(plan.threads, plan.folds)
        scores["early"] = early.curves(labels, len(plan.class_names))
    else:
        scores["learned_from"] = {name: int((plan.threads.labels == name).sum()) for name in plan.class_names}
    if all(validated):  # a fold from format 1 has not kept them
        pooled = Validation(*map(np.concatenate, zip(*validated, strict=True)))
        scores["validation"] = metrics.scores(*pooled, plan.class_names)
    shown_ids = list(map(privacy.shown_id, plan.threads[rows]))
    return Result(folder.path, scores, predictions.assign(thread_id=shown_ids))


def _fit_fold(plan: Plan, model_class: type[Model], folder: Workdir, index: int, data_dir: Path) -> SavedModel:
    threads, fold = plan.threads, plan.folds[index]
    fingerprints = pd.Index(threads.fingerprints())
    seen_earlier = plan.start.seen if plan.start else frozenset()
    job = Job(
        config=plan.config,
        class_names=plan.class_names,
        train=threads[fold.train],
        validation=threads[fold.validation],
        folder=folder.fold(index),
        all_threads=threads,
        title=f"Fold {index + 1} of {len(plan.folds)}" if len(plan.folds) > 1 else "Training",
        data_dir=data_dir,
        start=plan.start.state if plan.start else None,
        seen_by_start=frozenset(threads.ids[fingerprints.isin(seen_earlier)]),
        shares_accounts_with_start=plan.shares_accounts_with_start,
        split_as_in_format_1=plan.is_split_as_in_format_1,
    )
    if plan.start and not len(fold.train):  # there are only sheets
        saved = plan.start
    else:
        saved = fit_model(model_class, job, threads[fold.learned], plan.anonymiser)
        settings = without_paths(asdict(plan.config))
        if threads.sizes.max() == 1:  # a model that never met a reply would take each one for a source
            settings["max_posts"] = 1
        saved = replace(saved, config=Config(**settings))
    if len(plan.sheets):
        hosts.say(f"The {len(plan.sheets):,} labels from sheets correct the model.")
        saved = corrected(saved, model_class, window(threads[plan.sheets], saved.config))
    saved = replace(saved, seen=seen_earlier.union(fingerprints.delete(fold.test)))
    hosts.on_first(checkpoints.save, folder.best(index), saved.state.metadata.get("best_epoch", 0), saved.to_state())
    return saved


def _finished_fold(plan: Plan, folder: Workdir, index: int) -> SavedModel | None:
    state = hosts.on_first(checkpoints.restore, folder.best(index))
    if not state:
        return None
    saved = SavedModel.from_state(state)
    # Other code may have split the threads otherwise.
    fingerprints, test = pd.Index(plan.threads.fingerprints()), plan.folds[index].test
    if saved.seen.isdisjoint(fingerprints[test].difference(fingerprints.delete(test))):
        return saved
    hosts.say(f"Fold {index + 1} learned from threads that it would now test, so it starts again.")
    hosts.on_first(folders.set_aside, folder.fold(index))
    return None


def _fold_scores(plan: Plan, fold: Fold, verdicts: Verdicts, saved: SavedModel) -> dict[str, Any]:
    sizes = {"fold": fold.name, "train": len(fold.train), "validation": len(fold.validation)}
    progress = {name: value for name, value in saved.state.metadata.items() if name in ("best_epoch", "history")}
    if not len(fold.test):
        return sizes | progress
    return {**sizes, **metrics.scores(_labels(plan, fold.test), *verdicts, plan.class_names), **progress}


def _labels(plan: Plan, rows: np.ndarray) -> np.ndarray:
    return pd.Index(plan.class_names).get_indexer(plan.threads.labels[rows])
