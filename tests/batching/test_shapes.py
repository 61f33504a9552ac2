"""Every thread finds a place, in few shapes, on any hardware."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pesto_jax.batching import shapes
from pesto_jax.batching.scoring_shapes import scoring_rounds
from pesto_jax.runtime.tiling import CPU, GPU, TPU

needs = st.lists(st.tuples(st.integers(1, 9000), st.integers(0, 20_000), st.integers(1, 9000)), min_size=1, max_size=16)
tilings = st.sampled_from([CPU, GPU, TPU])


def as_needs(drawn):
    return np.array([(posts, edges, min(texts, posts)) for posts, edges, texts in drawn])


def pairs_of_blocks(sizes, tile):
    ends = np.cumsum(sizes)
    blocks = (ends - 1) // tile - (ends - sizes) // tile + 1
    return (blocks * (blocks - 1) // 2).sum()


def assert_each_thread_has_one_place(rounds, needs, device_count, tiling):
    assert sorted(i for _, shares in rounds for share in shares for i in share) == list(range(len(needs)))
    for shape, shares in rounds:
        assert 0 < len(shares) <= device_count
        assert shape.rows % tiling.posts == 0
        for share in shares:
            assert 0 < len(share) <= shape.slots
            assert (needs[share].sum(0) <= shape[:3]).all()
            assert pairs_of_blocks(needs[share, 0], tiling.posts) * tiling.batched <= shape.tiles


@given(st.lists(needs, min_size=1, max_size=3), needs, st.integers(1, 4), tilings)
def test_any_step_fits_whatever_the_plan_saw(planned, met, device_count, tiling):
    plan = shapes.plan_training(list(map(as_needs, planned)), 1000, 16, device_count, tiling)
    rounds = list(shapes.training_rounds(as_needs(met), plan, device_count, tiling))
    assert_each_thread_has_one_place(rounds, as_needs(met), device_count, tiling)


@given(needs, st.integers(1, 4), st.booleans(), tilings)
def test_any_threads_fit_for_scoring(met, device_count, bulk, tiling):
    rounds = list(scoring_rounds(as_needs(met), device_count, tiling, follows=True, bulk=bulk))
    assert_each_thread_has_one_place(rounds, as_needs(met), device_count, tiling)


@pytest.mark.parametrize(("tiling", "device_count"), [(CPU, 2), (GPU, 1), (TPU, 2)], ids=["cpu", "gpu", "tpu"])
def test_a_long_run_on_heavy_tailed_threads_needs_a_handful_of_shapes(tiling, device_count):
    sizes = np.random.default_rng(0).lognormal(4, 1.4, (1500, 16)).astype(int).clip(1, 30_000)
    steps = [np.stack([posts, 2 * posts, posts // 2 + 1], axis=1) for posts in sizes]
    plan = shapes.plan_training(steps[:100], 100_000, 16, device_count, tiling)
    used = {shape for step in steps for shape, _ in shapes.training_rounds(step, plan, device_count, tiling)}
    assert len(used) <= 9


@pytest.mark.parametrize(("tiling", "slots"), [(CPU, 1024), (CPU._replace(threads=128), 128)])
def test_single_posts_fill_a_batchs_rows_unless_each_takes_much_memory(tiling, slots):
    rounds = list(scoring_rounds(as_needs([(1, 0, 0)] * 2048), 2, tiling, follows=False, bulk=True))
    assert {len(share) for each in rounds for share in each.shares} == {slots}
