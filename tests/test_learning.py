"""Each part of the model earns something: on synthetic data with one signal, only a model that can see it learns."""

import pytest

import pesto_jax
from pesto_jax.data import simulate
from tests.conftest import TINY


@pytest.mark.parametrize(("signal", "variant"), [("follows", "U"), ("tree", "S")])
def test_the_full_model_learns_what_its_variant_cannot_see(signal, variant, tmp_path):
    """Without cascade features, so that only the graph network or the tree bias can carry the signal."""
    threads = simulate(600, mean_posts=12, signals=[signal])
    settings = TINY | {"epochs": 12, "split": "random", "dropout": 0.0, "word_dropout": 0.5, "patience": 12}
    settings |= {"cascade_features": False}
    full = pesto_jax.train(threads, tmp_path / "full", **settings)
    blind = pesto_jax.train(threads, tmp_path / "blind", **settings, without=variant)
    assert full.metrics["accuracy"] > 0.85
    assert blind.metrics["accuracy"] < 0.64
