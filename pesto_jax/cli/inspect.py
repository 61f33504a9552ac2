from collections.abc import Sequence
from json import dumps

from pesto_jax.cli.flags import call
from pesto_jax.cli.reading import DEFAULT, Reading
from pesto_jax.cli.terminal import printable


def inspect(dataset: str, /, json: bool = False, reading: Reading = DEFAULT) -> None:
    """Count what a data set holds, and what was repaired while reading it.

    Args:
        dataset: A data set's name, or a path.
        json: Print JSON.
    """
    from pesto_jax.data import describe
    from pesto_jax.reports.summary import description

    about = describe(reading.load(dataset))
    print(dumps(about, indent=2) if json else printable(description(about)))


def main(arguments: Sequence[str]) -> None:
    call(inspect, arguments)
