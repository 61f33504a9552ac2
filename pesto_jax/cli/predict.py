import sys
from collections.abc import Sequence
from pathlib import Path

from pesto_jax.cli.flags import call
from pesto_jax.cli.reading import DEFAULT, Reading


def predict(workdir: Path, dataset: str, /, output: Path | None = None, reading: Reading = DEFAULT) -> None:
    """Score threads with a trained model.

    Args:
        workdir: A finished run.
        dataset: A data set's name, or a path.
        output: A CSV file for the verdicts. By default they are printed.
    """
    from pesto_jax import devices
    from pesto_jax.detector import load
    from pesto_jax.spreadsheets import write_csv

    devices.configure()
    write_csv(load(workdir).predict(reading.load(dataset)), output or sys.stdout)


def main(arguments: Sequence[str]) -> None:
    call(predict, arguments)
