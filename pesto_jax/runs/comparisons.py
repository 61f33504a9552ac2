"""Several models on identical folds. Each is a plain run, in a folder of the comparison's."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from pesto_jax import runtime
from pesto_jax.config import Config, DataSettings, names_in
from pesto_jax.data.loading import Sources
from pesto_jax.data.summary import INPUTS
from pesto_jax.errors import PestoError
from pesto_jax.evaluation import splits
from pesto_jax.evaluation.deadlines import window
from pesto_jax.evaluation.intervals import resampling_groups
from pesto_jax.evaluation.ranking import ranking
from pesto_jax.inference.predictor import read_threads
from pesto_jax.inference.privacy import stand_in
from pesto_jax.reports import comparison as reports
from pesto_jax.reports.captions import Table
from pesto_jax.runs import results, run
from pesto_jax.runs.compared_models import ComparedModel, compared_models, describe, listed, model_list
from pesto_jax.runs.results import Result
from pesto_jax.runs.workdir import RESULTS, Workdir, current_code, default_path, plain_name, without_paths
from pesto_jax.runtime import hosts
from pesto_jax.storage import claims
from pesto_jax.storage.files import replacing, write_json, write_text
from pesto_jax.storage.paths import PathLike, as_path
from pesto_jax.storage.spreadsheets import write_csv
from pesto_jax.threads import Threads

_RECORD = "comparison.json"
_TEXTS = {"table.md": reports.markdown, "table.tex": reports.latex, "report.html": reports.report}
_FINISHED, _BEGUN, _NEW = _STAGES = "finished earlier", "resuming", "starting"


@dataclass(frozen=True, repr=False)
class Comparison:
    workdir: Path
    metrics: Table  # table.json
    runs: dict[str, list[Result]]  # each model's, a seed each

    @property
    def table(self) -> pd.DataFrame:
        return reports.frame(self.metrics)

    def __repr__(self) -> str:
        return f"{reports.text(self.metrics)}\nThe tables, report.html and each model's run are in {self.workdir}"


def compare(
    threads: Sources,
    models: str | Iterable[object],
    workdir: PathLike | None = None,
    *,
    seeds: int | str | Iterable[int] | None = None,
    data_dir: PathLike | None = None,
    **settings: Any,
) -> Comparison:
    """Trains and tests models on the same folds, and sets each against the first.

    A model is what `train` takes, or a name such as pesto-U or pesto-paper. `settings` are those of `train`, and hold
    for every model that reads them. The same call again resumes, and with another model or seed trains only that.
    """
    reading = {name: settings.pop(name) for name in run.READING_KEYWORDS & settings.keys()}
    seeds = _seed_list(seeds, settings.pop("seed", None))
    runtime.start_jax()  # before a user's file runs, which may start JAX
    compared = compared_models(model_list(models), settings)
    threads = read_threads(threads, data_dir, **reading)
    return ComparisonFolder(threads, settings, seeds, workdir, data_dir).tabulate(compared)


def _seed_list(seeds: int | str | Iterable[int] | None, seed: int | None) -> list[int]:
    if seeds is None:
        return [Config(seed=seed or 0).seed]
    if seed is not None:
        raise PestoError("Give --seed or --seeds, not both.")
    numbers = [str(each) for each in listed(seeds)]
    if not numbers or not all(number.isdecimal() for number in numbers):
        raise PestoError(f"seeds must be whole numbers from 0, as in 0,1,2, not {seeds!r}.")
    return list(dict.fromkeys(map(int, numbers)))


class ComparisonFolder:
    """The folder, data and folds that a comparison's runs share. Several processes may use the folder at once."""

    def __init__(
        self,
        threads: Threads,
        settings: Mapping[str, Any],
        seeds: Sequence[int] = (0,),
        workdir: PathLike | None = None,
        data_dir: PathLike | None = None,
    ) -> None:
        self._threads, self._seeds, self._data_dir = threads, list(seeds), data_dir
        self._labelled = threads[threads.labels != ""]
        self._config = Config(**settings)
        if self._config.split == "none":
            raise PestoError("A comparison needs test threads, and --split=none leaves none. Choose another split.")
        self._digest = self._labelled.digest()
        self._settings = recorded_settings(settings)
        identity = {"settings": self._settings, "digest": self._digest, "code": current_code()}
        self.path = as_path(workdir) if workdir else default_path(f"{plain_name(threads.name)}-compare", identity)

    @cached_property
    def absent(self) -> list[str]:
        """The kinds of input that no thread holds, in the part that models read."""
        absent = list(INPUTS)
        for thread in window(self._labelled, self._config):
            if not (absent := [kind for kind in absent if not INPUTS[kind](thread)]):
                break
        return absent

    def tabulate(self, models: Sequence[ComparedModel]) -> Comparison:
        """Trains what is missing, then writes the tables and the page."""
        runs = self.train(models)
        descriptions = hosts.on_first(
            lambda: {each.name: describe(each, runs[each.name], self.absent) for each in models}
        )
        groups = resampling_groups(self._labelled, self._config.split)
        groups = pd.concat([groups, groups.rename(stand_in)])  # predictions hide an id that names a private account
        table: Table = {
            **ranking(runs, groups),
            "descriptions": descriptions,
            "seeds": self._seeds,
            "absent": self.absent,
            "settings": self._settings,
            "code": current_code(),
        }
        comparison = Comparison(self.path, table, runs)
        hosts.on_first(self._write, comparison)
        return comparison

    def train(self, models: Sequence[ComparedModel]) -> dict[str, list[Result]]:
        """Each model's runs. Those already there go first, so that one that does not belong stops all training."""
        with ExitStack() as held:
            record = hosts.on_first(self._claim, held)
            wanted = []
            for seed in self._seeds:
                ending = "" if seed == record.get("first_seed", 0) else f".seed{seed}"
                for model in models:
                    folder = Workdir(self.path / f"{model.folder}{ending}")
                    wanted.append((hosts.on_first(_stage, folder), model, seed, folder))
            made = {}
            for stage, model, seed, folder in sorted(wanted, key=lambda each: _STAGES.index(each[0])):
                hosts.say(f"{folder.path.name}: {stage}")
                settings = {**model.settings, "model": model.model, "seed": seed, "folds": record["settings"]["folds"]}
                # Reading a finished run holds its lock for a moment, which must not turn another process away.
                with self._turn() if stage == _FINISHED else nullcontext():
                    train = self._train if "format" in record else self._train_in_format_1
                    made[model.name, seed] = train(folder, settings)
                held.pop_all()  # a run now bears the record out
        return {model.name: [made[model.name, seed] for seed in self._seeds] for model in models}

    def _turn(self) -> AbstractContextManager[object]:
        return claims.lock(self.path / ".comparison.lock", wait=True) if hosts.is_first() else nullcontext()

    def _claim(self, held: ExitStack) -> claims.Record:
        """comparison.json holds what decides the threads and their folds. Each run holds its own model's settings."""
        shared = {name: self._settings[name] for name in sorted(names_in(DataSettings) - {"seed"})}
        folds = self._config.folds
        if folds is None:
            folds = splits.default_folds(self._labelled, self._config.split)
        record = {
            "format": 2,
            "settings": shared | {"folds": folds},
            "digest": self._digest,
            "first_seed": self._seeds[0],
        }

        def differences(there: claims.Record) -> list[str]:
            # Format 1 had other default folds, and keeps them.
            keeps_folds = "format" not in there and self._config.folds is None
            here = shared | {"folds": there["settings"]["folds"] if keeps_folds else folds}
            found = claims.changed_settings({name: there["settings"][name] for name in here}, here)
            return found if there["digest"] == self._digest else [*found, "the data differs"]

        outputs = "config.json", *RESULTS, *_TEXTS, "table.csv", "table.json"
        with self._turn():
            path = self.path / _RECORD
            return claims.claim(path, record, held, kind="comparison", outputs=outputs, differences=differences)

    def _train(self, folder: Workdir, settings: dict[str, Any]) -> Result:
        return run.train(self._threads, folder.path, data_dir=self._data_dir, **settings)

    def _train_in_format_1(self, folder: Workdir, settings: dict[str, Any]) -> Result:
        """Those comparisons gave each model every setting, and let it refit. Their runs stay as they are."""
        if hosts.on_first(lambda: folder.holds_run() and "code" not in folder.record()):
            settings = {name: value for name, value in settings.items() if name != "refit"}
            if stored := hosts.on_first(stored_result, folder, settings):
                return stored
        if splits.merges_near_copies(self._labelled, self._config.split):
            raise PestoError(
                f"The comparison in {self.path} was split before near copies were kept together, so no new run can "
                "have its folds. Choose another --workdir."
            )
        return self._train(folder, settings)

    def _write(self, comparison: Comparison) -> None:
        with self._turn():
            for name, render in _TEXTS.items():
                write_text(self.path / name, render(comparison.metrics))
            with replacing(self.path / "table.csv") as scratch:
                write_csv(comparison.table, scratch)
            write_json(self.path / "table.json", comparison.metrics)


def recorded_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Every setting but the model and the seed, as table.json holds them."""
    every = without_paths(dataclasses.asdict(Config(**{"refit": False, **settings})))
    return {name: value for name, value in every.items() if name not in ("model", "seed")}


def _stage(folder: Workdir) -> str:
    if (folder.path / "metrics.json").exists():
        return _FINISHED
    return _BEGUN if folder.path.exists() else _NEW


def stored_result(folder: Workdir, settings: Mapping[str, Any]) -> Result | None:
    """The finished run's result, unless it contradicts a setting that was given."""
    given = without_paths({name: value for name, value in settings.items() if name != "model"})
    if found := claims.changed_settings(folder.settings(), given):
        raise PestoError(f"{folder.path} holds another run: {'; '.join(found)}. Choose another --workdir.")
    if stored := results.stored(folder):
        folder.announce_stored()
    return stored
