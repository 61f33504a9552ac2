"""Frozen encoders' vectors as PESTO reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pesto_jax.config import Config
from pesto_jax.encoders.shared import SharedEncoder, shared_encoder, vectors_from


@dataclass(frozen=True)
class StandardisedVectors:
    """Side by side, with each column standardised: as they come, an encoder's vectors all point much the same way."""

    config: Config
    encoders: Sequence[SharedEncoder]
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, config: Config, training_texts: Sequence[str]) -> Self:
        encoders = [shared_encoder(name) for name in config.encoder_names]
        vectors = np.hstack(vectors_from(encoders, training_texts, config))
        deviation = vectors.std(0)
        return cls(config, encoders, vectors.mean(0), (deviation > 0) / (deviation + np.float32(1e-6)))

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """An empty text gives zeros."""
        vectors = np.hstack(vectors_from(self.encoders, texts, self.config))
        return (vectors - self.mean) * self.scale * np.array(list(map(bool, texts)))[:, None]

    def saved(self) -> tuple[dict[str, Any], list[Any]]:
        """As arrays and JSON."""
        return {"mean": self.mean, "scale": self.scale}, [encoder.identity for encoder in self.encoders]

    @classmethod
    def restored(cls, config: Config, arrays: dict[str, Any], identities: list[Any]) -> Self:
        return cls(config, [shared_encoder(**identity) for identity in identities], **arrays)
