"""One optimiser step: gradients on each device, summed over rounds, devices and hosts, then Adam."""

from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from pesto_jax import devices
from pesto_jax.features.batch import Array, Batch

ADAM = optax.scale_by_adam()


class Learner(NamedTuple):
    params: Any
    adam: Any


class Sums(NamedTuple):
    """Over the threads that a device has seen in this step."""

    gradient: Any
    loss: Array


def gradient_sums(network: nn.Module, params: Any, examples: tuple[Batch, Array]) -> Sums:
    batch, truth = examples
    chex.assert_equal_shape([batch.sizes, truth])

    def total_loss(params: Any) -> jax.Array:
        output: Any = network.apply({"params": params}, batch, train=True)
        return optax.softmax_cross_entropy_with_integer_labels(output.logits, truth).sum(where=batch.sizes > 0)

    loss, gradient = jax.value_and_grad(total_loss)(params)
    return Sums(gradient, loss)


def update(learner: Learner, inputs: tuple[Any, Array]) -> Learner:
    gradient, (learning_rate, batch_size) = inputs
    # By the batch size even in an epoch's short last step, so that every thread weighs the same.
    gradient = jax.tree.map(lambda total: total / batch_size, jax.lax.psum(gradient, devices.AXIS))
    direction, adam = ADAM.update(gradient, learner.adam)
    return Learner(optax.apply_updates(learner.params, jax.tree.map(lambda d: -learning_rate * d, direction)), adam)


class Stepper:
    """Gradients need no other device, so hosts agree on nothing but the update, which has one shape."""

    def __init__(self, network: nn.Module) -> None:
        self._gradient = devices.map_over_devices(partial(gradient_sums, network))
        self._add = devices.map_over_devices(lambda _, pair: jax.tree.map(jnp.add, *pair))
        self._update = devices.reduce_over_devices(update)

    def __call__(
        self, learner: Learner, rounds: Iterable[tuple[Batch, Array]], learning_rate: float, batch_size: int
    ) -> tuple[Learner, jax.Array]:
        """The new learner, and each local device's summed loss. The old learner's arrays are given up."""
        sums = None
        for examples in rounds:
            found = self._gradient(learner.params, examples)
            sums = found if sums is None else self._add(None, (sums, found))
        assert sums is not None
        settings = np.tile(np.float32([learning_rate, batch_size]), (jax.local_device_count(), 1))
        return self._update(learner, (sums.gradient, settings)), sums.loss


stepper_for = lru_cache(4)(Stepper)  # so that folds share their compilations
