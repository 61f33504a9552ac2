from collections.abc import Sequence
from json import dumps
from typing import Any

from pesto_jax.cli.flags import call
from pesto_jax.cli.reading import DEFAULT, Reading
from pesto_jax.cli.scoring import AS_TRAINED, Deadline, OwnModule, Run, Source, opened, say_notes
from pesto_jax.cli.terminal import printable, say
from pesto_jax.reports.summary import score_lines


def evaluate(
    workdir: Run,
    dataset: Source,
    /,
    json: bool = False,
    model: OwnModule = None,
    deadline: Deadline = AS_TRAINED,
    reading: Reading = DEFAULT,
) -> None:
    """Test a trained model on other labelled threads.

    Args:
        json: Print JSON.
    """
    detector, threads = opened(workdir, dataset, reading, model)
    scores = detector.evaluate(threads, **vars(deadline))
    print(dumps(scores, indent=2) if json else printable(_summary(scores)))
    if scores["seen"]:
        say(f"The model was trained on {scores['seen']:,} of these {scores['threads']:,} threads, which flatters it.")
    if scores["unlabelled"]:
        say(f"{scores['unlabelled']:,} threads have no label and are left out.")
    say_notes(scores["notes"], scores["threads"])


def _summary(scores: dict[str, Any]) -> str:
    data = scores["dataset"] + " (synthetic)" * scores["synthetic"]
    seen = f", {scores['seen']:,} of them seen in training" if scores["seen"] else ""
    lines = [f"{scores['model']} on {data}, {scores['threads']:,} threads{seen}:", *score_lines(scores)]
    if unseen := scores.get("unseen"):
        lines += [f"On the {unseen['threads']:,} that it had not seen, which is the fair test:", *score_lines(unseen)]
    return "\n".join(lines)


def main(arguments: Sequence[str]) -> None:
    call(evaluate, arguments)
