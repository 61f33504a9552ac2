from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pesto_jax.cli.flags import call
from pesto_jax.cli.reading import DEFAULT, Reading
from pesto_jax.cli.scoring import AS_TRAINED, Deadline, OwnModule, Run, Source, checked_output, opened
from pesto_jax.cli.terminal import printable, say
from pesto_jax.errors import PestoError

if TYPE_CHECKING:
    from pesto_jax.threads import Thread, Threads


def explain(
    workdir: Run,
    dataset: Source,
    /,
    thread: str | None = None,
    output: Path = Path("explanation.html"),
    model: OwnModule = None,
    deadline: Deadline = AS_TRAINED,
    reading: Reading = DEFAULT,
) -> None:
    """Write a page that shows what moved one thread's score.

    Args:
        thread: The thread's id, as predict gives it, or its link. Not needed if there is only one.
        output: The page.
    """
    from pesto_jax.reports.pages import percent

    output = checked_output(output, (".html", ".htm"), workdir, dataset, reading)
    detector, threads = opened(workdir, dataset, reading, model)
    explanation = detector.explain(_chosen(threads, thread), **vars(deadline))
    explanation.save(output)
    print(printable(f"{explanation.predicted}, {percent(explanation.probabilities.max())}. The page is {output}"))
    for note in explanation.notes:
        say(f"Note: {note}.")


def _chosen(threads: "Threads", name: str | None) -> "Thread":
    from pesto_jax.data import links

    if name is None:
        if len(threads) > 1:
            raise PestoError(
                f"{threads.name} holds {len(threads):,} threads. Choose one, as in --thread={threads.ids[0]}"
            )
        return threads[0]
    if name not in threads.ids and "/" in name and (found := links.by_link(threads)[links.post_in(name)]):
        if len(found) > 1:
            raise PestoError(f"{name} fits {len(found):,} threads. Give one's id, such as {threads.ids[min(found)]}")
        return threads[min(found)]
    return threads[name]


def main(arguments: Sequence[str]) -> None:
    call(explain, arguments)
