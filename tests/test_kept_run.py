"""Every release must open kept_run/, a run on synthetic threads in format version 1, and score as it did then.

Never write that folder again. A new format adds a folder beside it.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import pesto_jax

KEPT = Path(__file__).with_name("kept_run")


def test_a_run_in_format_1_gives_the_predictions_that_it_gave():
    expected = pd.read_csv(KEPT / "expected.csv")
    found = pesto_jax.load(KEPT).predict(KEPT / "posts.csv")
    assert found["thread_id"].tolist() == expected["thread_id"].tolist()
    assert expected["p_rumour"].std() > 0.1
    np.testing.assert_allclose(found["p_rumour"], expected["p_rumour"], atol=1e-4)
