"""One contract for every model, and what is particular to the simple one."""

import json
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer

import pesto_jax
from pesto_jax import metrics
from pesto_jax.data import simulate
from pesto_jax.models import classical


@pytest.fixture(scope="module", params=["pesto", "simple"])
def run(request, tmp_path_factory):
    if request.param == "pesto":
        return request.getfixturevalue("demo_run")
    return pesto_jax.train("demo", tmp_path_factory.mktemp("simple"), model=request.param)


def test_a_fresh_process_gives_the_saved_probabilities(run, tmp_path):
    script = "import sys, pesto_jax as p; p.load(sys.argv[1]).predict(p.load_threads('demo')).to_csv(sys.argv[2])"
    subprocess.run([sys.executable, "-c", script, run.workdir, tmp_path / "fresh.csv"], check=True)
    saved = pd.read_csv(run.workdir / "predictions.csv", index_col="thread_id")
    fresh = pd.read_csv(tmp_path / "fresh.csv", index_col="thread_id").loc[saved.index]
    np.testing.assert_allclose(fresh.filter(like="p_"), saved.filter(like="p_"), atol=1e-5)
    assert run.metrics["accuracy"] > 0.72


def test_a_state_is_arrays_and_json_with_no_account_or_post(run):
    state = run.detector.models[0].state
    assert all(array.dtype.kind in "fiub" for array in jax.tree.leaves(state.arrays))
    stored = json.dumps(state.about, ensure_ascii=False)
    for thread in pesto_jax.load_threads("demo")[:100]:
        assert not any(user in stored for user in thread.users.id)
        assert not any(text in stored for text in thread.posts.text if " " in text)


def test_folds_test_every_thread_once_and_the_detector_averages_them(tmp_path):
    threads = simulate(60, mean_posts=8)
    result = pesto_jax.train(threads, tmp_path, model="simple", split="random", folds=2)
    assert sorted(result.predictions["thread_id"]) == sorted(threads.ids)
    detector = result.detector
    each = [pesto_jax.Detector([model.state]).predict(threads)["p_rumour"] for model in detector.models]
    assert len(each) == 2
    np.testing.assert_allclose(detector.predict(threads)["p_rumour"], np.mean(each, axis=0))


@pytest.mark.parametrize("classes", [2, 3])
def test_saved_trees_predict_as_scikit_learn_does(classes):
    random = np.random.default_rng(0)
    features = random.normal(size=(300, 4))
    truth = (features[:, :classes] + random.normal(size=(300, classes))).argmax(1)
    features[random.random(features.shape) < 0.2] = np.nan
    fitted = HistGradientBoostingClassifier(max_iter=10).fit(features, truth)
    logits = classical.boosting_logits(classical.boosting_arrays(fitted), features)
    np.testing.assert_allclose(np.exp(metrics.log_probabilities(logits)), fitted.predict_proba(features), atol=1e-9)


def test_hashed_tfidf_equals_scikit_learns():
    training, new = (
        ["the bridge fell", "the the photo is fake", "is the bridge fake"],
        ["the the fake zebra", "bridge is"],
    )
    hashing = HashingVectorizer(n_features=2**31 - 1, alternate_sign=False, norm=None)
    ours = classical.tfidf(classical.fit_tfidf(hashing.transform(training), 1), hashing.transform(new)).toarray()
    theirs = TfidfVectorizer(sublinear_tf=True).fit(training).transform(new).toarray()
    np.testing.assert_allclose(np.sort(ours)[:, 1:], np.sort(theirs))


def test_every_model_says_when_a_thread_is_in_words_it_never_saw(run):
    detector, known = run.detector, pesto_jax.load_threads("demo")[0]
    foreign = pesto_jax.load_threads(pd.DataFrame({"text": ["die Brücke ist eingestürzt"]}))[0]
    assert ["words" in notes for notes in detector.predict([known, foreign])["notes"]] == [False, True]
