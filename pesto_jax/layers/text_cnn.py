"""Word vectors, a convolution with windows of 2, 3 and 4, and max-pooling (Sec. 4.2), on unpadded tokens.

A window starts at every token, and reads zeros past the end of its text. The loop stops at the last real token, so a
batch pays only for the text that it holds; that is why the gradient is written out.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from pesto_jax.features.batch import Nodes, Texts
from pesto_jax.layers.noise import keep_pair, scramble

WINDOWS = (2, 3, 4)
_OVERHANG = max(WINDOWS) - 1
_FILTER_BANKS = sum(WINDOWS)  # one for each place in each window


class TextCNN(nn.Module):
    """One word table, and a convolution of its own for each kind of node."""

    words: int
    word_width: int
    filters: int
    chunk: int
    word_dropout: float = 0.0

    @nn.compact
    def __call__(self, *, train: bool, **kinds: Nodes) -> list[jax.Array]:
        """For each kind, [texts, 3 * filters]: a row for each distinct text. An empty text gives zeros."""
        table = self.param("word_vectors", nn.initializers.normal(0.1), (self.words, self.word_width))
        shape = self.word_width, _FILTER_BANKS * self.filters
        kernels = [
            self.param(f"{kind}_kernel", nn.initializers.normal((3 * shape[0]) ** -0.5), shape) for kind in kinds
        ]
        biases = [self.param(f"{kind}_bias", nn.initializers.zeros, (len(WINDOWS) * self.filters,)) for kind in kinds]
        texts = [self._hide_words(nodes) if train and self.word_dropout else nodes.texts for nodes in kinds.values()]
        rows = len(texts[0].lengths)
        pooled = _pooled(table, kernels, [_with_overhang(text, self.chunk) for text in texts], self.chunk, rows)
        return [nn.relu(maxima + bias) for maxima, bias in zip(pooled, biases, strict=True)]

    def _hide_words(self, nodes: Nodes) -> Texts:
        texts = nodes.texts
        seed = jax.ops.segment_max(nodes.seed, nodes.text, len(texts.lengths))
        keep = keep_pair(scramble(seed)[texts.text], scramble(texts.words.astype(jnp.uint32)), self.word_dropout)
        return texts._replace(words=jnp.where(keep, texts.words, 0))


def _with_overhang(texts: Texts, chunk: int) -> Texts | None:
    if not len(texts.words):
        return None
    extra = 0, -len(texts.words) % chunk + _OVERHANG
    return texts._replace(
        words=jnp.pad(texts.words, extra), text=jnp.pad(texts.text, extra, constant_values=len(texts.lengths))
    )


def _convolve(vectors: jax.Array, kernel: jax.Array, text: jax.Array) -> jax.Array:
    """From [tokens + overhang, word width] to [tokens, 3 * filters]."""
    tokens = len(text) - _OVERHANG
    banks = iter(jnp.split(vectors @ kernel, _FILTER_BANKS, axis=1))

    def term(place: int) -> jax.Array:
        inside = text[place : place + tokens] == text[:tokens]
        return jnp.where(inside[:, None], next(banks)[place : place + tokens], 0)

    return jnp.concatenate([sum(map(term, range(window))) for window in WINDOWS], axis=1)


def _over_chunks(texts: Texts | None, chunk: int, visit: Any, carry: Any) -> Any:
    if texts is None:
        return carry

    def step(index: jax.Array, carry: Any) -> Any:
        words, text = (lax.dynamic_slice_in_dim(x, index * chunk, chunk + _OVERHANG) for x in texts[:2])
        return visit(words, text, index * chunk + jnp.arange(chunk)[:, None], carry)

    return lax.fori_loop(0, -(-texts.count // chunk), step, carry)


def _forward(
    table: jax.Array, kernels: Sequence[jax.Array], kinds: Sequence[Texts | None], chunk: int, rows: int
) -> tuple[list[jax.Array], Any]:
    def visit(kernel: jax.Array, words: jax.Array, text: jax.Array, position: jax.Array, carry: Any) -> Any:
        windows, own = _convolve(table[words], kernel, text), text[:chunk]
        maxima = carry[0].at[own].max(windows, mode="drop")
        return maxima, carry[1].at[own].max(jnp.where(windows == maxima[own], position, -1), mode="drop")

    shape = rows, kernels[0].shape[1] // _FILTER_BANKS * len(WINDOWS)
    start = jnp.full(shape, -jnp.inf), jnp.full(shape, -1)
    found = [_over_chunks(texts, chunk, partial(visit, k), start) for k, texts in zip(kernels, kinds, strict=True)]
    return [maxima for maxima, _ in found], (table, kernels, kinds, [winners for _, winners in found])


def _backward(chunk: int, rows: int, saved: Any, d_maxima: Sequence[jax.Array]) -> Any:
    def visit(kind: Any, words: jax.Array, text: jax.Array, position: jax.Array, carry: Any) -> Any:
        kernel, winners, d_pooled = kind
        _, pull_back = jax.vjp(partial(_convolve, text=text), table[words], kernel)
        own = text[:chunk]
        d_vectors, d_kernel = pull_back(jnp.where(winners[own] == position, d_pooled[own], 0))
        return carry[0].at[words].add(d_vectors), carry[1] + d_kernel

    table, kernels, kinds, winners = saved
    d_table, d_kernels = jnp.zeros_like(table), []
    for texts, *kind in zip(kinds, kernels, winners, d_maxima, strict=True):
        d_table, d_kernel = _over_chunks(texts, chunk, partial(visit, kind), (d_table, jnp.zeros_like(kind[0])))
        d_kernels.append(d_kernel)
    return d_table, d_kernels, None


@partial(jax.custom_vjp, nondiff_argnums=(3, 4))
def _pooled(
    table: jax.Array, kernels: Sequence[jax.Array], kinds: Sequence[Texts | None], chunk: int, rows: int
) -> list[jax.Array]:
    """Each text's largest response to each filter; minus infinity for an empty text."""
    return _forward(table, kernels, kinds, chunk, rows)[0]


_pooled.defvjp(_forward, _backward)
