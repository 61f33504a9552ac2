"""Synthetic threads, for trying the commands, testing the models and measuring speed. They say nothing about rumours.

A thread takes one of two styles for each signal. A signal that is on takes its style from the label, and one that is
off from a coin, so nothing else tells the classes apart:

    signal    rumour                                    non-rumour
    text      words of hearsay and doubt                words of record and thanks
    tree      a chain                                   a star
    order     reposts early, replies late               replies early, reposts late
    follows   neighbours in time follow each other      some follow the source's author, and nobody follows back
"""

from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm.auto import tqdm

from pesto_jax.data.assembly import assemble_block
from pesto_jax.data.blocks import Block, threads_of
from pesto_jax.data.schema import Integers, Mask
from pesto_jax.errors import PestoError
from pesto_jax.threads import Threads

SIGNALS = ("text", "tree", "order", "follows")
_BLOCK_POSTS = 100_000
_SMALLEST_THREAD = 4
_YEAR = 365 * 86_400
_START = 1_577_836_800  # 2020

_PLAIN = """the a in at near after before today tonight city council school bridge station market river harbour museum
    storm fire power water train road match concert festival mayor people crowd closed opened delayed moved found
    lost north south east west morning evening week photo video story news update about this that again still"""
_RECORD = "official confirmed statement report announced published records according thanks useful clear verified"
_HEARSAY = "apparently shocking unconfirmed allegedly secret heard doubt really fake hoax unbelievable leaked"
_BIOGRAPHY = "reader writer parent student teacher runner cyclist gardener coffee music films science travel local"


def simulate(
    threads: int = 600,
    mean_posts: float = 22,
    seed: int = 0,
    signals: Collection[str] = SIGNALS,
    noise: float = 0.0,
) -> Threads:
    """Synthetic threads, half of them labelled "rumour". `noise` is the chance that a signal takes the wrong style."""
    return threads_of(list(simulated_blocks(threads, mean_posts, seed, signals, noise)), name="demo", synthetic=True)


def simulated_blocks(
    threads: int, mean_posts: float, seed: int, signals: Collection[str], noise: float
) -> Iterator[Block]:
    if unknown := set(signals) - set(SIGNALS):
        raise PestoError(f"The simulator has no signal {min(unknown)!r}. Choose among {', '.join(SIGNALS)}.")
    if threads < 1 or mean_posts < _SMALLEST_THREAD:
        raise PestoError(f"The simulator makes at least one thread, of {_SMALLEST_THREAD} or more posts on average.")
    random = np.random.default_rng(seed)
    rumour = random.permutation(threads) % 2 == 1
    styles = {}
    for signal in SIGNALS:
        draw = random.random(threads)
        styles[signal] = rumour ^ (draw < (noise if signal in signals else 0.5))
    spread = random.lognormal(0, 0.7, threads)
    sizes = _SMALLEST_THREAD + np.rint(spread / spread.mean() * (mean_posts - _SMALLEST_THREAD)).astype(np.int64)
    events = max(min(threads, 10), threads // 15)
    about = pa.table(
        {
            "thread_id": _named("synthetic-", np.arange(threads)),
            "label": np.where(rumour, "rumour", "non-rumour"),
            "event": _named("event-", random.integers(events, size=threads)),
        }
    )
    accounts = _accounts(random, int(np.clip(sizes.sum() // 4, 1_000, 1_000_000)))
    pieces = np.split(np.arange(threads), np.flatnonzero(np.diff(sizes.cumsum() // _BLOCK_POSTS)) + 1)
    for piece in tqdm(pieces, "Simulating", unit=" blocks", disable=None, leave=False, delay=1):
        style = {signal: values[piece] for signal, values in styles.items()}
        yield assemble_block(*_tables(random, about.take(piece), sizes[piece], style, accounts), name="demo")


def _tables(
    random: np.random.Generator, about: pa.Table, sizes: Integers, style: dict[str, Mask], accounts: pa.Table
) -> tuple[pa.Table, pa.Table]:
    thread = np.repeat(np.arange(len(sizes)), sizes)
    posts, row = len(thread), np.arange(len(thread))
    first = (sizes.cumsum() - sizes)[thread]
    position = row - first
    is_source = position == 0

    gaps = np.ceil(random.exponential(20 * (1 + position) ** 0.7)).cumsum()
    time = _START + random.integers(_YEAR, size=len(sizes))[thread] + gaps - gaps[first]
    at_random = (random.random(posts) * position).astype(np.int64)
    parent = np.where(random.random(posts) < 0.1, at_random, np.where(style["tree"][thread], position - 1, 0))

    # Both styles draw the same posts, and differ only in how they are sorted.
    repost = random.random(posts) < 0.6
    lateness = (repost ^ style["order"][thread]) + random.normal(0, 0.3, posts)
    repost = repost[np.lexsort((lateness, ~is_source, thread))] & ~is_source

    stock = 1_000  # replies are drawn from this many of each style
    claims = _sentences(random, style["text"], words=12)
    replies = _sentences(random, np.arange(2 * stock) >= stock, words=6)
    reply = len(sizes) + style["text"][thread] * stock + random.integers(stock, size=posts)
    text = pa.concat_arrays([claims, replies]).take(np.where(is_source | repost, thread, reply))

    author = random.integers(len(accounts), size=posts)
    circle = row[~is_source & style["follows"][thread] & (random.random(posts) < 0.8)]
    audience = row[~is_source & ~style["follows"][thread] & (random.random(posts) < 0.4)]
    follower = np.concatenate([circle, circle - 1, audience])
    followee = np.concatenate([circle - 1, circle, first[audience]])
    _, distinct = np.unique(
        (thread[follower] * len(accounts) + author[follower]) * len(accounts) + author[followee], return_index=True
    )
    distinct = distinct[author[follower[distinct]] != author[followee[distinct]]]
    follower, followee = follower[distinct], followee[distinct]

    columns = {
        "post_id": position,
        "parent_id": pa.array(parent, mask=is_source),
        "created_at": time,
        "text": text,
        "post_type": pa.array(["post", "repost", "reply"]).take(np.select([is_source, repost], [0, 1], 2)),
        "like_count": np.where(repost, 0, random.geometric(0.2, posts) - 1),
    }
    for table, rows in ((about, thread), (accounts, author)):
        columns |= {name: table[name].take(rows) for name in table.column_names}
    follows = {
        "thread_id": about["thread_id"].take(thread[follower]),
        "follower_id": accounts["user_id"].take(author[follower]),
        "followee_id": accounts["user_id"].take(author[followee]),
    }
    return pa.table(columns), pa.table(follows)


def _accounts(random: np.random.Generator, count: int) -> pa.Table:
    words = _BIOGRAPHY.split()
    return pa.table(
        {
            "user_id": _named("u", np.arange(count)),
            "user_description": _joined(words, random.integers(len(words), size=(count, 3))),
            "user_verified": random.random(count) < 0.05,
            "user_followers": random.lognormal(5, 1.5, count).round(),
            "user_following": random.lognormal(5, 1, count).round(),
            "user_posts": random.lognormal(7, 1.5, count).round(),
            "user_created_at": _START - 86_400 * random.integers(30, 3_000, count),
        }
    )


def _sentences(random: np.random.Generator, hearsay: Mask, words: int) -> pa.Array:
    plain, cues = _PLAIN.split(), [_RECORD.split(), _HEARSAY.split()]
    shape = (len(hearsay), words)
    cue = len(plain) + hearsay[:, None] * len(cues[0]) + random.integers(len(cues[0]), size=shape)
    chosen = np.where(random.random(shape) < 0.3, cue, random.integers(len(plain), size=shape))
    return _joined(plain + cues[0] + cues[1], chosen)


def _joined(words: list[str], chosen: Integers) -> pa.Array:
    return pc.binary_join_element_wise(*(pa.array(words).take(column) for column in chosen.T.copy()), " ")


def _named(prefix: str, numbers: Integers) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")
