"""The counts were taken from the files by other means than these readers."""

import pytest

from pesto_jax.data import describe, load_threads

pytestmark = pytest.mark.real_data


@pytest.mark.parametrize(
    ("name", "labels", "posts", "repairs"),
    [
        (
            "twitter15",
            {"true": 372, "false": 370, "unverified": 374, "non-rumour": 374},
            599_196,
            {"repeated posts": 17_169, "posts named as their own": 732, "trees whose ROOT line": 17},
        ),
        ("twitter16", {"true": 207, "false": 205, "unverified": 201, "non-rumour": 205}, 347_828, {}),
        ("gossipcop", {"fake": 3_684, "real": 6_945}, 2_002_588 + 10_629, {}),
        ("politifact", {"fake": 349, "real": 275}, None, {"threads with two labels": 1}),
        (
            "pheme",
            {"rumour": 2_402, "non-rumour": 4_023},
            104_582,
            {"repeated posts": 772, "posts whose parent is absent": 1_743, "posts missing from": 2_839},
        ),
        ("pheme_veracity", {"true": 1_067, "false": 638, "unverified": 697}, None, {}),
        ("pheme_follows", {"true": 159, "false": 68, "unverified": 103}, None, {"threads with no follow file": 3}),
        (
            "rumoureval2019",
            {"true": 185, "false": 138, "unverified": 123},
            8_529,
            {"replies that are stubs": 90, "posts whose parent structure.json disputes": 131},
        ),
    ],
)
def test_counts(real_data, name, labels, posts, repairs):
    threads = load_threads(name, real_data)
    assert threads.table["label"].value_counts().to_dict() == labels
    assert posts in (None, threads.sizes.sum())
    for start, count in repairs.items():
        assert [found for rule, found in threads.repairs.items() if rule.startswith(start)] == [count]


def test_every_follow_is_kept_or_counted(real_data):
    summary = describe(load_threads("pheme_follows", real_data))
    dropped = sum(count for rule, count in summary["repairs"].items() if "follows" in rule)
    assert summary["follows"] + dropped == 97_426
    assert summary["events"] == 140


def test_official_splits(real_data):
    splits = describe(load_threads("rumoureval2019", real_data))["splits"]
    assert splits == {"train": 327, "validation": 38, "test": 81}
    splits = describe(load_threads("twitter16", real_data))["splits"]
    assert splits == {"train": 3} | {f"fold{fold}": 163 for fold in range(5)}
