"""TF-IDF over hashed terms. A matrix of counts is [rows, HASHES], with a term's hash as its column."""

from typing import TypedDict

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from pesto_jax.data.lookup import find
from pesto_jax.features import rare_terms

HASHES = 2**31 - 1


class Tfidf(TypedDict):
    terms: np.ndarray  # sorted hashes, starting with a 0 that stands for no term, so that there is always a column
    idf: np.ndarray


def widely_used(counts: sparse.csr_matrix, sources: np.ndarray) -> np.ndarray:
    """The terms that a checkpoint may hold, given each row's source number."""
    return rare_terms.widely_used(counts.indices, np.repeat(sources, np.diff(counts.indptr)))


def fit_tfidf(counts: sparse.csr_matrix, terms: np.ndarray) -> Tfidf:
    """Knows only the given terms."""
    terms = np.union1d(terms, np.zeros(1, terms.dtype))
    column, is_known = find(terms, counts.indices)
    rows_with_term = np.bincount(column[is_known], minlength=len(terms))
    return Tfidf(terms=terms, idf=1 + np.log((1 + counts.shape[0]) / (1 + rows_with_term)))


def weighted(tfidf: Tfidf, counts: sparse.csr_matrix) -> sparse.csr_matrix:
    """[rows, known terms], with each row scaled to unit length."""
    column, is_known = find(tfidf["terms"], counts.indices)
    weights = (1 + np.log(counts.data)) * tfidf["idf"][column] * is_known
    matrix = sparse.csr_matrix((weights, column, counts.indptr.copy()), (counts.shape[0], len(tfidf["terms"])))
    matrix.eliminate_zeros()
    return normalize(matrix)


def unknown_share(words: np.ndarray, known: np.ndarray) -> float:
    """Both are hashes, and `known` is sorted. A model that learned no words misses none."""
    if not len(words) or not known.any():
        return 0.0
    return float(1 - find(known, words).is_known.mean())
