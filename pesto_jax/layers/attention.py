"""Attention that equals `visibility.dense_weights`, in memory linear in the posts.

The loops' lengths depend on the data, which rules out automatic gradients: they are written out here, and work each
tile's weights out again where a dense version would store them.
"""

from typing import Any

import jax
import jax.numpy as jnp

from pesto_jax.layers import tiles
from pesto_jax.layers.tiles import Layout, add_at, at, over_keys, over_strips, put
from pesto_jax.layers.visibility import LANES


def attend(q: jax.Array, k: jax.Array, v: jax.Array, layout: Layout, bias: jax.Array | None) -> jax.Array:
    """Eq. 2: each post's weighted sum of values. All are [posts, heads, width]; `bias` is already divided by √width."""
    q, k, v = (tiles.to_strips(x, layout) for x in (q * q.shape[-1] ** -0.5, k, v))
    return tiles.from_strips(_attend(q, k, v, bias, layout), layout)


def attention_received(q: jax.Array, k: jax.Array, layout: Layout) -> jax.Array:
    """The weight that each post gets from all queries together: [posts, heads].

    A sum of attention's outputs is the sum of the values under these weights, which needs no product for each pair.
    """
    q, k = (tiles.to_strips(x, layout) for x in (q * q.shape[-1] ** -0.5, k))
    return tiles.from_strips(_received(q, k, layout)[..., None], layout)[..., 0]


@jax.jit  # so that the layers share one trace
def _attend_forward(q: jax.Array, k: jax.Array, v: jax.Array, bias: Any, layout: Layout) -> tuple[jax.Array, Any]:
    # Transposed once, since a product with a transposed left side takes a CPU twice as long. The ones sum the weights.
    v_t = jnp.pad(v.mT, ((0, 0), (0, 0), (0, 1), (0, 0)), constant_values=1)

    def visit_strip(strip: jax.Array, carry: Any) -> Any:
        out, shifts = carry
        queries, shift, table = at(q, strip).mT, at(shifts, strip), at(bias, strip)

        def visit(key: jax.Array, sums: jax.Array) -> jax.Array:
            added = tiles.offsets(layout, table, strip, key)
            return sums + at(v_t, key) @ tiles.exponentials(at(k, key), queries, added, shift)

        sums = over_keys(layout, strip, visit, jnp.zeros(v_t.shape[1:]))
        return put(out, strip, (sums[:, :-1] / sums[:, -1:]).mT), put(shifts, strip, shift + jnp.log(sums[:, -1]))

    out, log_totals = over_strips(layout, visit_strip, (jnp.zeros_like(v), tiles.softmax_shift(q, k, layout, bias)))
    return out, (q, k, v, bias, layout, out, log_totals)


@jax.jit
def _attend_backward(saved: Any, d_out: jax.Array) -> Any:
    q, k, v, bias, layout, out, log_totals = saved
    k_t = k.mT

    def visit_strip(strip: jax.Array, carry: Any) -> Any:
        d_q, d_k, d_v, d_bias = carry
        queries, d_outs, log_total, table = (at(x, strip) for x in (q, d_out, log_totals, bias))
        queries_t, d_outs_t = queries.mT, d_outs.mT
        expected = (d_outs_t * at(out, strip).mT).sum(1, keepdims=True)

        def visit(key: jax.Array, sums: Any) -> Any:
            d_queries, d_k, d_v, d_table = sums
            weights = tiles.exponentials(at(k, key), queries_t, tiles.offsets(layout, table, strip, key), log_total)
            d_scores = weights * (at(v, key) @ d_outs_t - expected)
            return (
                d_queries + at(k_t, key) @ d_scores,
                add_at(d_k, key, d_scores @ queries),
                add_at(d_v, key, weights @ d_outs),
                d_table and tiles.add_bias_gradient(d_table, d_scores, layout, strip, key),
            )

        sums = jnp.zeros_like(queries_t), d_k, d_v, None if bias is None else tiles.no_bias_gradient(layout, table)
        d_queries, d_k, d_v, d_table = over_keys(layout, strip, visit, sums)
        if bias is not None:
            d_bias = put(d_bias, strip, tiles.bias_gradient(d_table, layout, strip))
        return put(d_q, strip, d_queries.mT), d_k, d_v, d_bias

    return *over_strips(layout, visit_strip, jax.tree.map(jnp.zeros_like, (q, k, v, bias))), None


@jax.custom_vjp
def _attend(q: jax.Array, k: jax.Array, v: jax.Array, bias: Any, layout: Layout) -> jax.Array:
    return _attend_forward(q, k, v, bias, layout)[0]


_attend.defvjp(_attend_forward, _attend_backward)


def _weigh_strip(
    q: jax.Array, k: jax.Array, layout: Layout, strip: jax.Array, shift: jax.Array, store: jax.Array, by: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Keeps one strip's weights in `store`, for a second pass, and sums them for each query, each key's times `by`."""
    queries, first = at(q, strip).mT, at(layout.keys, strip)[0]

    def visit(key: jax.Array, carry: Any) -> Any:
        weights = tiles.exponentials(at(k, key), queries, tiles.offsets(layout, None, strip, key), shift)
        return put(carry[0], key - first, weights), carry[1] + (at(by, key)[:, None] @ weights)[:, 0]

    return over_keys(layout, strip, visit, (store, jnp.zeros_like(shift)))


def _empty_store(q: jax.Array) -> jax.Array:
    strips, heads, tile, _ = q.shape
    return jnp.zeros((strips // LANES, heads, tile, tile))


def _received_forward(q: jax.Array, k: jax.Array, layout: Layout) -> tuple[jax.Array, Any]:
    def visit_strip(strip: jax.Array, carry: Any) -> Any:
        received, shifts, store = carry
        store, total = _weigh_strip(q, k, layout, strip, at(shifts, strip), store, jnp.ones_like(shifts))
        share, first = 1 / total[..., None], at(layout.keys, strip)[0]

        def visit(key: jax.Array, received: jax.Array) -> jax.Array:
            return add_at(received, key, (at(store, key - first) @ share)[..., 0])

        return over_keys(layout, strip, visit, received), add_at(shifts, strip, jnp.log(total)), store

    shifts = tiles.softmax_shift(q, k, layout, None)
    received, log_totals, _ = over_strips(layout, visit_strip, (jnp.zeros_like(shifts), shifts, _empty_store(q)))
    return received, (q, k, layout, log_totals)


def _received_backward(saved: Any, d_received: jax.Array) -> Any:
    q, k, layout, log_totals = saved
    k_t = k.mT
    k_t = k.mT

    def visit_strip(strip: jax.Array, carry: Any) -> Any:
        d_q, d_k, store = carry
        store, expected = _weigh_strip(q, k, layout, strip, at(log_totals, strip), store, d_received)
        queries, first = at(q, strip), at(layout.keys, strip)[0]

        def visit(key: jax.Array, sums: Any) -> Any:
            d_scores = at(store, key - first) * (at(d_received, key)[..., None] - expected[:, None])
            return sums[0] + at(k_t, key) @ d_scores, add_at(sums[1], key, d_scores @ queries)

        d_queries, d_k = over_keys(layout, strip, visit, (jnp.zeros_like(queries.mT), d_k))
        return put(d_q, strip, d_queries.mT), d_k, store

    d_q, d_k, _ = over_strips(layout, visit_strip, (jnp.zeros_like(q), jnp.zeros_like(k), _empty_store(q)))
    return d_q, d_k, None


@jax.custom_vjp
def _received(q: jax.Array, k: jax.Array, layout: Layout) -> jax.Array:
    return _received_forward(q, k, layout)[0]


_received.defvjp(_received_forward, _received_backward)
