from collections.abc import Sequence
from pathlib import Path

from pesto_jax.cli.flags import call
from pesto_jax.cli.reading import DEFAULT, Reading
from pesto_jax.cli.terminal import name_unread


def export(dataset: str, /, output: Path, overwrite: bool = False, reading: Reading = DEFAULT) -> None:
    """Write threads as a posts table, which reads back as the same threads.

    Args:
        dataset: A data set's name, or a path.
        output: A .csv, .tsv, .jsonl or .parquet file. Follows go beside it: posts.follows.csv for posts.csv.
        overwrite: Replace a file of that name, and its follows, even if they hold something else.
    """
    from pesto_jax.data import export_threads

    exported = export_threads(dataset, output, overwrite=overwrite, **vars(reading))
    name_unread(exported.threads.unread)
    print(exported)


def main(arguments: Sequence[str]) -> None:
    call(export, arguments)
