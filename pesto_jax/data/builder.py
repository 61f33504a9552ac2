"""Stores blocks of threads with TFDS, in its Parquet format. This is the only import of TFDS."""

import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from tensorflow_datasets import core, download, features

from pesto_jax.data.blocks import TABLES, Block

# TFDS holds several copies of a split while it writes or reads it, and above 1 GB spills it through TensorFlow.
PART_BYTES = 16 << 20
_SPLIT = "threads"
_MANIFEST = "parts.json"


class _LocalInfo(core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would ask Google's storage about a data set that is not there."""


class PestoThreads(core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """One part of a data set. An example is a block of threads, since parsing each alone would starve training."""

    VERSION = core.Version("1.0.0")

    def __init__(self, folder: Path, blocks: Iterable[Block] = ()) -> None:
        self._blocks = blocks
        super().__init__(data_dir=folder, file_format="parquet")

    def _info(self) -> core.DatasetInfo:
        parts = features.FeaturesDict({name: features.Tensor(shape=(), dtype=np.str_) for name in (*TABLES, "repairs")})
        return _LocalInfo(builder=self, features=parts, disable_shuffling=True)

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {_SPLIT: self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, bytes]]]:
        size = 0
        for key, block in enumerate(self._blocks):
            example = block.to_bytes()
            yield key, example
            size += sum(map(len, example.values()))
            if size >= PART_BYTES:
                return

    # TFDS prints these on standard output, which may be carrying JSON.
    def _log_download_bytes(self) -> None: ...
    def _log_download_done(self) -> None: ...


def write(blocks: Iterator[Block], folder: Path) -> None:
    parts: list[str] = []
    for first in blocks:  # each builder draws more from the same iterator, until its part is full
        parts.append(f"part-{len(parts)}")
        builder = PestoThreads(folder / parts[-1], itertools.chain([first], blocks))
        with core.utils.temporary_assignment(core.utils.tqdm_utils, "_active", False):  # readers draw their own bar
            builder.download_and_prepare(download_config=download.DownloadConfig(try_download_gcs=False))
    (folder / _MANIFEST).write_text(json.dumps(parts))


def read(folder: Path) -> list[Block]:
    """Fails unless `write` finished, and all that it wrote is still there."""
    blocks: list[Block] = []
    for part in json.loads((folder / _MANIFEST).read_text()):
        blocks += map(Block.from_bytes, PestoThreads(folder / part).as_data_source(_SPLIT))
        pa.default_memory_pool().release_unused()
    return blocks
