"""A linear head over what a pretrained encoder and a few plain cues make of each reply."""

import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict
from scipy.special import softmax

from pesto_jax.data.loading import Sources
from pesto_jax.encoders import Identity, load_encoder
from pesto_jax.encoders.shared import SharedEncoder, shared_encoder
from pesto_jax.errors import PestoError
from pesto_jax.inference import privacy
from pesto_jax.inference.predictor import read_threads
from pesto_jax.inference.stance.cues import Inputs, seems_foreign
from pesto_jax.inference.stance.finetuned import finetuned_vectors
from pesto_jax.models.classical.linear import Linear, linear_logits
from pesto_jax.storage import outputs
from pesto_jax.storage.paths import PathLike
from pesto_jax.storage.state import Arrays
from pesto_jax.threads import PostType, Thread

STANCES = ("support", "deny", "query", "comment")
COLUMNS = ("thread_id", "post_id", "stance", *(f"p_{name}" for name in STANCES))
ENCODED, PLAIN = (Path(__file__).with_name(f"{name}.safetensors") for name in ("encoded", "plain"))
CREDIT = "Trained on the stance labels of RumourEval 2019 (Gorrell et al. 2019), which are under CC BY 4.0."
MAX_TOKENS = 64

_FORMAT = 1  # raise it when the cues change
_POSTS_AT_ONCE = 4096


def stance(
    source: Sources, *, encoders: PathLike | None = None, reader: PathLike | None = None, **reading: Any
) -> pd.DataFrame:
    """A row for each reply: thread_id, post_id, stance, p_support, p_deny, p_query and p_comment.

    Args:
        source: a Thread, or anything that `load_threads` takes.
        encoders: "none" reads plain cues alone, with no download. A folder is where the reader's encoder is.
        reader: a file of `experiments/train_stance.py`, in place of the package's own.
        reading: the keywords of `load_threads`.
    """
    opened, threads = open_reader(reader, encoders), read_threads(source, **reading)
    tables, foreign = [], 0
    for chunk in threads.chunks():
        tables += opened.read(chunk)
        foreign += sum(seems_foreign(thread.posts.text[replies(thread)]) for thread in chunk)
    if foreign and not threads.synthetic:
        warnings.warn(
            f"Stances are right only in English, and {foreign:,} of {len(threads):,} threads seem not to be in it.",
            stacklevel=2,
        )
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)


def replies(thread: Thread) -> np.ndarray:
    """The rows of all posts but the source and reposts, which only repeat another post's words."""
    return np.flatnonzero(thread.posts.type[1:] != PostType.REPOST) + 1


@dataclass(frozen=True)
class Reader:
    head: Linear
    identity: Identity | None = None  # of the encoder, if there is one
    layers: int = 0  # of the encoder, that are run
    finetuned: Arrays = field(default_factory=dict)  # those layers' weights, where they are not the pretrained ones

    def read(self, threads: Sequence[Thread]) -> list[pd.DataFrame]:
        """For each thread, a table of COLUMNS whose index holds each reply's row in `thread.posts`."""
        rows = [replies(thread) for thread in threads]
        by_thread = np.split(self.probabilities(Inputs.of(threads, rows)), np.cumsum([len(each) for each in rows]))
        tables = []
        for thread, own, probabilities in zip(threads, rows, by_thread, strict=False):  # the last part is empty
            ids = privacy.shown_id(thread), privacy.shown_post_ids(thread)[own]
            columns = *ids, np.array(STANCES, object)[probabilities.argmax(1)], *probabilities.T
            tables.append(pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)), index=own))
        return tables

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        """[posts, STANCES]. A post with no words and no link takes no side, which RumourEval calls a comment."""
        probabilities = np.tile(np.array(STANCES) == "comment", (len(inputs.texts), 1)).astype(float)
        readable = np.flatnonzero(inputs.readable)
        for start in range(0, len(readable), _POSTS_AT_ONCE):
            rows = readable[start : start + _POSTS_AT_ONCE]
            probabilities[rows] = softmax(self.logits(inputs.take(rows)).astype(float), axis=1)
        return probabilities

    def logits(self, inputs: Inputs) -> np.ndarray:
        return linear_logits(self.head, self.features(inputs))

    def features(self, inputs: Inputs) -> np.ndarray:
        return np.hstack([self._vectors(inputs.texts), inputs.cues])

    def _vectors(self, texts: np.ndarray) -> np.ndarray:
        """[texts, width]: the mean of each text's states."""
        if self.identity is None:
            return np.zeros((len(texts), 0), np.float32)
        if self.finetuned:
            return finetuned_vectors(self.shared.encoder, self.layers, self.finetuned, texts, MAX_TOKENS)
        return self.shared.encoder.encode(texts, "mean", MAX_TOKENS, self.layers)

    @cached_property
    def shared(self) -> SharedEncoder:
        """The encoder. It is opened, and perhaps downloaded, when there is first a text to read."""
        assert self.identity is not None
        try:
            return shared_encoder(**self.identity)
        except PestoError as error:
            raise PestoError(f"{error} To read stances from plain cues alone, set PESTO_ENCODER=none.") from error

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        arrays = flatten_dict({"head": dict(self.head), "finetuned": self.finetuned}, sep="/")
        metadata = {"format": _FORMAT, "identity": self.identity, "layers": self.layers, "credit": CREDIT}
        weights = {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}
        with outputs.writing(path, overwrite=overwrite) as scratch:
            scratch.write_bytes(safetensors.numpy.save(weights, {"stance": json.dumps(metadata)}))


def open_reader(file: PathLike | None = None, encoders: PathLike | None = None) -> Reader:
    """By default the package's own. Its arguments are those of `stance`."""
    is_plain = (encoders or os.environ.get("PESTO_ENCODER")) == "none"
    path = Path(file or (PLAIN if is_plain else ENCODED)).expanduser()
    try:
        with safetensors.safe_open(path, "numpy") as opened:
            metadata = json.loads(opened.metadata()["stance"])
        arrays = unflatten_dict(safetensors.numpy.load_file(path), sep="/")
        reader = Reader(arrays["head"], metadata["identity"], metadata["layers"], arrays.get("finetuned", {}))
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise PestoError(f"{path} cannot be opened as a stance reader ({error}).") from error
    if metadata.get("format") != _FORMAT:
        raise PestoError(f"{path} was trained by another version of pesto-jax. Train it again.")
    if not encoders or reader.identity is None:
        return reader
    if is_plain or load_encoder(encoders).identity["digest"] != reader.identity["digest"]:
        raise PestoError(f"This reader was trained on the encoder {reader.identity['name']}, and {encoders} is not it.")
    return reader
