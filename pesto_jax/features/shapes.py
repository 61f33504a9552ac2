"""Which threads share a batch, and the few shapes that batches are padded to."""

from collections.abc import Iterator, Sequence

import numpy as np

from pesto_jax.devices import Tiling
from pesto_jax.features.batch import Shape

# Attention among this many posts costs each of them as much as the rest of the network does.
_POSTS_AT_PARITY = 500
# Compiling a shape takes about as long as training on this many padding rows.
_ROWS_PER_COMPILATION = 150_000
MOST_TRAINING_SHAPES = 5
_SCORING_SLOTS = 128

Round = tuple[Shape, list[list[int]]]  # a shape, and for each device the threads that it gets


def cost(posts: np.ndarray) -> np.ndarray:
    return posts * (1 + posts / _POSTS_AT_PARITY)


def _round_up(value: int, step: int) -> int:
    return -(-int(value) // step) * step


def share_out(costs: np.ndarray, shares: int) -> list[list[int]]:
    """Largest first, each to the share with the least so far."""
    members: list[list[int]] = [[] for _ in range(shares)]
    load = [0.0] * shares
    for item in np.argsort(-costs, kind="stable").tolist():
        least = load.index(min(load))
        members[least].append(item)
        load[least] += costs[item]
    return members


def _need(needs: np.ndarray, members: list[list[int]]) -> np.ndarray:
    return np.max([needs[share].sum(0) for share in members], axis=0)


def _spread(needs: np.ndarray, devices: int, room: np.ndarray) -> list[list[list[int]]]:
    """The fewest rounds over the devices in which every batch fits `room`. `needs` is [threads, (posts, edges)]."""
    # Rows count for more than attention does, since every device pays for the longest batch's padding.
    costs = needs[:, 0] + cost(needs[:, 0])
    for rounds in range(1, len(needs) + 1):
        members = [share for share in share_out(costs, rounds * devices) if share]
        if (_need(needs, members) <= room).all():
            members.sort(key=lambda share: -needs[share, 0].sum())
            return [members[first : first + devices] for first in range(0, len(members), devices)]
    raise AssertionError(f"A thread needs more than {room}.")


def training_rounds(needs: np.ndarray, shapes: Sequence[Shape], devices: int, tiling: Tiling) -> Iterator[Round]:
    """One step's threads over the devices. What does not fit at once takes further rounds."""
    fitting = [shape for shape in shapes if (needs.max(0) <= shape[:2]).all()]
    usual = [shape for shape in fitting if shape.rows <= _largest_usual(tiling)]
    for members in _spread(needs, devices, np.array((usual[-1] if usual else fitting[0])[:2])):
        need = _need(needs, members)
        yield next(shape for shape in shapes if (need <= shape[:2]).all()), members


def _largest_usual(tiling: Tiling) -> int:
    """Past this, memory would grow with the batch size; only a single long thread goes further."""
    return 4 * tiling.rows


def plan_training(
    sample: Sequence[np.ndarray], largest: np.ndarray, steps: int, slots: int, devices: int, tiling: Tiling
) -> list[Shape]:
    """The shapes that waste least over a run, compilations included, from a sample of steps' needs. Smallest first."""
    room = np.maximum(largest, [_largest_usual(tiling), np.iinfo(np.int32).max])
    rounds = [
        _need(needs, members)
        for needs in sample
        for members in _spread(needs, devices, np.array([max(_largest_usual(tiling), needs[:, 0].max()), room[1]]))
    ]
    rows = np.array([_round_up(need[0], tiling.posts) for need in rounds])
    longest = _round_up(largest[0], tiling.posts)
    chosen = {max(int(np.quantile(rows, 0.95, method="higher")), longest)}

    def padded_rows(sizes: set[int]) -> float:
        ladder = np.array(sorted(sizes))
        # What overflows the largest shape takes it twice.
        return np.append(ladder, 2 * ladder[-1])[np.searchsorted(ladder, rows)].sum() * steps / len(sample)

    while len(chosen) < MOST_TRAINING_SHAPES:
        best = min(sorted(set(rows.tolist())), key=lambda size: padded_rows(chosen | {size}))
        if padded_rows(chosen) - padded_rows(chosen | {best}) < _ROWS_PER_COMPILATION:
            break
        chosen.add(best)
    density = np.quantile([need[1] for need in rounds] / rows, 0.9)
    edges = {size: _round_up(density * size, 256) for size in chosen}
    edges[max(chosen)] = max(edges[max(chosen)], _round_up(largest[1], 256))
    return [Shape(size, edges[size], slots) for size in sorted(chosen)]


def _next_power(value: int, least: int, base: int) -> int:
    while least < value:
        least *= base
    return least


def scoring_rounds(needs: np.ndarray, devices: int, tiling: Tiling, *, follows: bool, bulk: bool) -> Iterator[Round]:
    """Fills batches whose rows are powers of two, so that any job reuses what an earlier one compiled.

    A small job takes the smallest shape that holds it. In a `bulk` job even the last few threads take the usual one.
    """
    posts = needs[:, 0]
    least = tiling.rows if bulk else min(tiling.rows, _next_power(-(-posts.sum() // devices), tiling.posts, 2))
    waiting = np.argsort(-posts, kind="stable").tolist()
    load = np.zeros(devices)
    while waiting:
        rows = _next_power(posts[waiting[0]], least, 2)
        shape = Shape(rows, 0, min(rows, _SCORING_SLOTS))
        members, waiting = _fill(waiting, posts.tolist(), shape, load)
        if follows:
            shape = shape._replace(edges=_next_power(_need(needs, members)[1], 4 * rows, 4))
        yield shape, members


def _fill(waiting: list[int], posts: list[int], shape: Shape, load: np.ndarray) -> tuple[list[list[int]], list[int]]:
    """Gives each waiting thread to the least loaded device that has room. Returns the shares and the threads left."""
    members: list[list[int]] = [[] for _ in load]
    room, left = [shape.rows] * len(load), []
    most_room = shape.rows
    for thread in waiting:
        if posts[thread] > most_room:
            left.append(thread)
            continue
        device = min((d for d in range(len(load)) if room[d] >= posts[thread]), key=load.__getitem__)
        members[device].append(thread)
        load[device] += cost(posts[thread])  # type: ignore[arg-type]
        room[device] = room[device] - posts[thread] if len(members[device]) < shape.slots else 0
        most_room = max(room)
    return [share for share in members if share], left
