"""Regressions to a thread's label: from its terms, weighted by TF-IDF, and from its source's encoding."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pesto_jax.data.lookup import find
from pesto_jax.features.terms import Bags
from pesto_jax.models.classical.linear import LogisticFitter, one_logit_per_class
from pesto_jax.models.pesto.stacking import logits_to_scores

_TOLERANCE = 0.01
# In the fit, a term of one thread alone can only explain that thread away, so it counts for less there.
_LONE_TERM_WEIGHT = 0.3
_ENCODING_PENALTY = 0.5  # light, since a heavy one leaves only the strong directions, which are the events' topics


class TermRegression(NamedTuple):
    terms: np.ndarray  # [terms] sorted hashes
    idf: np.ndarray  # [terms]
    weights: np.ndarray  # [terms, classes]
    largest_idf: np.ndarray  # []
    bias: np.ndarray = np.zeros(())  # [classes] for a logistic regression

    def scores(self, bags: Bags) -> np.ndarray:
        """[threads, classes]: how far each class is from its usual share. All 0 for a thread with no known term."""
        column, is_known = find(self.terms, bags.term)
        tfidf = bags.weight * self.idf[column] * is_known
        sums = bags.rows(tfidf, column, len(self.terms)) @ self.weights
        squared_lengths = np.bincount(bags.thread, tfidf**2, bags.threads)
        has_known_term = squared_lengths[:, None] > 0
        return sums / _lengths(squared_lengths, self.largest_idf)[:, None] + self.bias * has_known_term


def fit_terms(
    terms: np.ndarray, counts: sparse.csr_array, targets: np.ndarray, *, penalty: float, use_idf: bool
) -> TermRegression:
    """`counts` is [threads, terms], and `targets` is one-hot [threads, classes]."""
    threads_with_term = np.bincount(counts.indices, minlength=len(terms))
    idf = _idf(counts) if use_idf else np.ones(len(terms), np.float32)
    largest_idf = np.asarray(idf.max())
    is_shared = threads_with_term > 1
    # A new thread is measured by the terms that training has, so a training thread is by those that others have.
    lengths = _lengths(counts.power(2) @ (idf * is_shared) ** 2, largest_idf)
    damping = np.where(is_shared, 1, _LONE_TERM_WEIGHT).astype(np.float32)
    features = _scaled(counts, 1 / lengths, idf * damping)
    weights = fit_ridge(features, targets, penalty) / damping[:, None]
    return TermRegression(terms, idf, weights.astype(np.float32), largest_idf)


def fit_logistic(terms: np.ndarray, counts: sparse.csr_array, targets: np.ndarray, *, penalty: float) -> TermRegression:
    """Unlike least squares, it goes on learning the rarer terms of threads that common ones already settle."""
    idf, to_scores = _idf(counts), logits_to_scores(targets)
    largest_idf = np.asarray(idf.max())
    if len(to_scores) < 2:
        return TermRegression(terms, idf, np.zeros((len(terms), targets.shape[1]), np.float32), largest_idf)
    lengths = _lengths(counts.power(2) @ idf**2, largest_idf)
    features = _scaled(counts, 1 / lengths, idf)
    fitted = LogisticFitter().fit(features, targets.argmax(1), 1 / penalty)
    weights = one_logit_per_class(fitted["kernel"]) @ to_scores
    log_shares = np.log(targets.mean(0)[targets.any(0)])
    bias = (one_logit_per_class(fitted["bias"][None])[0] - log_shares) @ to_scores
    return TermRegression(terms, idf, weights.astype(np.float32), largest_idf, bias)


class EncodingRegression(NamedTuple):
    weights: np.ndarray  # [width, classes]; format 1 has two such side by side
    centre: np.ndarray  # [width]

    def scores(self, encodings: np.ndarray) -> np.ndarray:
        """All 0 for a source with no text, whose encoding is."""
        return (encodings - self.centre) @ self.weights * encodings.any(1, keepdims=True)


def fit_encodings(encodings: np.ndarray, targets: np.ndarray) -> EncodingRegression | None:
    """Solved exactly: what carries over to new events lies in faint directions, which iteration reaches last."""
    has_text = encodings.any(1)
    if not has_text.any():
        return None
    centre = encodings[has_text].mean(0)
    centred = encodings[has_text] - centre
    gram, moments = centred.T @ centred, centred.T @ targets[has_text]
    weights = np.linalg.solve(gram + _ENCODING_PENALTY * np.eye(len(gram), dtype=gram.dtype), moments)
    return EncodingRegression(weights, centre)


def fit_ridge(features: sparse.csr_array, targets: np.ndarray, penalty: float) -> np.ndarray:
    """[features, classes], for how far each class is from its usual share."""
    from sklearn.linear_model import ridge_regression  # scoring does not wait for scikit-learn

    departures = (targets - targets.mean(0))[:, 1:]  # all classes' sum to zero, and so do their weights
    weights = ridge_regression(features, departures, penalty, solver="sparse_cg", tol=_TOLERANCE)
    weights = weights.reshape(departures.shape[1], -1).T
    return np.hstack([-weights.sum(1, keepdims=True), weights])


def _scaled(counts: sparse.csr_array, by_row: np.ndarray, by_column: np.ndarray) -> sparse.csr_array:
    values = np.repeat(by_row, np.diff(counts.indptr)) * counts.data * by_column[counts.indices]
    return sparse.csr_array((values, counts.indices, counts.indptr), shape=counts.shape)


def _idf(counts: sparse.csr_array) -> np.ndarray:
    threads_with_term = np.bincount(counts.indices, minlength=counts.shape[1])
    return 1 + np.log((1 + counts.shape[0]) / (1 + threads_with_term), dtype=np.float32)


def _lengths(squared_lengths: np.ndarray, largest_idf: np.ndarray) -> np.ndarray:
    """With one rare term more, so that a single known term cannot speak as loudly as many."""
    return np.sqrt(squared_lengths + largest_idf**2)
