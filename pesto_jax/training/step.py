"""One optimiser step: gradients on each device, summed over rounds, devices and hosts, then the update."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple, cast

import chex
import jax
import numpy as np
import optax

from pesto_jax.batching.batch import Array, Batch
from pesto_jax.config import OptimiserSettings
from pesto_jax.networks.base import Network, Output
from pesto_jax.runtime import devices
from pesto_jax.runtime.bundle import Bundle, bundled, unbundled
from pesto_jax.training.optimiser import Schedule, optimiser

type Examples = tuple[Batch, Array]  # a batch, and its labels [slots]


class TrainState(NamedTuple):
    params: optax.Params
    opt_state: dict[str, optax.OptState]
    schedule: Schedule
    loss: Array  # [] summed over threads, on the device, since the loop last took it


class Sums(NamedTuple):
    """Over the threads that one device has seen in this step."""

    gradient: optax.Updates
    loss: Array  # []


def gradient_sums(network: Network, params: optax.Params, examples: Examples) -> Sums:
    batch, labels = examples
    chex.assert_equal_shape([batch.sizes, labels])
    chex.assert_type(labels, int)

    def total_loss(params: optax.Params) -> jax.Array:
        output = cast(Output, network.apply({"params": params}, batch, train=True))
        losses = optax.softmax_cross_entropy_with_integer_labels(output.logits, labels)  # [slots]
        if output.penalty is not None:
            losses += output.penalty
        return losses.sum(where=batch.sizes > 0)

    # Layers that can do with bfloat16 ask for it. A TPU would otherwise round the others' products too.
    with jax.default_matmul_precision(network.tiling.precision):
        loss, gradient = jax.value_and_grad(total_loss)(params)
    return Sums(gradient, loss)


def update(network: Network, settings: OptimiserSettings, state: TrainState, sums: Sums) -> tuple[TrainState, Array]:
    """The next state, and this step's loss."""
    gradient, loss = jax.lax.psum(sums, devices.AXIS)
    # By the batch size even in an epoch's short last step, so that every thread weighs the same.
    gradient = optax.tree.scale(1 / settings.batch_size, gradient)
    updates, opt_state = optimiser(network, settings, state.schedule).update(gradient, state.opt_state, state.params)
    params = optax.apply_updates(state.params, updates)
    return TrainState(params, opt_state, state.schedule, state.loss + loss), loss


def train_step(
    network: Network, settings: OptimiserSettings, state: TrainState, examples: Examples | Bundle
) -> tuple[TrainState, Array]:
    return update(network, settings, state, gradient_sums(network, state.params, unbundled(examples)))


def initial_state(
    network: Network, settings: OptimiserSettings, params: optax.Params, schedule: Schedule
) -> TrainState:
    """In NumPy arrays, since JAX would compile a program for each shape of zeros."""
    shapes = jax.eval_shape(optimiser(network, settings, schedule).init, params)
    opt_state = jax.tree.map(lambda array: np.zeros(array.shape, array.dtype), shapes)
    return TrainState(params, opt_state, jax.tree.map(np.int32, schedule), np.float32(0))


def _added(_: None, pair: tuple[Sums, Sums]) -> Sums:
    return optax.tree.add(*pair)


class Stepper:
    """The step, compiled for this host's devices."""

    def __init__(self, network: Network, settings: OptimiserSettings) -> None:
        network = network.clone(tiling=network.tiling.for_training(network.widest))
        # Hosts' batches differ in shape, so the only program that they run together is the update. A CPU gains nothing
        # from one program, and would compile a shape again for the first step that takes two rounds.
        self.fused = jax.process_count() == 1 and jax.default_backend() != "cpu"
        self.train_step = devices.reduce_over_devices(partial(train_step, network, settings))
        self.gradient_sums = devices.map_over_devices(partial(gradient_sums, network))
        self.add = devices.map_over_devices(_added)
        self.update = devices.reduce_over_devices(partial(update, network, settings))

    def __call__(self, state: TrainState, rounds: Sequence[Examples]) -> tuple[TrainState, Array]:
        """Each round has a row for each local device. The old state's arrays are given up."""
        if len(rounds) == 1 and self.fused:
            return self.train_step(state, bundled(rounds[0]))
        sums = self.gradient_sums(state.params, rounds[0])
        for examples in rounds[1:]:
            sums = self.add(None, (sums, self.gradient_sums(state.params, examples)))
        return self.update(state, sums)


stepper_for = lru_cache(4)(Stepper)  # so that folds share their compilations
