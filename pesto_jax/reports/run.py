"""A run's report.html."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pesto_jax.reports import pages
from pesto_jax.reports.charts import PERCENT_TICKS, Chart, Line, spread
from pesto_jax.reports.early import early_charts
from pesto_jax.reports.summary import about_intervals, about_untested, about_validation, shortcut

_MISTAKES = 20
_THREADS_PER_BIN, _MOST_BINS = 25, 10


def report(scores: Mapping[str, Any], predictions: pd.DataFrame) -> str:
    """From what metrics.json and predictions.csv hold."""
    histories = [pd.DataFrame(fold["history"]) for fold in scores["folds"] if fold.get("history")]
    learning = _learning_charts(histories) if histories else {}
    if scores["split"] == "none":
        return pages.render("untested.html", scores=scores, why_untested=about_untested(scores), learning=learning)
    labels = list(scores["f1"])
    probabilities = predictions[[f"p_{label}" for label in labels]].to_numpy()
    predicted = pd.Index(labels).get_indexer(predictions["predicted"])
    confidence = probabilities[np.arange(len(predicted)), predicted]
    right = (predictions["label"] == predictions["predicted"]).to_numpy(bool)
    mistakes = predictions.assign(confidence=confidence)[~right].nlargest(_MISTAKES, "confidence")
    return pages.render(
        "run.html",
        scores=scores,
        labels=labels,
        about_intervals=about_intervals(scores),
        about_validation=about_validation(scores),
        shortcut=shortcut(scores),
        early=early_charts({scores["model"]: scores["early"]}, whole={scores["model"]: scores["accuracy"]}),
        learning=learning,
        calibration=_calibration_chart(confidence, right),
        mistakes=mistakes.to_dict("records"),
    )


def _learning_charts(histories: list[pd.DataFrame]) -> dict[str, Chart]:
    def lines(name: str, column: str, colour: int) -> list[Line]:
        return [Line(name, history["epoch"].to_numpy(), history[column].to_numpy(), colour) for history in histories]

    epochs: dict[float, str] = {index + 1: str(index + 1) for index in spread(max(map(len, histories)))}
    losses = lines("training", "training_loss", 0) + lines("validation", "validation_loss", 1)
    highest = np.ceil(max(max(line.y) for line in losses) / 0.2) * 0.2
    return {
        "Loss": Chart(losses, "epoch", epochs, {loss: f"{loss:.2f}" for loss in np.linspace(0, highest, 5)}),
        "Accuracy": Chart(lines("validation", "validation_accuracy", 1), "epoch", epochs, PERCENT_TICKS),
    }


def _calibration_chart(confidence: np.ndarray, right: np.ndarray) -> Chart:
    """Bins hold equal numbers of threads, so that no dot rests on a handful."""
    bins = np.array_split(np.argsort(confidence), np.clip(len(right) // _THREADS_PER_BIN, 1, _MOST_BINS))
    measured = Line("test threads", [confidence[rows].mean() for rows in bins], [right[rows].mean() for rows in bins])
    perfect = Line("perfect calibration", [0, 1], [0, 1], colour=5, dashed=True)
    return Chart([perfect, measured], "probability given to the predicted label", PERCENT_TICKS, PERCENT_TICKS)
