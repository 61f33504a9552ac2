"""The pmap'd step: the same update however it is spread, few compilations, and other hardware."""

from functools import partial

import chex
import flax.linen as nn
import jax
import jax.export
import numpy as np
import pytest

from pesto_jax.batching import packing
from pesto_jax.config import OptimiserSettings
from pesto_jax.features.featuriser import Featuriser
from pesto_jax.models import model_named
from pesto_jax.networks.base import Network, Output
from pesto_jax.runtime import devices
from pesto_jax.runtime.tiling import tiling_for
from pesto_jax.training import step
from pesto_jax.training.optimiser import Schedule
from tests.invented import TILING, batch_of, config, invent, network_for

THREADS = invent([40, 3, 9, 1, 6, 4])
LABELS = np.array([0, 1, 1, 0, 1, 0], np.int32)
SEEDS = np.arange(6, dtype=np.uint32) * 1000
SETTINGS = OptimiserSettings(batch_size=6, learning_rate=0.011, word_rate=1)


@pytest.fixture(scope="module")
def model():
    return network_for(THREADS, batch_size=6, word_rate=1, cut_share=1)


def examples(featuriser, share, rows, tiling=TILING):
    batch = batch_of(THREADS[share], featuriser, rows, slots=6, seeds=SEEDS[share], tiling=tiling)
    return batch, packing.padded(LABELS[share], 6)


@pytest.fixture(scope="module")
def on_one_device(model):
    network, params, featuriser = model
    return jax.jit(partial(step.gradient_sums, network))(params, examples(featuriser, list(range(6)), 72))


def on_devices(featuriser, *shares):
    batches, labels = zip(*(examples(featuriser, share, 64) for share in shares), strict=True)
    count = jax.local_device_count()
    return packing.stack(batches, count), packing.padded(np.stack(labels), count)


def fresh_state(network, params, schedule):
    return devices.replicate(jax.tree.map(np.array, step.initial_state(network, SETTINGS, params, schedule)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "rounds",
    [[([0], [1, 2, 3, 4, 5])], [([5, 0], [3]), ([1, 2, 4],)]],
    ids=["unequal shares", "two rounds"],
)
def test_one_device_and_several_give_the_same_update(model, on_one_device, rounds):
    network, params, featuriser = model
    assert jax.local_device_count() > 1
    assert TILING.for_training(network.widest).for_rows(64).paired, "the devices should share their attention"
    state, loss = step.stepper_for(network, SETTINGS)(
        fresh_state(network, params, Schedule(10, 0)), [on_devices(featuriser, *shares) for shares in rounds]
    )
    chex.assert_trees_all_close(loss, state.loss, on_one_device.loss, rtol=1e-5)
    mean = jax.tree.map(lambda total: np.array(total) / 6, on_one_device.gradient)
    chex.assert_trees_all_close(state.opt_state["adam"].mu, jax.tree.map(lambda g: 0.1 * g, mean), atol=1e-6, rtol=1e-4)
    # Adam's first step moves each weight by the rate, against its gradient.
    for old, new, gradient in zip(*map(jax.tree.leaves, (params, state.params, mean)), strict=True):
        clear = abs(gradient) > 1e-4
        np.testing.assert_allclose((old - np.array(new))[clear], 0.01 * np.sign(gradient)[clear], atol=1e-5)


class Linear(Network):
    """Compiles at once. Its logits are each thread's number of posts, times a weight for each class."""

    @nn.compact
    def __call__(self, batch, *, train):
        return Output(batch.sizes[:, None] * self.param("weights", nn.initializers.zeros, (2,)))


def linear():
    featuriser = Featuriser.fit(THREADS, config())
    return Linear(featuriser.config, 2, 32, 6, TILING), {"weights": np.zeros(2, np.float32)}, featuriser


class TestGradientSums(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_empty_slots_add_no_loss_and_no_gradient(self):
        network, params, featuriser = linear()
        sums = self.variant(partial(step.gradient_sums, network))(params, examples(featuriser, [1, 4], 64))
        chex.assert_trees_all_close(sums, step.Sums({"weights": np.float32([4.5, -4.5])}, np.float32(2 * np.log(2))))


def test_several_rounds_give_the_update_of_one():
    network, params, featuriser = linear()
    one = [on_devices(featuriser, [1, 2], [3, 4, 5])]
    two = [on_devices(featuriser, [5], [1, 3]), on_devices(featuriser, [2, 4])]
    stepper = step.Stepper(network, SETTINGS)
    stepper.fused = True  # as on an accelerator, where one round is one program
    chex.assert_trees_all_close(
        *(stepper(fresh_state(network, params, Schedule(9, 0)), rounds) for rounds in (one, two))
    )


@pytest.mark.parametrize("fused", [False, True])
def test_folds_of_any_length_share_one_compilation(fused, monkeypatch):
    network, params, featuriser = linear()
    chex.clear_trace_counter()
    monkeypatch.setattr(step, "update", chex.assert_max_traces(step.update, n=1))
    stepper, rounds = step.Stepper(network, SETTINGS), [on_devices(featuriser, [1], [4])]
    stepper.fused = fused
    for schedule, rates in (Schedule(2, 0), [2 / 3, 1 / 3]), (Schedule(100, 10), [0.1, 0.2]):
        state = fresh_state(network, params, schedule)
        for _ in rates:
            state, _ = stepper(state, rounds)
        np.testing.assert_allclose(state.params["weights"][1], SETTINGS.learning_rate * sum(rates), rtol=0.01)


@pytest.mark.skipif(jax.__version_info__ < (0, 8), reason="this JAX cannot put such a pmap inside jit, as export needs")
@pytest.mark.parametrize(
    ("name", "platform"),
    [("pesto", "tpu")]
    + [pytest.param(name, "tpu", marks=pytest.mark.slow) for name in ("rvnn", "ppc", "bigcn", "dcm")]
    + [pytest.param("pesto", "cuda", marks=pytest.mark.slow)],
)
def test_every_networks_step_lowers_for_accelerators(name, platform):
    featuriser = Featuriser.fit(THREADS, config(model=name))
    network = model_named(name).architecture(featuriser.config, 2, 32, 6, tiling_for(platform))
    batch, labels = examples(featuriser, [0, 1], 2 * network.tiling.posts, network.tiling)
    params = jax.eval_shape(partial(network.init, train=False), jax.random.key(0), batch)["params"]
    state = step.initial_state(network, SETTINGS, params, Schedule(10, 1))
    on_each = jax.tree.map(lambda array: np.stack([array] * jax.local_device_count()), (batch, labels))

    train_step = jax.jit(step.Stepper(network, SETTINGS).train_step)
    exported = jax.export.export(train_step, platforms=[platform])(state, on_each)
    assert exported.platforms == (platform,)
    assert "all_reduce" in exported.mlir_module()
    assert "callback" not in exported.mlir_module()
