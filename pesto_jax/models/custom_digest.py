"""A digest of what a network computes, which tells whether a user's own module was edited.

It is of the program that JAX traces. So every helper, variable and file behind that program counts, no comment does,
and no source is needed.
"""

import hashlib
import uuid
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import jax
import numpy as np
import pandas as pd
from jax.extend.core import ClosedJaxpr, Jaxpr

from pesto_jax.batching.batch import Batch
from pesto_jax.batching.packing import Packer
from pesto_jax.config import Config, FeatureSettings
from pesto_jax.data import assemble
from pesto_jax.features.featuriser import Featuriser
from pesto_jax.features.linear_stack import StackOutput
from pesto_jax.models.pesto.linear_stack import CLASSIFIERS
from pesto_jax.networks.base import Network, Output
from pesto_jax.runtime.tiling import CPU
from pesto_jax.storage.state import Arrays
from pesto_jax.threads import Threads

_CALLBACKS = "pure_callback", "io_callback"


def program_digest(network: Network, batch: Batch) -> str:
    """Of the initialisers, the outputs in scoring, and the outputs and gradients in training, with their constants."""

    def in_training(variables: Arrays, batch: Batch) -> jax.Array:
        output = cast(Output, network.apply(variables, batch, train=True))
        return output.logits.sum() + (0 if output.penalty is None else output.penalty.sum())

    def everything(seed: jax.Array, batch: Batch) -> object:
        variables = network.init(jax.random.key(seed), batch, train=False)
        return (
            variables,
            network.apply(variables, batch, train=False),
            jax.value_and_grad(in_training)(variables, batch),
        )

    with jax.default_matmul_precision("highest"):  # whatever the process has chosen
        traced = jax.jit(everything).trace(np.uint32(0), batch)
        try:
            text = traced.lower(lowering_platforms=("cpu",)).as_text()  # so that a run can move to other hardware
        except (NotImplementedError, ValueError):  # a kernel that only an accelerator has
            text = traced.lower().as_text()

    programs = list(_with_nested(traced.jaxpr))
    if any(step.primitive.name in _CALLBACKS for program in programs for step in program.eqns):
        return uuid.uuid4().hex  # the program does not say what Python will do, and training again beats a mistake
    digest = hashlib.sha256(text.encode())
    for program in programs:  # the text leaves out the values of large constants
        for constant in getattr(program, "consts", ()):
            is_key = jax.dtypes.issubdtype(constant.dtype, jax.dtypes.prng_key)
            digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
    return digest.hexdigest()


def _with_nested(program: Jaxpr | ClosedJaxpr) -> Iterator[Jaxpr | ClosedJaxpr]:
    yield program
    for step in program.eqns:
        for parameter in jax.tree.leaves(step.params):
            if isinstance(parameter, Jaxpr | ClosedJaxpr):
                yield from _with_nested(parameter)


def example_threads() -> Threads:
    """One thread, with texts, times, profiles and a follow."""
    posts = {
        "thread_id": ["1", "1", "1"],
        "post_id": ["1", "2", "3"],
        "parent_id": ["", "1", "2"],
        "user_id": ["a", "b", "c"],
        "text": ["the bridge is closed", "is this true?", "no, it is not"],
        "created_at": [1.6e9, 1.6e9 + 60, 1.6e9 + 600],
        "user_description": ["news", "a reader", "the city"],
        "user_followers": [9000, 30, 500],
    }
    return assemble(pd.DataFrame(posts), [{"follower_id": "b", "followee_id": "a"}])


def example_batch(config: Config, classes: int, pretrained_width: int) -> Batch:
    """With every part that a batch can have under these settings. Only its shapes matter."""
    threads = example_threads()
    featuriser = Featuriser.fit(threads, config.group(FeatureSettings))
    if pretrained_width:
        featuriser = replace(featuriser, embed=lambda texts: np.zeros((len(texts), pretrained_width)))
    if config.has_linear_stack:
        shapes = (1, len(CLASSIFIERS) * classes), (1, classes), (len(threads[0].users), classes + 1)
        featuriser = replace(featuriser, linear_stack=lambda *_: StackOutput(*map(np.zeros, shapes)))
    return Packer(featuriser, CPU).pack_alone(threads[0])
