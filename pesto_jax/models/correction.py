"""What a few new labels add to a fitted model: a logistic regression on the source, on top of the model's own verdict.

Among thousands of older threads, fifty new ones would hardly count. Here they alone decide how far the verdict moves.
The prior holds that to what they warrant, so none of them has to be set aside for validation.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy  # which imports `optimize` on first use, so scoring does not wait for it
from scipy import sparse
from scipy.special import log_softmax, softmax

from pesto_jax.data.lookup import find
from pesto_jax.features import rare_terms, terms
from pesto_jax.models.pesto.linear_stack import Embed, encode_sources
from pesto_jax.threads import Threads

# The prior's standard deviations, for each class's weights.
_OF_TEXTS, _OF_BIAS, _OF_VERDICT = 2.5, 0.7, 0.3


class Correction(NamedTuple):
    terms: np.ndarray  # [terms] sorted hashes of runs of characters
    idf: np.ndarray  # [terms]
    centre: np.ndarray  # [width] of the sources' encodings; [1] with no encoder
    weights: np.ndarray  # [terms + width + 1, classes]
    trust: np.ndarray  # [] the power of the model's own probabilities

    @classmethod
    def fit(cls, threads: Threads, labels: np.ndarray, probabilities: np.ndarray, embed: Embed | None) -> Self:
        """`probabilities` are the model's, which has not learned from these threads."""
        bags = terms.source_characters(threads)
        used = rare_terms.widely_used(bags.term, rare_terms.source_numbers(threads)[bags.thread])
        used = np.union1d(used, np.zeros(1, used.dtype))  # a checkpoint cannot hold an empty array
        column, is_used = find(used, bags.term)
        idf = 1 + np.log((1 + len(threads)) / (1 + np.bincount(column[is_used], minlength=len(used))))
        blank = cls(used, idf, _encodings(threads, embed).mean(0), np.zeros(0), np.ones(()))
        weights, trust = _regression(blank._features(threads, embed), _logits(probabilities), labels)
        return blank._replace(weights=weights, trust=np.asarray(trust))

    def applied(self, threads: Threads, probabilities: np.ndarray, embed: Embed | None) -> np.ndarray:
        return softmax(self.trust * _logits(probabilities) + self._features(threads, embed) @ self.weights, axis=1)

    def _features(self, threads: Threads, embed: Embed | None) -> sparse.csr_array:
        bags = terms.source_characters(threads)
        column, is_known = find(self.terms, bags.term)
        tfidf = bags.weight * self.idf[column] * is_known
        # With one rare term more, so that a single known term cannot speak as loudly as many.
        lengths = np.sqrt(np.bincount(bags.thread, tfidf**2, len(threads)) + self.idf.max() ** 2)
        entries = tfidf / lengths[bags.thread], (bags.thread, column)
        characters = sparse.csr_array(entries, shape=(len(threads), len(self.terms)))
        encodings = _encodings(threads, embed)
        centred = (encodings - self.centre) * encodings.any(1, keepdims=True)
        ones = np.ones((len(threads), 1))
        return sparse.hstack([_OF_TEXTS * characters, _OF_TEXTS * centred, _OF_BIAS * ones], format="csr")


def _encodings(threads: Threads, embed: Embed | None) -> np.ndarray:
    return encode_sources(threads, embed) if embed else np.zeros((len(threads), 1))


def _logits(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities.clip(min=1e-9))


def _regression(features: sparse.csr_array, logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """The likeliest weights and trust. The unknowns are scaled so that each has a standard normal prior."""
    targets = np.eye(logits.shape[1])[labels]

    def unpack(vector: np.ndarray) -> tuple[np.ndarray, float]:
        return vector[1:].reshape(-1, logits.shape[1]), float(1 + _OF_VERDICT * vector[0])

    def loss_and_gradient(vector: np.ndarray) -> tuple[Any, np.ndarray]:
        weights, trust = unpack(vector)
        log_probabilities = log_softmax(trust * logits + features @ weights, axis=1)
        errors = np.exp(log_probabilities) - targets
        gradient = np.append(_OF_VERDICT * (errors * logits).sum(), features.T @ errors)
        return vector @ vector / 2 - (log_probabilities * targets).sum(), vector + gradient

    start = np.zeros(1 + features.shape[1] * logits.shape[1])
    return unpack(scipy.optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x)
