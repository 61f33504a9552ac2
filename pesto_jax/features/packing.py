"""Threads into a Batch of a given Shape."""

from collections.abc import Sequence

import jax
import jraph
import numpy as np

from pesto_jax.features.batch import Batch, Follows, Nodes, Shape, Texts, Tree
from pesto_jax.features.featuriser import Featuriser
from pesto_jax.features.joined import Joined
from pesto_jax.threads import Thread


def padded(values: np.ndarray, length: int, fill: int = 0, dtype: type = np.int32) -> np.ndarray:
    out = np.full((length, *values.shape[1:]), fill, dtype)
    out[: len(values)] = values
    return out


def pack(threads: Sequence[Thread], shape: Shape, featuriser: Featuriser, seeds: np.ndarray | None = None) -> Batch:
    """`seeds` has one for each thread, from which all its dropout derives."""
    joined, rows, absolute_times = Joined(threads), shape.rows, featuriser.config.absolute_times
    seeds = np.zeros(len(threads), np.uint32) if seeds is None else seeds

    def nodes(name: str, texts: tuple[list[str], np.ndarray], metadata: np.ndarray, seed: np.ndarray) -> Nodes:
        words, lengths = featuriser.vocabulary.encode(texts[0] if name in featuriser.inputs else [])
        room = shape.texts * featuriser.config.max_tokens if name in featuriser.inputs else 0
        text = np.repeat(np.arange(len(lengths)), lengths)
        tokens = Texts(
            padded(words, room), padded(text, room, shape.texts), np.int32(len(words)), padded(lengths, shape.texts)
        )
        return Nodes(
            tokens, padded(texts[1], rows), padded(metadata, rows, 0, np.float32), padded(seed, rows, 0, np.uint32)
        )

    def seed_of(thread: np.ndarray, first: np.ndarray) -> np.ndarray:
        return seeds[thread] + (np.arange(len(thread)) - first).astype(np.uint32)

    posts = featuriser.post_scaling(joined.post_fields(absolute_times=absolute_times))
    users = featuriser.user_scaling(joined.user_fields(absolute_times=absolute_times))
    user_seeds = seed_of(joined.thread_of_user, joined.first_user[joined.thread_of_user])
    return Batch(
        posts=nodes("text", joined.texts, posts, seed_of(joined.thread_of_post, joined.source)),
        users=nodes("descriptions", joined.descriptions, users, user_seeds),
        tree=_tree(joined, shape),
        author=padded(joined.author, rows),
        follows=_follows(joined.follows if "follows" in featuriser.inputs else joined.follows[:0], shape),
        sizes=padded(joined.sizes, shape.slots),
    )


def _tree(joined: Joined, shape: Shape) -> Tree:
    posts = len(joined.posts)
    end = joined.source + joined.sizes[joined.thread_of_post]
    row = np.arange(shape.rows, dtype=np.int32)
    columns = np.stack([np.full_like(row, shape.slots), row, row + 1, row, np.zeros_like(row), row, row + 1])
    columns[:, :posts] = joined.thread_of_post, joined.source, end, joined.parent, *joined.walk()
    return Tree._make([*columns, np.int32(posts)])


def _follows(pairs: np.ndarray, shape: Shape) -> jraph.GraphsTuple:
    follower, followee = pairs.astype(np.int64).T
    returned = np.isin(followee * shape.rows + follower, follower * shape.rows + followee)
    return jraph.GraphsTuple(
        nodes=None,
        edges=Follows(np.arange(shape.edges) < len(pairs), padded(returned, shape.edges, False, bool)),
        senders=padded(follower, shape.edges),
        receivers=padded(followee, shape.edges),
        globals=None,
        n_node=np.array([shape.rows], np.int32),
        n_edge=np.array([shape.edges], np.int32),
    )


def idle(batch: Batch) -> Batch:
    """A batch of the same shape with no threads."""
    nothing = np.int32(0)
    posts, users = (nodes._replace(texts=nodes.texts._replace(count=nothing)) for nodes in (batch.posts, batch.users))
    return batch._replace(posts=posts, users=users, tree=batch.tree._replace(count=nothing), sizes=batch.sizes * 0)


def stack(batches: Sequence[Batch], devices: int) -> Batch:
    """One row for each device."""
    return jax.tree.map(lambda *rows: np.stack(rows), *batches, *[idle(batches[0])] * (devices - len(batches)))
