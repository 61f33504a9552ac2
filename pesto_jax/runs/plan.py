"""Everything about a run that is settled before its first step: its settings, its threads and its folds."""

import difflib
import hashlib
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd

from pesto_jax.config import DEFAULT_ENCODER, MODEL_DEFAULTS, Config, EncoderSettings, Parts, default_settings, names_in
from pesto_jax.data.tables.label_sheets import renamed
from pesto_jax.encoders.shared import SharedEncoder, shared_encoder
from pesto_jax.errors import PestoError
from pesto_jax.evaluation import splits
from pesto_jax.evaluation.deadlines import window
from pesto_jax.evaluation.splits import Fold
from pesto_jax.features.source_post import duplicate_groups
from pesto_jax.inference.assessment import as_spelled
from pesto_jax.models import model_named
from pesto_jax.models.anonymiser import Anonymiser, are_numbered
from pesto_jax.models.saved import SavedModel
from pesto_jax.runs.detector import saved_models
from pesto_jax.runs.workdir import Record, Workdir, new_record, without_paths
from pesto_jax.runtime import hosts
from pesto_jax.threads import SHEET, Threads

if TYPE_CHECKING:
    from pesto_jax.models.custom import Custom

# What the weights of an earlier run depend on, and so what a run that starts from it takes over.
_INHERITED = (names_in(Parts, EncoderSettings) - {"account_memory"}) | {
    *("vocabulary", "max_tokens", "absolute_times", "cascade_features", "read_source"),
    *("filters", "width", "layers", "heads", "feed_forward", "graph_layers", "max_depth"),
}
_THREADS_TO_LOOK_AT = 1000  # for whether there are account ids at all


@dataclass(frozen=True)
class Plan:
    config: Config  # with nothing left automatic
    threads: Threads  # labelled, and cut to the part that the model reads
    folds: list[Fold]
    anonymiser: Anonymiser
    start: SavedModel | None  # of the run that --init_from names
    encoders: list[SharedEncoder]  # held here, so that every fold shares them
    record: Record  # config.json
    threads_cut: int  # by max_posts
    sheets: np.ndarray  # the positions of the threads that are in no fold, and correct the fitted model

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(self.record["data"]["labels"])

    @property
    def shares_accounts_with_start(self) -> bool:
        """Accounts 1, 2 and 3 of one run's table are other people in the next run's."""
        anonymisers = self.anonymiser, self.start and self.start.anonymiser
        return not any(each and each.numbered_table for each in anonymisers)

    @property
    def is_split_as_in_format_1(self) -> bool:
        """It knew no near copies, and dated some of the releases' threads otherwise."""
        threads, split = self.threads, self.config.split
        return not splits.merges_near_copies(threads, split) and not (threads.public and split == "time")


def make_plan(threads: Threads, config: Config, custom: "Custom | None" = None) -> Plan:
    """`custom` is the user's own module, if the run is of one."""
    start = hosts.on_first(saved_models, config.init_from)[0] if config.init_from else None
    if start:
        config = _inherit(config, start.config)
    threads = _labelled(threads, start.class_names if start else ())
    is_sheet = _correcting(threads, config, start)
    class_names = start.class_names if start and is_sheet.any() and is_sheet.all() else _class_names(threads)
    count = (config.fold_count or splits.default_folds(threads, config.split)) if config.folds is None else config.folds
    config = replace(config, folds=count, account_memory=_remembers_accounts(threads, config))

    folds = _folds_of(np.flatnonzero(~is_sheet), threads, config)
    if start and not is_sheet.all():
        folds = _without_seen(folds, threads, start)
    if config.model == "nlpbk" and not config.keep_duplicates:
        folds = _without_duplicates(folds, window(threads, config))

    if start:
        encoders = [shared_encoder(**identity) for identity in start.state.metadata.get("encoders", ())]
    elif config.encoders is None:
        config, encoders = _with_default_encoder(threads, config)
    else:
        encoders = [shared_encoder(name) for name in config.encoder_names]
    pretrained_width = sum(each.encoder.width for each in encoders) * (2 if config.pooling == "both" else 1)
    code_digest = custom.digest(config, len(class_names), pretrained_width) if custom else ""
    data = {
        "name": threads.name,
        "synthetic": threads.synthetic or (bool(is_sheet.all()) and hosts.on_first(_is_synthetic, config.init_from)),
        "public": threads.public,
        "threads": len(threads),
        "labels": list(class_names),
        "folds": [fold.name for fold in folds],
        "digest": _digest(threads.digest() + code_digest, config, start, encoders),
    }
    record = new_record(asdict(config), data)
    hosts.check_same(record)

    cut = int((threads.sizes > config.max_posts).sum()) if config.max_posts else 0
    threads, sheets = window(threads, config), np.flatnonzero(is_sheet)
    return Plan(config, threads, folds, _anonymiser(threads, config), start, encoders, record, cut, sheets)


def defaults_of_earlier_code(folder: Workdir, model: str) -> Mapping[str, Any]:
    """What a command that began this run under other code left to defaults, which may have changed since."""
    if not folder.holds_run() or not folder.code_differs():
        return {}
    recorded = folder.settings()
    if recorded["model"] != without_paths({"model": model})["model"]:
        return {}
    changeable = {"folds", "account_memory", *MODEL_DEFAULTS.get(model, {}).keys() - {"encoders", "word_vectors"}}
    if not recorded.get("encoders"):  # a folder's name is recorded without its path, so only their absence can be kept
        changeable.add("encoders")
    return {name: recorded[name] for name in changeable & recorded.keys()}


def _labelled(threads: Threads, known: Sequence[str]) -> Threads:
    """In order of id, so that no result depends on the order of a file's rows. `known` labels keep their spelling."""
    if (repeated := threads.table["id"].duplicated().to_numpy()).any():
        raise PestoError(f"Two threads have the id {threads.ids[repeated][0]!r}.")
    labelled = threads[threads.labels != ""]
    if 0 < len(labelled) < len(threads):
        hosts.say(f"{len(threads) - len(labelled):,} threads have no label and are left out.")
    if known:
        labelled = renamed(labelled, {"label": np.array([as_spelled(each, known) for each in labelled.labels], object)})
    return labelled[np.argsort(labelled.ids, kind="stable")]


def _class_names(threads: Threads) -> tuple[str, ...]:
    if len(labels := set(threads.labels)) < 2:
        found = f"only the label {min(labels)!r}" if labels else "no labels"
        raise PestoError(f"Training needs at least two classes, and {threads.name} has {found}.")
    return tuple(sorted(labels))


def _correcting(threads: Threads, config: Config, start: SavedModel | None) -> np.ndarray:
    """In a model for use, sheets correct what an earlier run, or more other threads, taught of the same labels."""
    is_sheet = (threads.table["split"] == SHEET).to_numpy(bool) & (config.split == "none")
    if start and is_sheet.all():
        known = set(start.class_names)
    else:
        known = set(threads.labels[~is_sheet]) if 2 * is_sheet.sum() < len(threads) else set()
    new = sorted(set(threads.labels[is_sheet]) - known)
    spelled = {_run_together(label): label for label in sorted(known)}
    for label in new:
        for near in map(spelled.get, difflib.get_close_matches(_run_together(label), spelled, n=1, cutoff=0.85)):
            raise PestoError(f"A sheet has the label {label!r}, which would be a new class. Did you mean {near!r}?")
    if new and known:
        hosts.say(
            f"The sheets add the label {new[0]!r}, so they do not correct the model, and it is trained again on these "
            "threads. To only correct it, leave such rows blank."
        )
    return is_sheet & (not new)


def _run_together(label: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", label))


def _folds_of(rows: np.ndarray, threads: Threads, config: Config) -> list[Fold]:
    if not len(rows):
        return [Fold("0", rows, rows, rows)]
    folds = splits.make_folds(threads[rows], config.split, config.fold_count, config.seed)
    return [Fold(name, *(rows[part] for part in parts)) for name, *parts in folds]


def _is_synthetic(workdir: str) -> bool:
    return bool(Workdir.at(workdir).record()["data"]["synthetic"])


def _remembers_accounts(threads: Threads, config: Config) -> bool:
    if config.account_memory is not None:
        return config.account_memory
    if "account_memory" not in model_named(config.model).settings_read(config):
        return False
    if not threads.public and any(any(thread.users.id) for thread in threads[:_THREADS_TO_LOOK_AT]):
        hosts.say("Accounts are not remembered, since the checkpoint would reveal them. --account_memory allows it.")
    return threads.public


def _with_default_encoder(threads: Threads, config: Config) -> tuple[Config, list[SharedEncoder]]:
    """Synthetic texts mean nothing, so they are worth no download."""
    is_useful = config.takes_default_encoder and not threads.synthetic and any(threads.table["source_text"])
    name = os.environ.get("PESTO_ENCODER") or DEFAULT_ENCODER
    config = replace(config, encoders=name if is_useful else "none")
    try:
        return config, [shared_encoder(name) for name in config.encoder_names]
    except PestoError as error:
        raise PestoError(f"{error} To train without an encoder, give --encoders=none.") from error


def _anonymiser(threads: Threads, config: Config) -> Anonymiser:
    if not config.account_memory or threads.public:
        return Anonymiser(keeps_accounts=bool(config.account_memory))
    if not are_numbered({account for thread in threads for account in thread.users.id} - {""}):
        return Anonymiser(keeps_accounts=True)
    hosts.say("These accounts are only numbered, so they are remembered for these threads alone, not for other tables.")
    return Anonymiser(keeps_accounts=True, numbered_table=frozenset(threads.fingerprints()))


def _digest(of_threads: str, config: Config, start: SavedModel | None, encoders: Sequence[SharedEncoder]) -> str:
    """Covers all that a run reads, so that a changed file is never taken for the same run."""
    digest = hashlib.sha256(of_threads.encode())
    if start:
        for array in jax.tree.leaves(start.state.arrays):
            digest.update(array.tobytes())
    elif (vectors := Path(config.word_vectors).expanduser()).is_file():
        with vectors.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    for encoder in encoders:
        digest.update(encoder.identity["digest"].encode())
    return digest.hexdigest()


def _inherit(config: Config, earlier: Config) -> Config:
    if {config.model, earlier.model} != {"pesto"}:
        raise PestoError(f"init_from needs two runs of pesto, and these are {earlier.model} and {config.model}.")
    here, defaults = without_paths(asdict(config)), default_settings(config.model, config.preset)
    there = without_paths(asdict(earlier))
    for name in sorted(_INHERITED):
        if here[name] not in (there[name], defaults[name]):
            raise PestoError(f"{name} cannot change with init_from: it is {there[name]!r} in that run.")
    config = replace(config, **{name: there[name] for name in _INHERITED})
    if earlier.has_linear_stack:
        return config
    if config.account_memory:
        raise PestoError("account_memory cannot change with init_from: that run's network reads no linear stack.")
    return replace(config, account_memory=False)


def _without_seen(folds: list[Fold], threads: Threads, start: SavedModel) -> list[Fold]:
    """What the earlier run learned from may train this one, but cannot judge it."""
    seen, is_tested = pd.Index(threads.fingerprints()).isin(start.seen), len(folds[0].test) > 0
    if seen.any():
        hosts.say(
            f"The earlier run learned from {seen.sum():,} of these threads. They neither validate nor test this one."
        )
    folds = [
        fold._replace(validation=fold.validation[~seen[fold.validation]], test=fold.test[~seen[fold.test]])
        for fold in folds
    ]
    if not all(len(fold.validation) and (len(fold.test) or not is_tested) for fold in folds):
        raise PestoError("Too few of these threads are new to the run in init_from to validate and test on.")
    return folds


def _without_duplicates(folds: list[Fold], threads: Threads) -> list[Fold]:
    """NLPBK's rule: copies leave the validation and training parts. Test parts stay the same for every model."""
    group, kept = duplicate_groups(threads), []
    for fold in folds:
        rows = np.concatenate([fold.test, fold.validation, fold.train])
        first = rows[np.unique(group[rows], return_index=True)[1]]
        train, validation = (part[np.isin(part, first)] for part in (fold.train, fold.validation))
        if not len(validation) or set(threads.labels[train]) != set(threads.labels):
            raise PestoError("Too few threads are left once copies are removed. Add others, or give --keep_duplicates.")
        kept.append(fold._replace(train=train, validation=validation))
    if copies := len(group) - len(set(group)):
        hosts.say(f"{copies:,} threads repeat another's text, counts and label. They are tested, but not learned from.")
    return kept
