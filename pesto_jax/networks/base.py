"""What every network is given, and what it gives back."""

from typing import ClassVar, NamedTuple

import flax.linen as nn
from jaxtyping import Array, Float

from pesto_jax.config import NetworkSettings
from pesto_jax.runtime.tiling import Tiling


class Output(NamedTuple):
    logits: Float[Array, "slots classes"]
    thread: Float[Array, "slots width"] | None = None  # what the classifier reads
    penalty: Float[Array, " slots"] | None = None  # added to each thread's loss in training


class Network(nn.Module):
    """Called with a Batch and `train`, it returns an Output."""

    config: NetworkSettings
    classes: int
    words: int  # rows of the word table
    word_width: int
    tiling: Tiling

    rates: ClassVar[dict[str, float]] = {}  # how many times faster these submodules learn

    @property
    def widest(self) -> int:
        """The width of the layers that take most of the time."""
        return self.config.width
