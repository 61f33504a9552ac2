"""The one sorted lookup."""

import numpy as np
import pytest

from pesto_jax.data.lookup import find


@pytest.mark.parametrize(("known", "expected"), [([2, 4], [-1, 0, -1, 1, -1]), ([], [-1] * 5)])
def test_values_below_between_and_above_the_known_ones_are_absent(known, expected):
    assert find(np.array(known), np.arange(1, 6)).position_or(-1).tolist() == expected
