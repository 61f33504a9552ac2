"""One open encoder for all of a run's folds, which would otherwise each check, load and consult their own."""

from collections.abc import Sequence
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from pesto_jax.config import Config
from pesto_jax.encoders import files
from pesto_jax.encoders.encoder import Encoder, Pooling, load_encoder


class SharedEncoder:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self.identity = encoder, encoder.identity
        self._stamps = self._stamps_now()
        self._latest: dict[tuple[Pooling, int], dict[str, np.ndarray]] = {}

    def encode(self, texts: Sequence[str], pooling: Pooling, max_tokens: int) -> np.ndarray:
        """`Encoder.encode`, up to the encoder's own limit. The latest texts that it had to fetch stay in memory."""
        reading = pooling, min(max_tokens, self.encoder.config.max_tokens)
        vectors = self._latest.get(reading, {})
        if not all(text in vectors for text in texts):
            vectors = self._latest[reading] = dict(zip(texts, self.encoder.encode(texts, *reading), strict=True))
        return np.stack([vectors[text] for text in texts])

    def is_current(self) -> bool:
        return self._stamps == self._stamps_now()

    def _stamps_now(self) -> list[tuple[int, int]]:
        return files.stamps(sorted(filter(Path.is_file, self.encoder.folder.glob("*"))))


# Weak, so that the weights go when the last run or detector that uses them does.
_OPEN: WeakValueDictionary[tuple[str, str | None], SharedEncoder] = WeakValueDictionary()


def shared_encoder(name: str, revision: str | None = None, digest: str | None = None) -> SharedEncoder:
    """`load_encoder`, unless that encoder is still in use and its files are as they were."""
    folder = Path(name).expanduser()
    key = str(folder.resolve()) if folder.is_dir() else name, revision
    shared = _OPEN.get(key)
    if not (shared and shared.is_current() and digest in (None, shared.identity["digest"])):
        shared = SharedEncoder(load_encoder(name, revision, digest))
        _OPEN[key] = _OPEN[shared.identity["name"], shared.identity["revision"]] = shared
    return shared


def vectors_from(encoders: Sequence[SharedEncoder], texts: Sequence[str], config: Config) -> list[np.ndarray]:
    """[texts, width] for each encoder and pooling."""
    poolings: list[Pooling] = ["first", "mean"] if config.pooling == "both" else [config.pooling]
    return [encoder.encode(texts, pooling, config.encoder_tokens) for encoder in encoders for pooling in poolings]
