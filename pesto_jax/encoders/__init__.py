"""Frozen pretrained text encoders of the BERT, RoBERTa and XLM-R families."""

from pesto_jax.encoders.encoder import Encoder, Identity, Pooling, load_encoder

__all__ = ["Encoder", "Identity", "Pooling", "load_encoder"]
