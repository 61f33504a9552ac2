"""Batches for scoring. Their sizes are powers of two, so that any job reuses what an earlier one compiled."""

from collections.abc import Iterator

from pesto_jax.batching.batch import Shape
from pesto_jax.batching.shapes import Needs, Round, Shares, cost, next_power, snug_shape
from pesto_jax.runtime.tiling import Tiling

_ROWS_PER_SLOT = 8  # in a comfortable batch
_LEAST_SLOTS = 128
_LEAST_ACCELERATOR_ROWS = 1024  # fewer would be no faster, and would compile more shapes


def scoring_rounds(needs: Needs, devices: int, tiling: Tiling, *, follows: bool, bulk: bool) -> Iterator[Round]:
    """A small job takes the smallest shape that holds it. In a `bulk` job even the last threads take the usual one."""
    posts = needs[:, 0].tolist()
    smallest = _LEAST_ACCELERATOR_ROWS if tiling.batched else tiling.posts
    usual = tiling.rows if bulk else min(tiling.rows, next_power(-(-sum(posts) // devices), smallest, 2))
    most_texts = needs[:, 2].max()
    few_texts = bulk and 0 < most_texts <= 2  # as in sets that hold only the source's
    most_slots = max(tiling.rows // _ROWS_PER_SLOT, _LEAST_SLOTS) // (4 if few_texts else 1)
    if bulk and max(posts) == 1 and not few_texts:  # a table of claims would leave most rows empty
        most_slots = tiling.threads or tiling.rows

    waiting = sorted(range(len(posts)), key=lambda thread: -posts[thread])
    load = [0.0] * devices
    while waiting:
        longest = posts[waiting[0]]
        # Long threads go two to a batch, which is then large enough for a CPU's larger tile.
        rows = next_power(longest, 2 * usual if bulk and 2 * longest > usual else usual, 2)
        slots = min(rows, most_slots)
        shares, waiting = _fill(waiting, posts, rows, slots, load)
        snug = snug_shape(needs, shares, tiling)
        edges = next_power(snug.edges, 4 * rows, 4) if follows else 0
        texts = 2 * slots if few_texts else rows
        tiles = next_power(snug.tiles, rows // tiling.posts, 4) if tiling.batched else 0
        yield Round(Shape(rows, edges, texts, tiles, slots), shares)


def _fill(waiting: list[int], posts: list[int], rows: int, slots: int, load: list[float]) -> tuple[Shares, list[int]]:
    """Gives each waiting thread to the least loaded device that has room. Returns the shares and the threads left."""
    shares: Shares = [[] for _ in load]
    room, most_room, left = [rows] * len(load), rows, []
    for thread in waiting:
        if posts[thread] > most_room:
            left.append(thread)
            continue
        device = min((device for device, free in enumerate(room) if free >= posts[thread]), key=load.__getitem__)
        shares[device].append(thread)
        load[device] += cost(posts[thread])
        room[device] = room[device] - posts[thread] if len(shares[device]) < slots else 0
        most_room = max(room)
    return [share for share in shares if share], left
