"""PESTO with a pretrained encoder inside it, which reads each thread's source and learns with the rest."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from pesto_jax.batching.batch import Batch
from pesto_jax.encoders.trainable import TrainableEncoder
from pesto_jax.layers.bert import BertConfig
from pesto_jax.layers.noise import Dropout, keep_pair, scramble, seeds_for
from pesto_jax.layers.readout import source_of
from pesto_jax.networks.base import Output
from pesto_jax.networks.stacked import StackedPesto


class FinetunedPesto(StackedPesto):
    encoder_config: BertConfig

    BY_LABEL: ClassVar[tuple[str, ...]] = *StackedPesto.BY_LABEL, "source_head"

    def __call__(self, batch: Batch, *, train: bool) -> Output:
        seeds = seeds_for(self, source_of(batch.posts.seed[:, None], batch)[:, 0])
        sources = self.read_sources(batch, seeds, train=train)
        from_source = self.source_head(sources)
        output = super().__call__(self.beside_each_post(sources, batch), train=train)
        if train:
            # The network starts from the stack's verdict, so through it the encoder learns only the stack's errors.
            by_network = keep_pair(seeds, scramble(seeds), self.config.source_head_share)
            return output._replace(logits=jnp.where(by_network[:, None], output.logits, from_source))
        return output._replace(logits=self.verdict(output.logits, from_source, batch))

    def read_sources(self, batch: Batch, seeds: jax.Array, *, train: bool) -> jax.Array:
        """[slots, features]. The batch has rows of tokens for its first slots alone, since the rest are empty."""
        assert batch.sources, "the featuriser reads no sources for this encoder"
        rows = len(batch.sources.lengths)
        vectors = self.finetuned_encoder(batch.sources, seeds[:rows] if train else None)
        return self.source_dropout(jnp.pad(vectors, [(0, len(seeds) - rows), (0, 0)]), seeds, train=train)

    def beside_each_post(self, sources: jax.Array, batch: Batch) -> Batch:
        """Every post of a thread is then encoded with what its source says."""
        metadata = jnp.concatenate([batch.posts.metadata, self.source_summary(sources)[batch.tree.slot]], axis=1)
        return batch._replace(posts=batch.posts._replace(metadata=metadata))

    def verdict(self, from_thread: jax.Array, from_source: jax.Array, batch: Batch) -> jax.Array:
        """Trained on its own threads, the encoder is trusted more than new events repay. So the stack keeps a share."""
        finetuned = from_thread + self.config.source_head_share * (from_source - from_thread)
        if not (stack := batch.linear_stack):
            return finetuned
        return stack.logits + self.config.finetune_share * (finetuned - stack.logits)

    @property
    def widest(self) -> int:
        return self.encoder_config.width

    def setup(self) -> None:
        super().setup()
        self.finetuned_encoder = TrainableEncoder(self.encoder_config, self.tiling.dtype)
        self.source_dropout = Dropout(self.config.dropout)
        self.source_summary = nn.Dense(self.config.width)
        # From zero, or a random head's gradients would spoil the pretrained weights in the first steps.
        self.source_head = nn.Dense(self.classes, kernel_init=nn.initializers.zeros)
