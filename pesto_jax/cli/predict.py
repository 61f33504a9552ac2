"""Score threads with a trained model. The rows keep the input's order, unless you ask for a queue."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pesto_jax.cli import scoring
from pesto_jax.cli.flags import Parser
from pesto_jax.cli.terminal import printable, say

if TYPE_CHECKING:
    import pandas as pd

TABLES = (".csv", ".tsv", ".jsonl", ".parquet")
_PAGES = (".html", ".htm")


def add_flags(parser: Parser) -> None:
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        help="A .csv, .tsv, .jsonl or .parquet file for the verdicts, or .html for a queue to work through. "
        "By default they are printed as CSV.",
    )
    scoring.add_overwrite(parser)
    parser.add_argument(
        "--rank_by",
        metavar="LABEL",
        help="Make a queue: the threads likeliest to have this label first, with their age, link and source text.",
    )
    parser.add_argument("--top", type=int, metavar="N", help="Keep the first so many threads of the queue.")
    parser.add_switch("stories", "Gather the threads that make the same claim, and score each story too.")
    parser.add_argument(
        "--to_label",
        type=int,
        metavar="N",
        help="Write a sheet of the N threads whose labels would teach the most. Filled in, it trains.",
    )
    scoring.add_scoring(parser)


def run(output: Path | None = None, overwrite: bool = False, to_label: int | None = None, **flags: Any) -> None:
    from pesto_jax.inference.notes import count_kinds

    queue = {name: flags.pop(name) for name in ("rank_by", "top", "stories") if name in flags}
    given = scoring.Scoring(**flags)
    if output:
        output = given.checked_output(output, TABLES + _PAGES * (to_label is None), overwrite=overwrite)
    with given.opened() as (detector, threads):
        if output and output.suffix.lower() in _PAGES:
            table = detector.save_queue(threads, output, **queue, **given.deadline, overwrite=overwrite)
        else:
            table = detector.predict(threads, **queue, **given.deadline, to_label=to_label)
            if output:
                save_table(table, output, overwrite)
            else:
                print_table(table)
        if to_label:
            say_sheet(table, output)
            return
        if output:
            kind = f"{'synthetic ' * threads.synthetic}thread{'s' * (len(threads) != 1)}"
            say(f"Scored {len(threads):,} {kind}. The verdicts are in {output}")
        scoring.say_notes(count_kinds(table["notes"]), len(table))


def say_sheet(sheet: "pd.DataFrame", output: Path | None) -> None:
    say(f"Fill in the label of these {len(sheet):,} threads{f' in {output}' if output else ''}. Any may stay blank.")


def save_table(verdicts: "pd.DataFrame", output: Path, overwrite: bool) -> None:
    from pesto_jax.storage import outputs
    from pesto_jax.storage.spreadsheets import write_csv

    with outputs.writing(output, overwrite=overwrite) as scratch:
        match output.suffix.lower():
            case ".parquet":
                verdicts.to_parquet(scratch, index=False)
            case ".jsonl":
                verdicts.to_json(scratch, orient="records", lines=True, force_ascii=False, double_precision=15)
            case ".tsv":
                write_csv(verdicts, scratch, sep="\t")
            case _:
                write_csv(verdicts, scratch)


def print_table(verdicts: "pd.DataFrame") -> None:
    from pesto_jax.storage.spreadsheets import write_csv

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")  # as in a file; Windows would fail on an emoji
    cells = verdicts.rename(columns=printable).map(lambda cell: printable(cell) if isinstance(cell, str) else cell)
    write_csv(cells, sys.stdout)
