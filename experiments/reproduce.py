"""Runs the experiments of PESTO's paper, and writes ours beside its figures. The same command again resumes.

Several processes may share a workdir. Each passes over a run that another is training.
"""

import argparse
import json
import sys
from pathlib import Path

from reproduce_output import write_output
from reproduce_plan import PARTS, Part, differences

from pesto_jax import runtime
from pesto_jax.config import check_name
from pesto_jax.data import load_threads
from pesto_jax.errors import PestoError
from pesto_jax.reports.captions import Table
from pesto_jax.runs.compared_models import compared_models, listed
from pesto_jax.runs.comparisons import ComparisonFolder, recorded_settings
from pesto_jax.runs.workdir import current_code


def main(
    parts: str = "",
    models: str = "",
    full: bool = False,
    write_only: bool = False,
    workdir: Path | None = None,
    data_dir: Path | None = None,
) -> None:
    workdir = (workdir or Path("runs/reproduce-full" if full else "runs/reproduce")).expanduser()
    to_train = {} if write_only else _unfinished(parts, models, workdir)
    print(f"Runs to make: {sum(map(len, to_train.values()))}. How they differ from the paper's:", flush=True)
    print(differences(full), flush=True)
    runtime.start_jax()
    tables: dict[str, Table] = {}
    failures: list[str] = []
    for name, part in PARTS.items():
        try:
            if table := _run(part, workdir / name, to_train.get(name, []), full, data_dir, failures):
                tables[name] = table
        except PestoError as error:
            failures.append(f"{name}: {error}")
    print(f"The tables and figures are in {write_output(tables, full, workdir)}")
    if failures:
        raise PestoError("\n".join(["These were not made:", *failures]))


def _unfinished(parts: str, models: str, workdir: Path) -> dict[str, list[str]]:
    """The chosen models that each chosen comparison still lacks."""
    chosen = [check_name("part", part, PARTS) for part in listed(parts)] or list(PARTS)
    known = {model for part in chosen for model in PARTS[part].models}
    wanted = {check_name("model in these parts", model, sorted(known)) for model in listed(models)} or known
    finished = {part: _finished(PARTS[part], workdir / part) for part in chosen}
    return {part: sorted(wanted.intersection(PARTS[part].models).difference(finished[part])) for part in chosen}


def _finished(part: Part, folder: Path) -> list[str]:
    return [model for model in part.models if (folder / model / "metrics.json").exists()]


def _run(
    part: Part, folder: Path, to_train: list[str], full: bool, data_dir: Path | None, failures: list[str]
) -> Table | None:
    """The table of the runs that are finished, if any is. The data is opened only if something is new."""
    settings = part.settings(full)
    if not to_train and not _finished(part, folder):
        return None
    if not to_train and (table := _current_table(part, folder, full)):
        return table
    comparison = ComparisonFolder(load_threads(part.dataset, data_dir), settings, workdir=folder, data_dir=data_dir)
    models = compared_models(part.models, settings)
    for model in models:
        if model.folder not in to_train:
            continue
        if lacks := model.lacks(comparison.absent):
            print(f"{folder.name}: {model.name} is not trained, for want of {' and '.join(lacks)}.", file=sys.stderr)
            continue
        try:
            print(*comparison.train([model])[model.name], flush=True)
        except PestoError as error:
            failures.append(f"{folder.name}, {model.name}: {error}")
    finished = [model for model in models if model.folder in _finished(part, folder)]
    return comparison.tabulate(finished).metrics if finished else None


def _current_table(part: Part, folder: Path, full: bool) -> Table | None:
    """table.json, if this code wrote it with these settings, after every finished run."""
    path, finished = folder / "table.json", _finished(part, folder)
    last_run = max((folder / model / "metrics.json").stat().st_mtime for model in finished)
    if not path.exists() or path.stat().st_mtime < last_run:
        return None
    table = json.loads(path.read_bytes())
    there = table.get("code"), table["settings"], [row["runs"] for row in table["models"].values()]
    here = current_code(), recorded_settings(part.settings(full)), [[model] for model in finished]
    return table if there == here else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", default="", help=f"Train only in these comparisons: {', '.join(PARTS)}.")
    parser.add_argument("--models", default="", help="Train only these, as in pesto,bigcn.")
    parser.add_argument("--full", action="store_true", help="The paper's full setting, for an accelerator.")
    parser.add_argument("--write_only", action="store_true", help="Write the output from the runs that are finished.")
    parser.add_argument("--workdir", type=Path, help="By default runs/reproduce, or runs/reproduce-full.")
    parser.add_argument("--data_dir", type=Path, help="Where the releases are, or are downloaded to.")
    runtime.configure()
    try:
        main(**vars(parser.parse_args()))
    except PestoError as error:
        raise SystemExit(str(error)) from error
