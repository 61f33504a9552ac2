"""The last part of Sec. 4.2: a linear layer on a node's text features and metadata."""

import flax.linen as nn
import jax

from pesto_jax.features.batch import Nodes


class NodeEncoder(nn.Module):
    width: int

    @nn.compact
    def __call__(self, nodes: Nodes, distinct_texts: jax.Array) -> jax.Array:
        encoded = nn.Dense(self.width, name="metadata")(nodes.metadata)
        if not len(nodes.texts.words):
            return encoded
        return encoded + nn.Dense(self.width, use_bias=False, name="text")(distinct_texts)[nodes.text]
