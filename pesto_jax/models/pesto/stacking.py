"""Stacking: a logistic regression that weighs several classifiers by their out-of-fold predictions."""

from typing import NamedTuple

import numpy as np
import scipy  # which imports `optimize` on first use, so scoring does not wait for it
from scipy.special import log_softmax

_WEIGHT_PENALTY = 0.1
_MIXING_PENALTY = 0.7
_SCORES_PER_LOGIT = 0.25  # the logistic function's slope at even odds


class Combiner(NamedTuple):
    kernel: np.ndarray  # [classifiers * classes, classes]
    bias: np.ndarray  # [classes]

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return scores @ self.kernel + self.bias


def logits_to_scores(targets: np.ndarray) -> np.ndarray:
    """[classes that `targets` has, classes]: makes a classifier's logits like a ridge regression's scores.

    They then sum to 0, and are 0 for a class that it never met.
    """
    met = np.eye(targets.shape[1])[targets.any(0)]
    return _SCORES_PER_LOGIT * (met - met.mean(0))


def fit_combiner(scores: np.ndarray, targets: np.ndarray, prior_weights: np.ndarray) -> Combiner:
    """From [threads, classifiers * classes] to one-hot targets.

    The kernel is one weight for each classifier, which a few threads can settle, plus a matrix that mixes the classes
    and is held back harder. Without evidence, the weights stay at `prior_weights`.
    """
    classifiers, classes = len(prior_weights), targets.shape[1]
    targets = targets.T.copy()  # [classes, threads], since NumPy reduces a short last axis slowly

    def unpack(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, Combiner]:
        weights, bias, mixing = np.split(vector, [classifiers, classifiers + classes])
        kernel = np.kron((prior_weights + weights)[:, None], np.eye(classes)) + mixing.reshape(-1, classes)
        return weights, mixing, Combiner(kernel, bias)

    def loss_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
        weights, mixing, combiner = unpack(vector)
        log_probabilities = log_softmax(combiner.kernel.T @ scores.T + combiner.bias[:, None], axis=0)
        penalty = (_WEIGHT_PENALTY * weights @ weights + _MIXING_PENALTY * mixing @ mixing) / 2
        loss = penalty - (log_probabilities * targets).sum()

        errors = np.exp(log_probabilities) - targets
        d_kernel = (errors @ scores).T
        d_weights = d_kernel.reshape(classifiers, classes, classes).trace(axis1=1, axis2=2) + _WEIGHT_PENALTY * weights
        d_mixing = d_kernel.ravel() + _MIXING_PENALTY * mixing
        return loss, np.concatenate([d_weights, errors.sum(1), d_mixing])

    start = np.zeros(classifiers + classes + scores.shape[1] * classes)
    return unpack(scipy.optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x)[-1]


def for_new_groups(combiner: Combiner, targets: np.ndarray, fold: np.ndarray) -> Combiner:
    """Shrinks the bias towards even odds, by how far the classes' shares differ between folds (James and Stein).

    Where folds are events, the shares in training are an accident of which events were large, and no guide to the next.
    """
    log_counts = np.log1p([targets[fold == index].sum(0) for index in np.unique(fold)])
    log_shares = log_counts - log_counts.mean(1, keepdims=True)
    variance = log_shares.var(0, ddof=1).sum()
    bias = combiner.bias - combiner.bias.mean()
    squared_length = bias @ bias
    kept = 1 - variance / squared_length if squared_length > variance else 0
    return combiner._replace(bias=kept * bias)
