"""Probabilities from logits, and scores from probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_TEMPERATURES = np.geomspace(0.25, 32, 169)


def log_probabilities(logits: np.ndarray, temperature: float = 1.0) -> np.ndarray:
    scaled = logits.astype(np.float64) / temperature
    return scaled - np.logaddexp.reduce(scaled, axis=1, keepdims=True)


def calibrate(logits: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The temperature with the least cross-entropy, and that cross-entropy.

    As in Platt's method, one imagined mistake is spread over the targets: a few threads, all right, prove no certainty.
    """
    doubt = 1 / (len(truth) + 2)
    targets = np.eye(logits.shape[1])[truth] * (1 - doubt) + (1 - np.eye(logits.shape[1]))[truth] * doubt / (
        logits.shape[1] - 1
    )
    losses = [-(targets * log_probabilities(logits, temperature)).sum(1).mean() for temperature in _TEMPERATURES]
    return float(_TEMPERATURES[np.argmin(losses)]), float(min(losses))


def scores(truth: np.ndarray, probabilities: np.ndarray, labels: Sequence[str]) -> dict[str, Any]:
    """`truth` indexes `labels`. Macro-F1 averages over the classes that occur or are predicted."""
    from sklearn import metrics

    predicted, classes = probabilities.argmax(1), np.arange(len(labels))
    result = {
        "threads": len(truth),
        "accuracy": float((predicted == truth).mean()),
        "macro_f1": float(metrics.f1_score(truth, predicted, average="macro", zero_division=0)),
        "f1": dict(
            zip(
                labels,
                metrics.f1_score(truth, predicted, labels=classes, average=None, zero_division=0).tolist(),
                strict=True,
            )
        ),
        "majority_rate": float(np.bincount(truth).max() / len(truth)),
        "log_loss": float(-np.log(np.maximum(probabilities[np.arange(len(truth)), truth], 1e-15)).mean()),
        "confusion": metrics.confusion_matrix(truth, predicted, labels=classes).tolist(),
    }
    if len(labels) == 2 and len(set(truth)) == 2:
        result["roc_auc"] = float(metrics.roc_auc_score(truth, probabilities[:, 1]))
    return result
