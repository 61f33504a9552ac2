import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from pesto_jax.data import load_threads, simulate
from pesto_jax.errors import PestoError
from pesto_jax.threads import PostType

MEASURES = {
    "text": lambda thread: sum(word in " ".join(thread.posts.text) for word in ("hoax", "secret", "heard", "doubt")),
    "tree": lambda thread: (thread.posts.parent > 0).mean(),
    "order": lambda thread: np.cov(thread.posts.type[1:] == PostType.REPLY, np.linspace(0, 1, len(thread) - 1))[0, 1],
    "follows": lambda thread: len(thread.follows) / len(thread),
    "size": len,
    "date": lambda thread: thread.posts.created_at[0],
    "pace": lambda thread: thread.minutes[3],
    "reposts": lambda thread: (thread.posts.type == PostType.REPOST).mean(),
    "likes": lambda thread: thread.posts.like_count.mean(),
    "followers": lambda thread: np.median(thread.users.followers),
}


@pytest.mark.parametrize("signals", [(), ("text",), ("tree",), ("order",), ("follows",), ("tree", "follows")])
def test_only_the_chosen_signals_tell_the_classes_apart(signals):
    threads = list(simulate(600, seed=1, signals=signals))
    rumour = [thread.label == "rumour" for thread in threads]
    for name, measure in MEASURES.items():
        auc = roc_auc_score(rumour, list(map(measure, threads)))
        assert auc > 0.97 if name in signals else abs(auc - 0.5) < 0.08, name


def test_the_seed_decides_everything():
    assert simulate(20, seed=3).digest() == simulate(20, seed=3).digest() != simulate(20, seed=4).digest()


def test_demo_is_synthetic_and_needs_no_repair():
    demo = load_threads("demo")
    assert (len(demo), demo.synthetic, demo.repairs) == (600, True, {})
    assert ((demo.sizes >= 5) & (demo.sizes <= 60)).mean() > 0.9
    assert (demo.table.groupby("event")["label"].nunique() == 2).all()
    assert list(demo) == list(simulate(noise=0.15))


def test_a_sized_demo_spans_blocks(monkeypatch):
    monkeypatch.setattr("pesto_jax.data.simulator._BLOCK_POSTS", 500)
    threads = load_threads("demo:30x50")
    assert [thread.id for thread in threads] == [f"synthetic-{number}" for number in range(30)]
    assert threads.sizes.mean() == pytest.approx(50, abs=1)


def test_an_unknown_signal_is_refused():
    with pytest.raises(PestoError, match="no signal 'time'"):
        simulate(signals=["time"])
