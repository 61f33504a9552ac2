"""Twitter15 and Twitter16 (Ma, Gao and Wong 2017), with the events and folds of Rumor_RvNN where that is at hand."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pesto_jax.data.blocks import Block
from pesto_jax.data.platforms.twitter_v1 import time_of_id, tweet_url, unescape
from pesto_jax.data.preparation import Source
from pesto_jax.data.releases.reading import Entry, Rows, read_blocks, read_lines, visible
from pesto_jax.data.schema import Row

_NODE = r"\['([^']*)', *'([^']*)', *'(-?[\d.]+(?:e-?\d+)?)'\]"
_EDGE = re.compile(f"{_NODE} *-> *{_NODE}")
Node = tuple[str, ...]  # user, tweet and delay: retweets share their source's tweet id, so a post is all three


def matches(folder: Path) -> bool:
    return (folder / "label.txt").is_file() and (folder / "tree").is_dir()


def source(folder: Path) -> Source:
    extras = folder.parent.parent / "Rumor_RvNN"
    return Source(folder.name, [folder, extras], lambda: _read(folder, extras))


def _read(folder: Path, extras: Path) -> Iterator[Block]:
    title = folder.name.capitalize()
    events = {}
    for file in extras.glob(f"resource/{title}_label_All.txt"):
        events = dict(read_lines(file, lambda line: (line.split("\t")[2], line.split("\t")[1])))
    folds = {
        thread_id: f"fold{file.name.removesuffix('_tree.txt')[-1]}"
        for file in visible(extras, f"nfold/RNNtestSet_{title}?_tree.txt")
        for thread_id in read_lines(file, str)
    }
    texts = dict(read_lines(folder / "source_tweets.txt", _source_text))
    entries = [
        Entry(key, folder / "tree" / f"{key}.txt", label, events.get(key, ""), folds.get(key, "train" if folds else ""))
        for label, key in read_lines(folder / "label.txt", _label)
    ]
    unlabelled = {file.stem for file in visible(folder, "tree/*.txt")} - {entry.id for entry in entries}
    repairs = Counter({"threads with no label, left out": len(unlabelled)})
    return read_blocks(folder, entries, lambda entry: _read_tree(entry, texts.get(entry.id, "")), repairs)


def _label(line: str) -> tuple[str, str]:
    label, thread_id = (part.strip() for part in line.split(":"))
    return label.replace("rumor", "rumour"), thread_id


def _source_text(line: str) -> tuple[str, str]:
    thread_id, *text = line.split(maxsplit=1)
    if not re.fullmatch(r"[\w-]+", thread_id, re.ASCII):  # such as 7.3E+17, from a spreadsheet
        raise ValueError(thread_id)
    return thread_id, unescape("".join(text))


def _edge(line: str) -> tuple[Node, Node]:
    if not (match := _EDGE.fullmatch(line)):
        raise ValueError(line)
    return match.group(1, 2, 3), match.group(4, 5, 6)


def _read_tree(entry: Entry, text: str) -> Rows:
    rows = Rows()
    edges = read_lines(entry.path, _edge)
    root = next((child for parent, child in edges if parent[0] == "ROOT"), None)
    rows.repairs["sources with no text"] += not text
    if root:
        rows.repairs["trees whose ROOT line is not first"] += edges[0][0][0] != "ROOT"
        rows.repairs["trees whose ROOT is another tweet, kept as the source"] += root[1] != entry.id
    start = (time_of_id(int(entry.id)) if entry.id.isdecimal() else None) or 0.0  # delays count from the labelled tweet

    def row(node: Node, parent_id: str) -> Row:
        user, tweet, delay = node
        post: Row = {"post_id": "/".join(node), "parent_id": parent_id, "user_id": user}
        post["created_at"] = start + round(float(delay) * 60, 1)
        if node == root:
            return post | {"is_source": 1, "post_type": "post", "text": text, "url": tweet_url(entry.id)}
        return post | ({"post_type": "repost", "text": text} if tweet == entry.id else {"post_type": "reply"})

    rows.posts += (row(child, "" if parent[0] == "ROOT" else "/".join(parent)) for parent, child in edges)
    never_a_child = {parent for parent, _ in edges if parent[0] != "ROOT"} - {child for _, child in edges}
    rows.posts += (row(node, "") for node in never_a_child)
    return rows
