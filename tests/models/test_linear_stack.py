"""The default model's linear stack on n-grams and accounts."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import pesto_jax
from pesto_jax import Config
from pesto_jax.data import assemble, simulate
from pesto_jax.evaluation import splits
from pesto_jax.evaluation.deadlines import window
from pesto_jax.features import terms
from pesto_jax.features.hashing import hashed, ngrams
from pesto_jax.features.terms import Bags
from pesto_jax.models.pesto import out_of_fold, ridge
from pesto_jax.models.pesto.linear_stack import CLASSIFIERS, LinearStack
from pesto_jax.models.pesto.stacking import Combiner, fit_combiner, for_new_groups
from tests.traps import Inventor


def config_for(**settings):
    return Config(**{"split": "random", "account_memory": True} | settings)


def fitted(threads, **settings):
    labels = np.unique(threads.labels, return_inverse=True)[1]
    return out_of_fold.fit(threads, labels, config_for(**settings)), labels


def restored(stack):
    return LinearStack.from_arrays(stack.whole.arrays(), stack.whole.max_tokens, None)


def renamed(threads):
    return [dataclasses.replace(thread, id=f"new {thread.id}") for thread in threads]


@pytest.fixture(scope="module")
def events():
    """Sixty events of three threads. An event has a label, a word and an account of its own, and nothing else tells."""
    inventor = Inventor()
    words, texts = [inventor.word() for _ in range(60)], iter(inventor.texts(180))
    rows = [
        {"thread_id": f"t{event:02}-{copy}", "event": f"e{event}", "label": "ab"[event % 2], "post_id": f"p{post}"}
        | {"parent_id": "p0" if post else None, "text": "so" if post else f"{words[event]} {next(texts)[:20]}"}
        | {"user_id": f"follower-{event}" if post else f"author-{event}-{copy}"}
        for event in range(60)
        for copy in range(3)
        for post in range(2)
    ]
    return pesto_jax.load_threads(pd.DataFrame(rows))


def test_a_training_thread_never_meets_its_own_label(events):
    stack, _ = fitted(events)
    authors = slice(0, None, 2)  # each is in one thread
    assert not stack(list(events)).accounts[authors].any()
    assert stack(renamed(events)).accounts[authors].all()


def test_nor_does_one_whose_class_is_too_rare_for_inner_folds():
    rows = {"text": list("wxyz"), "user_id": list("pqrs"), "label": list("abcc")}
    threads = pesto_jax.load_threads(pd.DataFrame(rows))
    assert not fitted(threads)[0](list(threads)).accounts.any()


def test_a_large_set_is_sampled_and_the_rest_are_strangers(monkeypatch):
    monkeypatch.setattr(out_of_fold, "_MOST_TERM_USES", 10)
    rows = pd.DataFrame({"text": "a post", "user_id": [f"u{row}" for row in range(3000)], "label": ["a", "b"] * 1500})
    threads = pesto_jax.load_threads(rows)
    stack, _ = fitted(threads)
    assert 0 < len(stack.whole.regressions["accounts"].terms) < len(threads) == len(stack.fold)
    assert not stack(list(threads)).accounts.any()


def test_a_folds_scores_do_not_depend_on_its_labels(events):
    stack, labels = fitted(events)
    is_flipped = stack.fold == 0
    flipped = out_of_fold.fit(events, np.where(is_flipped, 1 - labels, labels), config_for())
    scores = [each(list(events[is_flipped])).scores for each in (stack, flipped)]
    assert scores[0].any()
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize(("split", "least", "most"), [("random", 0.9, 1), ("grouped", 0, 0.7)])
def test_training_threads_are_as_strange_to_the_stack_as_test_threads_will_be(events, split, least, most):
    stack, labels = fitted(events, split=split)
    assert least <= (stack(list(events)).logits.argmax(1) == labels).mean() <= most


def test_a_term_regression_is_ridge_regression_on_tf_idf():
    random = np.random.default_rng(0)
    holds = random.random((40, 12)) < 0.5
    targets = np.eye(3, dtype=np.float32)[random.integers(3, size=40)]
    bags = Bags.of([np.flatnonzero(row).astype(np.uint32) for row in holds])
    regression = ridge.fit_terms(*bags.as_matrix(), targets, penalty=0.3, use_idf=True)

    idf = 1 + np.log(41 / (1 + holds.sum(0)))
    x = holds * idf / np.sqrt(((holds * idf) ** 2).sum(1, keepdims=True) + idf.max() ** 2)
    weights = np.linalg.solve(x.T @ x + 0.3 * np.eye(12), x.T @ (targets - targets.mean(0)))
    np.testing.assert_allclose(regression.scores(bags), x @ weights, atol=0.02)


def test_a_saved_stack_says_the_same_whatever_a_threads_companions():
    threads = simulate(60, mean_posts=8)
    stack, _ = fitted(threads)
    alone = [restored(stack)([thread]) for thread in threads]
    for together, each in zip(stack(renamed(threads)), zip(*alone, strict=True), strict=True):
        np.testing.assert_allclose(together, np.concatenate(each), atol=1e-6)


def test_only_terms_of_three_different_sources_are_kept():
    secret = "call 07700900123, the clinic is hiding cases from everyone"
    texts = ["the bridge fell", "the bridge stands", "the bridge again", "my diary", "her diary"]
    texts += [secret, secret.upper(), f"{secret} https://example.org/1"]
    threads = pesto_jax.load_threads(pd.DataFrame({"text": texts, "label": list("abababab")}))
    regressions = fitted(threads)[0].whole.regressions
    np.testing.assert_array_equal(regressions["words"].terms, np.sort(hashed(["the", "bridge"])))
    assert np.isin(terms.source_phrases(threads[:1]).term, regressions["phrases"].terms).sum() == 3
    assert np.isin(terms.source_characters(threads[5:6]).term, regressions["characters"].terms).mean() < 0.2
    assert terms.plain_start(f"@Maria_k {secret}")[:20] == "@ call 0, the clinic"


def test_a_stack_goes_on_from_an_earlier_one_but_not_for_threads_that_it_knew(events):
    first, labels = fitted(events[:120])
    later = events[119:]  # other events, but for one thread
    stack = out_of_fold.fit(
        later, (later.labels == "b").astype(int), config_for(), None, restored(first), later.ids[:1]
    )
    for each in (stack, restored(stack)):
        assert (each(renamed(events[:120])).logits.argmax(1) == labels).mean() > 0.9
    assert np.hsplit(stack(list(later[:2])).scores, len(CLASSIFIERS))[CLASSIFIERS.index("earlier")].any(1).tolist() == [
        False,
        True,
    ]
    assert "accounts" not in restored(stack).without_accounts().arrays()["earlier"]


def test_many_classes_of_noise_are_not_learned_by_heart():
    table = pd.DataFrame({"text": Inventor().texts(200), "label": [f"c{row % 20}" for row in range(200)]})
    threads = pesto_jax.load_threads(table)
    stack, labels = fitted(threads)
    assert (stack(list(threads)).logits.argmax(1) == labels).mean() < 0.15


def test_the_combiner_trusts_the_classifier_that_is_right():
    random = np.random.default_rng(0)
    signal, noise = random.normal(size=(2, 3000, 3))
    targets = np.eye(3)[(2 * signal + random.gumbel(size=signal.shape)).argmax(1)]
    kernel = fit_combiner(np.hstack([noise, signal]), targets, np.zeros(2)).kernel
    expected = np.vstack([np.zeros((3, 3)), 2 * np.eye(3)])
    np.testing.assert_allclose(kernel - kernel.mean(1)[:, None], expected - expected.mean(1)[:, None], atol=0.15)


@pytest.mark.parametrize(
    ("rumours_in_100", "least_kept", "most_kept"),
    [([37, 37, 37, 37], 1, 1), ([15, 25, 45, 63], 0, 0), ([2, 3, 5, 8], 0.9, 0.99), ([50, 50], 1, 1)],
)
def test_the_combiners_bias_is_kept_as_far_as_the_folds_agree_on_it(rumours_in_100, least_kept, most_kept):
    targets = np.eye(2)[np.concatenate([np.arange(100) < count for count in rumours_in_100]).astype(int)]
    log_shares = np.log(targets.mean(0))
    shrunk = for_new_groups(Combiner(np.eye(2), log_shares), targets, np.arange(len(targets)) // 100)
    log_odds, kept = np.ptp(log_shares), shrunk.bias[0] - shrunk.bias[1]
    assert least_kept * log_odds - 1e-9 <= kept <= most_kept * log_odds + 1e-9


def test_accounts_are_dropped_only_in_training_and_by_the_threads_seed():
    threads = simulate(200, mean_posts=12)
    stack, new, seeds = fitted(threads)[0], renamed(threads), np.arange(200, dtype=np.uint32)
    whole, dropped, again = (stack(new, each).accounts.any(1) for each in (None, seeds, seeds))
    assert whole.all()
    assert 0.7 < dropped.mean() < 0.92
    np.testing.assert_array_equal(dropped, again)


@pytest.mark.slow
@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("model", ["pesto", "simple"])
def test_validation_threads_are_learned_in_the_end_and_test_threads_never(model, refit, tmp_path):
    threads, short = pesto_jax.load_threads("demo"), {"epochs": 1} if model == "pesto" else {}
    detector = pesto_jax.train(threads, tmp_path, model=model, account_memory=True, refit=refit, **short).detector
    config, fitted_model = detector.config, detector.models[0].model
    (fold,) = splits.make_folds(threads, config.split, config.folds, config.seed)
    if model == "pesto":
        remembered = len(fitted_model.linear_stack.regressions["regulars"].terms)
    else:
        remembered = len(fitted_model.params["tfidf"]["accounts"]["terms"]) - 1  # less its placeholder

    def regulars(*parts):
        read = window(threads[np.concatenate(parts)], config)
        return (pd.Series([user for thread in read for user in thread.users.id if user]).value_counts() > 1).sum()

    counts = [regulars(fold.train), regulars(fold.train, fold.validation), regulars(*fold[1:])]
    assert counts[0] < counts[1] < counts[2]
    assert remembered == counts[refit]


@pytest.mark.slow
def test_the_default_knows_accounts_and_still_reads_the_cascade_of_strangers(tmp_path):
    def with_accounts(thread, suffix):
        ids = np.array([f"{user}-{suffix}" for user in thread.users.id], object)
        return dataclasses.replace(thread, users=dataclasses.replace(thread.users, id=ids))

    def partisan(threads):
        return [with_accounts(thread, thread.label) for thread in threads]

    training = partisan(simulate(400, mean_posts=12, signals=["tree"], noise=0.1))
    detector = pesto_jax.train(training, tmp_path, split="random", account_memory=True).detector
    assert detector.evaluate(partisan(simulate(200, mean_posts=12, seed=1, signals=[])))["accuracy"] > 0.9
    strangers = [with_accounts(thread, "new") for thread in simulate(200, mean_posts=12, seed=2, signals=["tree"])]
    assert detector.evaluate(strangers)["accuracy"] > 0.85


def test_no_run_of_characters_spans_two_sources():
    texts = ["a", "", "The bridge fell, the bridge fell", "橋", "no"]
    threads = assemble([{"thread_id": str(i), "post_id": str(i), "text": text} for i, text in enumerate(texts)])
    padded = [np.array(list(map(ord, f" {text.lower()} " if text else "")), np.uint32) for text in texts]
    expected = Bags.of([np.concatenate(ngrams(characters, 5)[1:]) for characters in padded])
    np.testing.assert_equal(tuple(terms.source_characters(threads)), tuple(expected))
    parts = [terms.source_characters(part) for part in (threads[:1], threads[1:2], threads[2:])]
    np.testing.assert_equal(tuple(Bags.concatenate(parts)), tuple(expected))
