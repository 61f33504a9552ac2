"""Word vectors, a convolution with windows of 2, 3 and 4, and max-pooling (Sec. 4.2).

A window starts at every token, and reads zeros past the end of its text. A kernel holds a bank of filters for each
place in each window, so one product serves them all.
"""

from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from pesto_jax.batching.batch import Nodes, Texts
from pesto_jax.features.tokens import UNKNOWN
from pesto_jax.layers.noise import keep_pair, scramble
from pesto_jax.layers.precision import matmul
from pesto_jax.layers.tokens import Chunk, Padded, WordTable, over_chunks, padded

WINDOWS = (2, 3, 4)
_OVERHANG = max(WINDOWS) - 1
_BANKS = sum(WINDOWS)
_TEXTS_AT_ONCE = 4096  # on an accelerator; their responses take half a gigabyte at the paper's sizes
_NO_POSITION = -_OVERHANG - 1

type Kernel = Float[Array, "width banks*filters"]
type Pooled = Float[Array, "texts windows*filters"]
type Winners = Int[Array, "texts windows*filters"]  # the position of the token at which each largest response starts
type Saved = tuple[WordTable, Sequence[Kernel], Sequence[Texts], Sequence[Winners]]


class TextCNN(nn.Module):
    """One word table, and a convolution of its own for each kind of node."""

    words: int
    word_width: int
    filters: int
    chunk: int | None  # Tiling.tokens
    word_dropout: float = 0.0
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, *, train: bool, **kinds: Nodes) -> list[Pooled]:
        """For each kind, a row for each distinct text. An empty text gives zeros."""
        table = self.param("word_vectors", nn.initializers.normal(0.15), (self.words, self.word_width))
        normal = nn.initializers.normal((3 * self.word_width) ** -0.5)
        kernels = [self.param(f"{kind}_kernel", normal, (self.word_width, _BANKS * self.filters)) for kind in kinds]
        biases = [self.param(f"{kind}_bias", nn.initializers.zeros, (len(WINDOWS) * self.filters,)) for kind in kinds]

        texts = [self._hide_words(nodes.texts) if train else nodes.texts for nodes in kinds.values()]
        if self.chunk is None:
            pooled = [_pool_at_once(table, *kind, self.dtype) for kind in zip(kernels, texts, strict=True)]
        else:
            pooled = _pool_in_chunks(table, kernels, texts, self.chunk, self.dtype)
        return [nn.relu(maxima + bias) for maxima, bias in zip(pooled, biases, strict=True)]

    def _hide_words(self, texts: Texts) -> Texts:
        if not self.word_dropout:
            return texts
        keep = keep_pair(scramble(texts.seed)[texts.text], scramble(texts.words.astype(jnp.uint32)), self.word_dropout)
        return texts._replace(words=jnp.where(keep, texts.words, UNKNOWN))


def _pool_at_once(table: WordTable, kernel: Kernel, texts: Texts, dtype: DTypeLike) -> Pooled:
    """An accelerator's schedule: each text's largest response to each filter, or minus infinity if it is empty."""

    def pool(text: Padded) -> jax.Array:
        tokens = len(text.words)
        vectors = jnp.pad(text.vectors(table), ((0, _OVERHANG), (0, 0)))
        banks = iter(jnp.split(matmul(vectors, kernel, dtype), _BANKS, axis=1))
        windows = [sum(next(banks)[place : place + tokens] for place in range(window)) for window in WINDOWS]
        return jnp.concatenate(windows, axis=1).max(0, where=text.is_real[:, None], initial=-jnp.inf)

    if len(texts.lengths) <= _TEXTS_AT_ONCE:
        return jax.vmap(pool)(padded(texts))
    return lax.map(jax.checkpoint(pool), padded(texts), batch_size=_TEXTS_AT_ONCE)


@partial(jax.custom_vjp, nondiff_argnums=(3, 4))
def _pool_in_chunks(
    table: WordTable, kernels: Sequence[Kernel], kinds: Sequence[Texts], size: int, dtype: DTypeLike
) -> list[Pooled]:
    """A CPU's schedule, on unpadded tokens. It takes all kinds, so that they share one gradient of the word table."""
    return _forward(table, kernels, kinds, size, dtype)[0]


def _forward(
    table: WordTable, kernels: Sequence[Kernel], kinds: Sequence[Texts], size: int, dtype: DTypeLike
) -> tuple[list[Pooled], Saved]:
    kernels = [kernel.astype(dtype) for kernel in kernels]  # once, and not for each chunk

    def visit(kernel: Kernel, chunk: Chunk, carry: tuple[Pooled, Winners]) -> tuple[Pooled, Winners]:
        maxima, winners = carry
        windows, text = _sum_banks(_product(table[chunk.words], kernel, dtype), chunk.text), chunk.text[:size]
        maxima = maxima.at[text].max(windows, mode="drop")
        wins = jnp.where(windows == maxima[text], chunk.position[:size, None], _NO_POSITION)
        return maxima, winners.at[text].max(wins, mode="drop")

    pooled, winners = [], []
    for kernel, texts in zip(kernels, kinds, strict=True):
        shape = len(texts.lengths), kernel.shape[1] // _BANKS * len(WINDOWS)
        nothing = jnp.full(shape, -jnp.inf), jnp.full(shape, _NO_POSITION)
        maxima, positions = over_chunks(texts, size, partial(visit, kernel), nothing, overlap=(0, _OVERHANG))
        pooled.append(maxima)
        winners.append(positions)
    return pooled, (table, kernels, kinds, winners)


def _backward(
    size: int, dtype: DTypeLike, saved: Saved, d_pooled: Sequence[Pooled]
) -> tuple[WordTable, list[Kernel], None]:
    table, kernels, kinds, winners = saved
    kernels_t = [kernel.T for kernel in kernels]

    def visit(kind: int, chunk: Chunk, carry: tuple[WordTable, Kernel]) -> tuple[WordTable, Kernel]:
        d_table, d_kernel = carry
        won = winners[kind][chunk.text] == chunk.position[:, None]
        d_banks = _spread_over_banks(jnp.where(won, d_pooled[kind][chunk.text], 0), chunk.text)
        words = chunk.words[_OVERHANG:]
        d_words = _product(d_banks, kernels_t[kind], dtype)
        return d_table.at[words].add(d_words), d_kernel + _product(table[words].T, d_banks, dtype)

    d_table, d_kernels = jnp.zeros_like(table), []
    for kind, texts in enumerate(kinds):
        sums = d_table, jnp.zeros(kernels[kind].shape)
        d_table, d_kernel = over_chunks(texts, size, partial(visit, kind), sums, overlap=(_OVERHANG, 0))
        d_kernels.append(d_kernel)
    return d_table, d_kernels, None


_pool_in_chunks.defvjp(_forward, _backward)


def _product(left: jax.Array, right: jax.Array, dtype: DTypeLike) -> jax.Array:
    """With a result that is not rounded, since that would change which responses are the largest."""
    return jnp.matmul(left.astype(dtype), right.astype(dtype), preferred_element_type=jnp.float32)


def _sum_banks(responses: jax.Array, text: jax.Array) -> jax.Array:
    """From [tokens + overhang, banks * filters] to [tokens, windows * filters]."""
    banks = iter(jnp.split(responses, _BANKS, axis=1))
    windows = [sum(_shifted(next(banks), text, place, 0) for place in range(window)) for window in WINDOWS]
    return jnp.concatenate(windows, axis=1)


def _spread_over_banks(d_windows: jax.Array, text: jax.Array) -> jax.Array:
    """The transpose of `_sum_banks`, with the overhang before the tokens."""
    banks = [
        _shifted(d_window, text, _OVERHANG - place, _OVERHANG)
        for window, d_window in zip(WINDOWS, jnp.split(d_windows, len(WINDOWS), axis=1), strict=True)
        for place in range(window)
    ]
    return jnp.concatenate(banks, axis=1)


def _shifted(rows: jax.Array, text: jax.Array, start: int, own_start: int) -> jax.Array:
    """The rows from `start` on, where they are of the same text as those from `own_start` on, and else zeros."""
    tokens = len(text) - _OVERHANG
    same_text = text[start : start + tokens] == text[own_start : own_start + tokens]
    return jnp.where(same_text[:, None], rows[start : start + tokens], 0)
