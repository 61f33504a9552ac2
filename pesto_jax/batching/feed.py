"""The batches for training and for scoring, each with a row for every local device.

A training step's batches follow from the seed and the step alone, so resuming is exact.
"""

import zlib
from collections.abc import Generator, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import jax
import numpy as np

from pesto_jax.batching import packing, shapes
from pesto_jax.batching.augmentation import sub_conversation
from pesto_jax.batching.batch import Batch, Shape
from pesto_jax.batching.prefetch import prefetched
from pesto_jax.batching.scoring_shapes import scoring_rounds
from pesto_jax.config import OptimiserSettings
from pesto_jax.features.featuriser import Featuriser, ThreadFeatures
from pesto_jax.features.store import FeatureStore
from pesto_jax.runtime.tiling import Tiling
from pesto_jax.threads import Thread, Threads

_SAMPLED_STEPS = 100
_POSTS_AT_ONCE, _MOST_STEPS_AT_ONCE = 30_000, 64


class _Draws(NamedTuple):
    """An epoch's randomness, for some of its threads."""

    positions: np.ndarray
    cuts: np.ndarray  # for sub-conversation training
    seeds: np.ndarray  # for dropout


@lru_cache(2)
def _epoch(threads: int, seed: int, epoch: int) -> _Draws:
    random = np.random.default_rng([seed, epoch])
    order = random.permutation(threads)
    cuts, seeds = random.random(threads), random.integers(2**32, size=threads, dtype=np.uint32)
    return _Draws(order, cuts[order], seeds[order])


def steps_per_epoch(threads: Threads, settings: OptimiserSettings) -> int:
    return -(-len(threads) // settings.batch_size)


def _hosts_share(threads: Threads, settings: OptimiserSettings, step: int) -> _Draws:
    """This host's part of a step. It decodes no other threads."""
    epoch, within = divmod(step, steps_per_epoch(threads, settings))
    draws, first = _epoch(len(threads), settings.seed, epoch), within * settings.batch_size
    sizes = threads.sizes[draws.positions[first : first + settings.batch_size]]
    shares = shapes.share_out([shapes.cost(size) for size in sizes.tolist()], jax.process_count())
    own = first + np.array(shares[jax.process_index()], int)
    return _Draws._make(column[own] for column in draws)


def _cut(threads: list[Thread], cuts: np.ndarray, featuriser: Featuriser) -> list[Thread]:
    return [sub_conversation(thread, cut, featuriser.config) for thread, cut in zip(threads, cuts, strict=True)]


def plan_shapes(
    threads: Threads, featuriser: Featuriser, settings: OptimiserSettings, steps: int, tiling: Tiling
) -> list[Shape]:
    sample = []
    for step in range(min(steps, _SAMPLED_STEPS)):
        positions, cuts, _ = _hosts_share(threads, settings, step)
        if parts := _cut([threads[i] for i in positions], cuts, featuriser):
            sample.append(featuriser.needs(parts))
    sample = sample or [featuriser.needs([threads[0]])]
    return shapes.plan_training(sample, steps, settings.batch_size, jax.local_device_count(), tiling)


class Feed:
    def __init__(
        self,
        threads: Threads,
        labels: np.ndarray,
        featuriser: Featuriser,
        settings: OptimiserSettings,
        plan: list[Shape],
        tiling: Tiling,
    ) -> None:
        self.store = FeatureStore(threads, featuriser)
        self.packer = packing.Packer(featuriser, tiling)
        self.labels, self.settings, self.plan = labels, settings, plan
        posts_in_a_step = settings.batch_size * threads.sizes.mean()
        self.steps_at_once = int(np.clip(_POSTS_AT_ONCE // posts_in_a_step, 1, _MOST_STEPS_AT_ONCE))

    def steps(self, start: int, end: int) -> Generator[list[tuple[Batch, np.ndarray]]]:
        """Each step's rounds, made ahead on a background thread. A step that the devices can hold at once has one."""
        return prefetched(self._steps(start, end), more_ahead=self.steps_at_once)

    def _steps(self, start: int, end: int) -> Iterator[list[tuple[Batch, np.ndarray]]]:
        """NumPy is slow on one step's few threads, so several steps get their features together.

        Which steps those are does not depend on `start`, or a resumed run would round differently.
        """
        in_epoch = steps_per_epoch(self.store.threads, self.settings)
        while start < end:
            first = start - start % in_epoch % self.steps_at_once
            together = range(first, min(first + self.steps_at_once, first - first % in_epoch + in_epoch))
            shares = [_hosts_share(self.store.threads, self.settings, step) for step in together]
            features = iter(self._features(_Draws._make(map(np.concatenate, zip(*shares, strict=True)))))
            for step, share in zip(together, shares, strict=True):
                threads = list(islice(features, len(share.positions)))
                if start <= step < end:
                    yield list(self._rounds(step, share, threads))
            start = together.stop

    def _features(self, draws: _Draws) -> list[ThreadFeatures]:
        store, (positions, cuts, seeds) = self.store, draws
        wholes = store.threads_at(positions)
        features = store.features(positions, wholes, _cut(wholes, cuts, store.featuriser))
        return store.featuriser.with_linear_stack(features, seeds)

    def _rounds(self, step: int, draws: _Draws, threads: list[ThreadFeatures]) -> Iterator[tuple[Batch, np.ndarray]]:
        """Batches and their labels."""
        devices, (positions, _, seeds) = jax.local_device_count(), draws
        if not threads:
            yield self._idle_round(devices)
            return
        needs = np.array([each.needs for each in threads])
        step_seed = zlib.crc32(f"{self.settings.seed} {step}".encode())
        for shape, shares in shapes.training_rounds(needs, self.plan, devices, self.packer.tiling):
            batches, labels = [], np.zeros((devices, shape.slots), np.int32)
            for device, share in enumerate(shares):
                batches.append(self.packer.pack([threads[i] for i in share], shape, seeds[share], step_seed))
                labels[device, : len(share)] = self.labels[positions[share]]
            yield packing.stack(batches, devices), labels

    def _idle_round(self, devices: int) -> tuple[Batch, np.ndarray]:
        """A host with no share of a short step still takes part in the sum."""
        featuriser = self.store.featuriser
        source = featuriser.with_linear_stack(featuriser.features([self.store.threads[0].until(posts=1)]))
        batch = packing.idle(self.packer.pack(source, self.plan[0]))
        return packing.stack([batch], devices), np.zeros((devices, self.plan[0].slots), np.int32)


def scoring_batches(store: FeatureStore, tiling: Tiling) -> Generator[tuple[Batch, list[np.ndarray]]]:
    """Each batch comes with the positions of the threads on each busy device."""
    devices, packer = jax.local_device_count(), packing.Packer(store.featuriser, tiling)
    follows = "follows" in store.featuriser.inputs
    bulk = int(store.threads.sizes.sum()) > devices * tiling.rows

    def batches() -> Generator[tuple[Batch, list[np.ndarray]]]:
        for positions in store.chunks():
            threads = store.threads_at(positions)
            store.featuriser.encode_ahead(threads)
            needs = store.featuriser.needs(threads)
            for shape, shares in scoring_rounds(needs, devices, tiling, follows=follows, bulk=bulk):
                features = (store.features(positions[share], [threads[i] for i in share]) for share in shares)
                batches = [packer.pack(store.featuriser.with_linear_stack(each), shape) for each in features]
                yield packing.stack(batches, devices), [positions[share] for share in shares]

    # A small job has nothing to overlap. A frozen encoder keeps the devices busy itself, and Ctrl-C must reach it.
    return prefetched(batches()) if bulk and not store.featuriser.embed else batches()
