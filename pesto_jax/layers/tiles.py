"""Attention scores, one square tile at a time, and the loops that visit only the tiles that hold something.

A strip is one tile of queries in one group of heads. Score tiles are [heads, keys, queries], so that what belongs to a
query, such as its softmax's denominator, runs along the last axis.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from pesto_jax.layers.visibility import Queries, View, on_one_branch, visible

Carry = TypeVar("Carry")

# float32 overflows at exp(88); the rest is room for sums.
_SAFE_EXPONENT = 50.0


class Layout(NamedTuple):
    """A View cut into tiles."""

    posts: jax.Array  # [strips, FIELDS, tile]
    keys: jax.Array  # [strips, 2] the range of strips whose keys each strip sees
    order: jax.Array  # [strips] those with real posts come first
    busy: jax.Array  # [] how many those are
    seeds: jax.Array | None = None  # [strips, tile], where connections are dropped


_ROW, _FIRST, _LAST, _DEPTH, _ENTRY, _EXIT, _LOWEST = range(7)


class Bias(NamedTuple):
    """Eq. 8's alpha, less its value for another branch, which a softmax ignores.

    Looking alpha up for each pair is slow on any hardware, and its gradient slower. Between near relatives the key's
    depth modulo `period` settles the distance, so the look-up is a product with a one-hot matrix.
    """

    near: jax.Array  # [strips, period, tile] by the key's depth modulo period, for each query
    far: jax.Array  # [2] for descendants and for ancestors beyond that


def to_strips(x: jax.Array, layout: Layout) -> jax.Array:
    """[posts, heads, width] -> [strips, heads of a group, tile, width]."""
    strips, _, tile = layout.posts.shape
    tiles = len(x) // tile
    x = x.reshape(tiles, tile, strips // tiles, -1, x.shape[-1])
    return x.transpose(2, 0, 3, 1, 4).reshape(strips, -1, tile, x.shape[-1])


def from_strips(x: jax.Array, posts: int) -> jax.Array:
    _, heads, tile, width = x.shape
    return x.reshape(-1, posts // tile, heads, tile, width).transpose(1, 3, 0, 2, 4).reshape(posts, -1, width)


def transposed(x: jax.Array) -> jax.Array:
    """Really moves the data: a product with a transposed left side takes a CPU nearly twice as long."""
    return lax.optimization_barrier(x.mT)


def cut(view: View, tile: int, lowest: tuple[int, ...] = (0, 0)) -> Layout:
    """`lowest` is, for each group, the least difference in depth that `Bias.near` covers."""
    groups, rows = view.first.shape
    tree, tiles = view.tree, rows // tile
    fields = jnp.arange(rows), view.first, view.last, tree.depth, tree.entry, tree.exit, jnp.array(lowest)[:, None]
    posts = jnp.stack([jnp.broadcast_to(field, (groups, rows)).reshape(-1, tile) for field in fields], axis=1)
    strip = jnp.arange(groups * tiles)
    keys = jnp.stack([posts[:, _FIRST].min(1) // tile, (posts[:, _LAST].max(1) - 1) // tile + 1], axis=1)
    order = strip % groups * tiles + strip // groups
    return Layout(posts, keys + (strip - strip % tiles)[:, None], order, groups * -(-tree.count // tile))


def cut_with_bias(view: View, tile: int, alpha: jax.Array, *, chronological: bool) -> tuple[Layout, Bias]:
    """Under the chronological mask a head sees ancestors or descendants, never both, which halves the period."""
    depth = len(alpha) // 2 - 1
    layout = cut(view, tile, (0, 1 - depth) if chronological else (1 - depth, 1 - depth))
    period = depth if chronological else 2 * depth
    lowest = layout.posts[:, None, _LOWEST]
    levels_up = (layout.posts[:, None, _DEPTH] - jnp.arange(period)[:, None] - lowest) % period + lowest
    alpha = alpha[:-1] - alpha[-1]
    return layout, Bias(alpha[depth + levels_up], alpha[:: 2 * depth])


def with_seeds(layout: Layout, seeds: jax.Array) -> Layout:
    strips, _, tile = layout.posts.shape
    return layout._replace(seeds=jnp.tile(seeds.reshape(-1, tile), (strips * tile // len(seeds), 1)))


def at(x: jax.Array, index: jax.Array) -> jax.Array:
    return lax.dynamic_index_in_dim(x, index, keepdims=False, allow_negative_indices=False)


def put(x: jax.Array, index: jax.Array, value: jax.Array) -> jax.Array:
    return lax.dynamic_update_index_in_dim(x, value, index, 0, allow_negative_indices=False)


def add_at(x: jax.Array, index: jax.Array, value: jax.Array) -> jax.Array:
    return put(x, index, at(x, index) + value)


def over_strips(layout: Layout, visit: Callable[[jax.Array, Carry], Carry], carry: Carry, needed: Any = True) -> Carry:
    return lax.fori_loop(0, layout.busy * needed, lambda i, carry: visit(at(layout.order, i), carry), carry)


def over_keys(layout: Layout, strip: jax.Array, visit: Callable[[jax.Array, Carry], Carry], carry: Carry) -> Carry:
    first, last = at(layout.keys, strip)
    return lax.fori_loop(first, last, visit, carry)


def offsets(layout: Layout, bias: Bias | None, strip: jax.Array, key: jax.Array, drop_rate: float) -> jax.Array:
    """What all heads add to one tile's products, as [keys, queries]. `bias.near` is the strip's own."""
    q, k = at(layout.posts, strip), at(layout.posts, key)[..., None]
    seeds = (None, None) if layout.seeds is None else (at(layout.seeds, strip), at(layout.seeds, key)[:, None])
    added: Any = 0.0
    if bias is not None:
        period = len(bias.near)
        near = jax.nn.one_hot(k[_DEPTH, :, 0] % period, period) @ bias.near
        step = q[_DEPTH] - q[_LOWEST] - k[_DEPTH]
        added = jnp.where(step < 0, bias.far[0], jnp.where(step < period, near, bias.far[1]))
        added = jnp.where(on_one_branch(q[_ENTRY], q[_EXIT], k[_ENTRY], k[_EXIT]), added, 0)
    mask = visible(Queries(q[_ROW], q[_FIRST], q[_LAST], seeds[0]), k[_ROW], seeds[1], drop_rate)
    # Without the barrier XLA works all this out again for each head.
    return lax.optimization_barrier(jnp.where(mask, added, -jnp.inf))


def bias_of(bias: Bias | None, strip: jax.Array) -> Bias | None:
    return None if bias is None else bias._replace(near=at(bias.near, strip))


def softmax_shift(q: jax.Array, k: jax.Array, layout: Layout, bias: Bias | None, drop_rate: float) -> jax.Array:
    """What to subtract from each query's scores so that exp neither overflows nor vanishes: [strips, heads, tile].

    A post's score with itself will do, unless a bound says that another may be far larger. Only then is a pass spent
    on the true maximum.
    """
    own = (q * k).sum(-1)
    largest_key = jnp.sqrt((k * k).sum(-1).max((0, 2), keepdims=True))
    reach = jnp.sqrt((q * q).sum(-1)) * largest_key - own
    largest_bias = 0 if bias is None else jnp.maximum(abs(bias.near).max(), abs(bias.far).max())

    def visit_strip(strip: jax.Array, shift: jax.Array) -> jax.Array:
        queries, strip_bias = at(q, strip).mT, bias_of(bias, strip)

        def visit(key: jax.Array, top: jax.Array) -> jax.Array:
            return jnp.maximum(top, (at(k, key) @ queries + offsets(layout, strip_bias, strip, key, drop_rate)).max(1))

        return put(shift, strip, over_keys(layout, strip, visit, jnp.full(shift.shape[1:], -jnp.inf)))

    return over_strips(layout, visit_strip, own, needed=reach.max() + largest_bias > _SAFE_EXPONENT)


def exponentials(keys: jax.Array, queries: jax.Array, added: jax.Array, shift: jax.Array) -> jax.Array:
    """One tile's unnormalised weights, from [heads, tile, width] keys and [heads, width, tile] queries."""
    return jnp.exp(keys @ queries + added - shift[:, None])
