"""The whole network against the paper's equations, and what padding and packing must not change."""

import dataclasses
import re
from functools import cache, partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from pesto_jax import Config
from pesto_jax.layers import text_cnn
from pesto_jax.layers.noise import Dropout, scramble
from pesto_jax.layers.norm import normalise
from pesto_jax.layers.text_cnn import TextCNN
from pesto_jax.layers.user_graph import drop_edges
from pesto_jax.runtime import cpus
from pesto_jax.runtime.tiling import CPU, GPU, TPU, tiling_for
from pesto_jax.training import step
from tests import equations
from tests.invented import BATCHED, TILING, batch_of, invent, network_for, shaken

THREADS = invent([14, 1, 9, 5])


@cache
def logits_of(network, train=False):
    return jax.jit(lambda params, batch: network.apply({"params": params}, batch, train=train).logits)


@pytest.fixture(scope="module")
def full():
    return network_for(THREADS, layers=2, graph_layers=2)


@pytest.mark.parametrize("without", ["", *(pytest.param(each, marks=pytest.mark.slow) for each in ("U,M", "S,R"))])
def test_logits_equal_the_equations(without, full):
    network, params, featuriser = network_for(THREADS, without=without, preset="paper") if without else full
    found = logits_of(network)(params, batch_of(THREADS, featuriser))
    for slot, thread in enumerate(THREADS):
        alone = batch_of([thread], featuriser)
        metadata = alone.posts.metadata[: len(thread)], alone.users.metadata[: len(thread.users)]
        words_of = lambda text: featuriser.vocabulary.encode([text])[0]  # noqa: E731
        expected = equations.pesto(thread, params, network.config, words_of, *metadata)
        chex.assert_trees_all_close(found[slot], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_padding_packing_and_companions_change_nothing_even_under_dropout(full):
    network, params, featuriser = full
    logits, seeds = logits_of(network, train=True), np.uint32([1e3, 2e3, 3e3, 4e3])
    together = logits(params, batch_of(THREADS, featuriser, seeds=seeds))[:4]
    backwards = logits(params, batch_of(THREADS[::-1], featuriser, seeds=seeds[::-1]))[:4][::-1]
    snug = partial(batch_of, featuriser=featuriser, rows=16, edges=48, texts=15, slots=1)
    alone = np.concatenate([logits(params, snug([thread], seeds=seeds[[i]])) for i, thread in enumerate(THREADS)])
    chex.assert_trees_all_close(together, backwards, alone, atol=1e-4, rtol=1e-4)
    assert abs(together - logits(params, batch_of(THREADS, featuriser, seeds=seeds + 500))[:4]).min() > 1e-4


def test_what_stands_in_the_padding_changes_nothing(full):
    network, params, featuriser = full
    clean, dirty = batch_of(THREADS, featuriser), batch_of(THREADS, featuriser)
    for nodes, rows in (dirty.posts, dirty.tree.count), (dirty.users, dirty.author.max() + 1):
        nodes.metadata[rows:], nodes.text[rows:], nodes.texts.words[nodes.texts.count :] = 5, 2, 3
    dirty.author[dirty.tree.count :] = 1
    dirty.follows.senders[~dirty.follows.edges.real] = 2
    logits = logits_of(network)
    chex.assert_trees_all_close(logits(params, clean), logits(params, dirty), atol=1e-6)


def test_each_distinct_text_is_packed_once(full):
    once, twice = (batch_of([THREADS[0]] * copies, full[2]).posts for copies in (1, 2))
    assert once.texts.count == twice.texts.count > 0
    assert twice.text[:14].tolist() == twice.text[14:28].tolist()


@pytest.mark.parametrize(
    ("chunk", "texts_at_once"), [(16, 64), (None, 64), pytest.param(None, 24, marks=pytest.mark.slow)]
)
def test_the_text_cnn_has_the_gradient_of_its_definition(chunk, texts_at_once, monkeypatch):
    monkeypatch.setattr(text_cnn, "_TEXTS_AT_ONCE", texts_at_once)
    batch = batch_of(THREADS)
    cnn, kinds = TextCNN(words=32, word_width=6, filters=2, chunk=chunk), {"posts": batch.posts, "users": batch.users}
    params = shaken(jax.jit(partial(cnn.init, train=False))(jax.random.key(0), **kinds))

    def plain(params):
        """Every text padded to one length, for automatic gradients."""
        p, out = params["params"], []
        for kind, (texts, *_) in kinds.items():
            inside = np.arange(12) < texts.lengths[:, None]
            words = np.zeros(inside.shape, int)
            words[inside] = texts.words[: texts.count]
            banks = iter(jnp.split((p["word_vectors"][words] * inside[..., None]) @ p[f"{kind}_kernel"], 9, axis=2))
            windows = jnp.concatenate([sum(next(banks)[:, i : i + 9] for i in range(n)) for n in (2, 3, 4)], axis=2)
            out.append(jax.nn.relu(jnp.where(inside[:, :9, None], windows, -1e9).max(1) + p[f"{kind}_bias"]))
        return out

    found, expected = (
        jax.jit(jax.value_and_grad(lambda params, f=f: jnp.sin(jnp.stack(f(params))).sum()))(params)
        for f in (partial(cnn.apply, train=False, **jax.device_put(kinds)), plain)
    )
    chex.assert_trees_all_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("chunk", [16, None])
def test_the_text_cnn_takes_a_batch_with_no_tokens(chunk):
    posts = batch_of(THREADS).posts
    posts = posts._replace(texts=posts.texts._replace(words=np.zeros(0, np.int32), text=np.zeros(0, np.int32)))
    cnn = partial(TextCNN(32, 6, 2, chunk).init_with_output, train=True)
    (features,), _ = jax.eval_shape(cnn, jax.random.key(0), posts=posts)
    chex.assert_shape(features, (64, 6))


def test_normalising_has_the_gradient_of_its_definition():
    x = np.random.default_rng(0).normal(1, 2, (5, 16)).astype(np.float32)
    found, expected = (
        jax.jit(jax.grad(lambda x, f=f: jnp.sin(f(x)).sum()))(x)
        for f in (normalise, partial(jax.nn.standardize, epsilon=1e-6))
    )
    chex.assert_trees_all_close(found, expected, atol=1e-5)


def test_mutual_follows_derive_from_the_edges_that_stay():
    graph = batch_of(invent([20] * 12), rows=256, edges=1024, slots=12).follows
    left = drop_edges(graph, scramble(jnp.arange(256, dtype=jnp.uint32)), 0.4).edges
    pairs = list(zip(graph.senders.tolist(), graph.receivers.tolist(), strict=True))
    kept = {pair for pair, real in zip(pairs, left.real.tolist(), strict=True) if real}
    assert len(kept) / graph.edges.real.sum() == pytest.approx(0.6, abs=0.08)
    assert left.returned.tolist() == [{(a, b), (b, a)} <= kept for a, b in pairs]
    assert 0 < left.returned.sum() < graph.edges.returned.sum()


def test_dropout_keeps_the_mean():
    dropped = Dropout(0.2).apply({}, jnp.ones((400, 128)), jnp.arange(400, dtype=jnp.uint32), train=True)
    assert set(np.unique(dropped)) == {0, 1.25}
    assert dropped.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.slow
def test_without_connection_dropping_or_dropout_training_draws_nothing():
    network, params, featuriser = network_for(THREADS, dropout=0, word_dropout=0, text_dropout=0, without="DC")
    one, other = (batch_of(THREADS, featuriser, seeds=np.uint32([seed] * 4)) for seed in (0, 99))
    steady = logits_of(network, train=True)
    chex.assert_trees_all_equal(steady(params, one), steady(params, other))
    dropping = logits_of(network.clone(config=dataclasses.replace(network.config, without="")), True)
    assert abs(dropping(params, one) - dropping(params, other)).max() > 1e-3


@pytest.mark.slow
def test_an_accelerators_schedule_gives_the_cpus_loss_and_gradients(full):
    network, params, featuriser = full

    def sums(tiling):
        batch = batch_of(THREADS, featuriser, seeds=np.uint32([1e3, 2e3, 3e3, 4e3]), tiling=tiling)
        return jax.jit(partial(step.gradient_sums, network.clone(tiling=tiling)))(params, (batch, np.arange(8) % 2))

    expected = sums(TILING)
    chex.assert_trees_all_close(sums(BATCHED), expected, atol=1e-4, rtol=1e-4)
    for tiling in BATCHED, TILING:
        rounded = sums(tiling._replace(dtype=jnp.bfloat16))
        error = optax.tree.norm(optax.tree.sub(rounded.gradient, expected.gradient))
        assert 0 < error / optax.tree.norm(expected.gradient) < 0.1
        chex.assert_trees_all_close(rounded.loss, expected.loss, rtol=0.02)


@pytest.mark.parametrize(("platform", "tiling"), [("cuda", GPU), pytest.param("tpu", TPU, marks=pytest.mark.slow)])
def test_an_accelerators_gradient_has_no_loop_and_no_product_of_unstated_precision(platform, tiling, full):
    network, params, featuriser = full
    assert tiling_for(platform) == tiling
    examples = batch_of(THREADS, featuriser, rows=2 * tiling.posts, tiling=tiling), np.zeros(8, np.int32)
    gradient = jax.jit(partial(step.gradient_sums, network.clone(tiling=tiling)))
    traced = gradient.trace(params, examples)
    assert not re.search(r"\b(while|cond)\[", str(traced.jaxpr))
    program = traced.lower(lowering_platforms=(platform,)).as_text()
    products = re.findall(r"stablehlo\.dot_general.*", program)
    assert {("xbf16>" in line, "HIGHEST" in line) for line in products} == {(True, False), (False, True)}


def test_asking_jax_for_float32_turns_bfloat16_off():
    with jax.default_matmul_precision("highest"):
        assert tiling_for("gpu") == GPU._replace(dtype=jnp.float32)
        assert CPU.for_training(width=128).dtype == jnp.float32


@pytest.mark.parametrize("has_it", [True, False])
def test_a_cpu_with_bfloat16_uses_it_only_to_train_wide_networks(monkeypatch, has_it):
    monkeypatch.setattr(cpus, "has_bfloat16", lambda: has_it)
    assert CPU.for_training(Config(preset="paper").width).dtype == (jnp.bfloat16 if has_it else jnp.float32)
    assert CPU.for_training(Config().width).dtype == tiling_for("cpu").dtype == jnp.float32
