"""Looking values up among sorted ones: readers' ids, and models' hashed terms."""

from typing import NamedTuple

import numpy as np


class Found(NamedTuple):
    position: np.ndarray  # a valid index, unless nothing is known; meaningful only where `is_known`
    is_known: np.ndarray

    def position_or(self, absent: int) -> np.ndarray:
        return np.where(self.is_known, self.position, absent)


def find(known: np.ndarray, wanted: np.ndarray) -> Found:
    """Looks each wanted value up among the known ones, which are sorted."""
    position = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return Found(position, known[position] == wanted if len(known) else np.zeros(position.shape, bool))
