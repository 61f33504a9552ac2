"""Which of a training step's threads share a batch, and the few shapes that a run's batches are padded to."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from pesto_jax.batching.batch import Shape
from pesto_jax.runtime.tiling import Tiling

MOST_TRAINING_SHAPES = 5

_POSTS_AT_PARITY = 500  # attention among this many posts costs each of them as much as the rest of the network does
_ROWS_PER_COMPILATION = 300_000  # on a CPU, compiling a shape takes about as long as training on this many rows
_SAVING_PER_COMPILATION = 0.1  # on an accelerator, the share of a run's work that one more shape must save
_LARGEST_BATCH = 5  # times the comfortable one; past that, memory would grow with the batch size
_USUAL_SHARE = 0.98  # of the batches, which the plan holds
_EDGE_STEP, _TEXT_STEP = 256, 64

type Needs = Int[np.ndarray, "threads 3"]  # each thread's rows, edges and distinct texts
type Shares = list[list[int]]  # the threads of each batch, in the order in which they are packed


class Round(NamedTuple):
    """What the local devices do at once. Some may have no share."""

    shape: Shape
    shares: Shares


def cost(posts: float) -> float:
    return posts * (1 + posts / _POSTS_AT_PARITY)


def next_power(value: int, least: int, base: int) -> int:
    while least < value:
        least *= base
    return least


def share_out(costs: Sequence[float], count: int) -> Shares:
    """Largest first, each to the share with the least so far."""
    shares: Shares = [[] for _ in range(count)]
    load = [0.0] * count
    for item in sorted(range(len(costs)), key=lambda item: -costs[item]):
        least = load.index(min(load))
        shares[least].append(item)
        load[least] += costs[item]
    return shares


def earlier_blocks(sizes: np.ndarray, tile: int) -> Int[np.ndarray, " blocks"]:
    """With threads of these sizes end to end: for each block of `tile` rows, how many before it share its thread."""
    ends = np.cumsum(sizes)
    first_rows = np.arange(0, ends[-1], tile)
    thread = np.searchsorted(ends, first_rows, side="right")
    return first_rows // tile - (ends - sizes)[thread] // tile


def snug_shape(needs: Needs, shares: Shares, tiling: Tiling) -> Shape:
    """The least that holds any one of these batches."""
    rows, edges, texts = np.max([needs[share].sum(0) for share in shares], axis=0).tolist()
    tiles = max(earlier_blocks(needs[share, 0], tiling.posts).sum() for share in shares) if tiling.batched else 0
    return Shape(rows, edges, texts, int(tiles), max(map(len, shares)))


def training_rounds(needs: Needs, plan: Sequence[Shape], devices: int, tiling: Tiling) -> Iterator[Round]:
    """One step's threads over the devices. What does not fit at once takes further rounds."""
    for shares in _spread(needs, devices, plan[-1].rows):
        snug = snug_shape(needs, shares, tiling)
        planned = (shape for shape in plan if np.greater_equal(shape, snug).all())
        yield Round(next(planned, None) or _enlarged(plan[-1], snug, tiling), shares)


def _enlarged(largest: Shape, snug: Shape, tiling: Tiling) -> Shape:
    """For the rare batch that the plan did not foresee. Doubling keeps such shapes few too."""
    times = 1
    while largest.rows * times < snug.rows or largest.tiles * times**2 < snug.tiles:
        times *= 2
    rows, tiles = largest.rows * times, largest.tiles * times**2
    if rows > _LARGEST_BATCH * tiling.rows:  # where memory matters more than a compilation
        rows = next_power(snug.rows, largest.rows, 2)
        tiles = next_power(snug.tiles, largest.tiles * rows // largest.rows, 2)
    edges = next_power(snug.edges, max(largest.edges * rows // largest.rows, min(snug.edges, 1)), 4)
    texts = largest.texts if snug.texts <= largest.texts else rows
    return Shape(rows, edges, texts, tiles, largest.slots)


def _spread(needs: Needs, devices: int, rows: int) -> list[Shares]:
    """The fewest rounds over the devices in which no batch has more than `rows`, unless a thread alone has."""
    posts, rounds = needs[:, 0], 1
    most_rows = max(rows, posts.max())
    while True:
        # By rows and not by cost: every device pays for the longest batch, and long threads' attention is shared.
        shares = [share for share in share_out(posts.tolist(), rounds * devices) if share]
        shares.sort(key=lambda share: -posts[share].sum())
        if posts[shares[0]].sum() <= most_rows:
            return [shares[first : first + devices] for first in range(0, len(shares), devices)]
        rounds += 1


def plan_training(sample: Sequence[Needs], steps: int, slots: int, devices: int, tiling: Tiling) -> list[Shape]:
    """The shapes for a run of so many steps, from a sample of those steps. The cheapest is first."""
    most_rows = _LARGEST_BATCH * tiling.rows
    snug = [snug_shape(needs, shares, tiling) for needs in sample for shares in _spread(needs, devices, most_rows)]
    rows, edges, texts, tiles, _ = np.array(snug).T
    rows = np.array([tiling.round_up(min(count, most_rows)) for count in rows])
    tiles = np.maximum(tiles, int(tiling.batched))
    most_texts = max(texts.max(), 1)  # a network may look a text up even where there is none
    edges_per_row = np.quantile(edges / rows, 0.95)

    plan = []
    for size, tile_count in _ladder(np.stack([rows, tiles], axis=1), steps / len(sample), tiling):
        text_room = min(size, _round_up(2 * most_texts, _TEXT_STEP))
        plan.append(Shape(size, _round_up(edges_per_row * size, _EDGE_STEP), text_room, tile_count, slots))
    most_edges = max(plan[-1].edges, _round_up(1.5 * edges.max(), _EDGE_STEP))
    return [*plan[:-1], plan[-1]._replace(edges=most_edges)]


def _ladder(batches: Int[np.ndarray, "batches 2"], repeats: float, tiling: Tiling) -> list[list[int]]:
    """Pairs of rows and tiles, cheapest first. Each is added for as long as the padding saved repays compiling it."""
    largest = np.quantile(batches, _USUAL_SHARE, axis=0, method="higher")
    batches = batches[(batches <= largest).all(1)]
    if not len(batches):
        return [largest.tolist()]
    levels = np.quantile(batches, np.linspace(0, 1, 51), axis=0, method="higher")
    candidates = np.array([(rows, tiles) for rows in np.unique(levels[:, 0]) for tiles in np.unique(levels[:, 1])])

    in_rows = np.array([1, 2 * tiling.posts**2 / _POSTS_AT_PARITY])  # the work of a row, and of a tile each way
    holds = (batches <= candidates[:, None]).all(2)
    work_in = np.where(holds, (candidates @ in_rows)[:, None], np.inf)  # [candidates, batches]
    chosen, work = [largest], np.full(len(batches), largest @ in_rows)
    while len(chosen) < MOST_TRAINING_SHAPES:
        savings = np.maximum(work - work_in, 0).sum(1)
        price = _SAVING_PER_COMPILATION * work.sum() if tiling.batched else _ROWS_PER_COMPILATION / repeats
        if savings.max() < price:
            break
        chosen.append(candidates[savings.argmax()])
        work = np.minimum(work, work_in[savings.argmax()])
    return [pair.tolist() for pair in sorted(chosen, key=lambda pair: pair @ in_rows)]


def _round_up(value: float, step: int) -> int:
    return -(-int(value) // step) * step
