"""Where computations run: process-wide set-up, and the project's only pmap."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "devices"


def configure() -> None:
    """Sets the process up for speed. Entry points call this; importing the package never does."""
    import os

    if jax.config.jax_num_cpu_devices < 0:
        jax.config.update("jax_num_cpu_devices", os.cpu_count())


def map_over_devices(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Runs `function(shared, per_device)` on every local device, each with one row of `per_device`."""
    return jax.pmap(function, AXIS, in_axes=(None, 0), devices=jax.local_devices())


def replicate(tree: Any) -> Any:
    """Places a copy on every local device, so that passing it as `shared` moves nothing."""
    return jax.device_put(tree, NamedSharding(Mesh(np.array(jax.local_devices()), (AXIS,)), PartitionSpec()))
