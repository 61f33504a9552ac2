"""RumourEval 2019 (Gorrell et al. 2019): Twitter and Reddit conversations, with an official split."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pesto_jax.data.blocks import Block
from pesto_jax.data.preparation import Source
from pesto_jax.data.releases.conversations import read_conversation
from pesto_jax.data.releases.reading import Entry, read_blocks, read_json, visible

PARTS = ("rumoureval-2019-training-data", "rumoureval-2019-test-data")
_KEYS = {"train": f"{PARTS[0]}/train-key.json", "validation": f"{PARTS[0]}/dev-key.json", "test": "final-eval-key.json"}


def matches(folder: Path) -> bool:
    return (folder / _KEYS["train"]).is_file()


def source(folder: Path) -> Source:
    return Source("rumoureval2019", [folder], lambda: _read(folder))


def _read(folder: Path) -> Iterator[Block]:
    places = {path.name: (path, path.parent.name) for path in visible(folder, "*/twitter-*/*/*") if path.is_dir()}
    places |= {path.name: (path, "") for path in visible(folder, "*/reddit-*/*") if path.is_dir()}
    keyed = [
        (thread_id, label, split)
        for split, file in _KEYS.items()
        for thread_id, label in read_json(folder / file, _labels)
    ]
    entries = [Entry(key, places[key][0], label, places[key][1], split) for key, label, split in keyed if key in places]
    repairs = Counter(
        {
            "threads with no posts, left out": len(keyed) - len(entries),
            "threads with no label, left out": len(places.keys() - {entry.id for entry in entries}),
        }
    )
    return read_blocks(folder, entries, read_conversation, repairs)


def _labels(key: dict[str, dict[str, str]]) -> list[tuple[str, str]]:
    return [(thread_id, label.strip()) for thread_id, label in key["subtaskbenglish"].items()]
