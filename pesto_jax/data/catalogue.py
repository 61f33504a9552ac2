"""The data sets that have names, and the kinds of path that can be read. Adding either is a line in a table."""

import difflib
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pesto_jax import folders
from pesto_jax.data import addresses, simulator
from pesto_jax.data.downloads import Download, fetch
from pesto_jax.data.preparation import Source, prepared
from pesto_jax.data.releases import crawler, pheme, propagation, rumoureval, twitter15
from pesto_jax.errors import PestoError
from pesto_jax.threads import Threads


@dataclass(frozen=True)
class Release:
    downloads: Sequence[Download]
    source: Callable[[Path], Source]  # given the first download's target


@dataclass(frozen=True)
class PathKind:
    description: str
    matches: Callable[[Path], bool]
    load: Callable[[Path], Source | Threads]  # a Source is prepared and kept; Threads are used as they are


RELEASES = {
    "twitter15": Release(addresses.twitter("twitter15"), twitter15.source),
    "twitter16": Release(addresses.twitter("twitter16"), twitter15.source),
    "gossipcop": Release(addresses.fakenewsnet("gossipcop"), partial(propagation.source, site="gossipcop")),
    "politifact": Release(addresses.fakenewsnet("politifact"), partial(propagation.source, site="politifact")),
    "pheme": Release([addresses.PHEME], pheme.source),
    "pheme_veracity": Release([addresses.PHEME], pheme.veracity_source),
    "pheme_follows": Release([addresses.PHEME_FOLLOWS], pheme.follows_source),
    "rumoureval2019": Release([addresses.RUMOUREVAL], rumoureval.source),
}
NAMES = (*RELEASES, "demo")

PATH_KINDS = (
    PathKind("a folder like twitter15, with label.txt and tree/", twitter15.matches, twitter15.source),
    PathKind("a folder like nx_network_data, with SITE_fake/ and SITE_real/", propagation.matches, propagation.source),
    PathKind("PHEME's events, each with rumours/ and non-rumours/", pheme.matches, pheme.source),
    PathKind("PHEME's rumour scheme, with threads/", pheme.matches_follows, pheme.follows_source),
    PathKind("RumourEval 2019, with its two inner zips unpacked", rumoureval.matches, rumoureval.source),
    PathKind("the output of FakeNewsNet's crawler", crawler.matches, crawler.source),
)

_DEMO_SIZE = "600x22"
_DEMO_NOISE = 0.15  # so that no one signal is enough
_MOST_DEMO_POSTS = 200_000_000


def load_threads(source: str | os.PathLike[str], data_dir: str | os.PathLike[str] | None = None) -> Threads:
    """Opens a data set by name, downloading what `data_dir` lacks, or reads a path.

    A name wins over a folder of the same name: write "./pheme", or pass a Path, for the folder.
    """
    if isinstance(source, str) and source in RELEASES:
        release = RELEASES[source]
        advice = "To try PESTO with no download, on synthetic threads: pesto train --dataset=demo"
        return prepared(release.source(fetch(release.downloads, folders.data_dir(data_dir), advice=advice)[0]))
    if isinstance(source, str) and source.partition(":")[0] == "demo":
        return prepared(_demo(source))
    path = Path(source).expanduser()
    if not os.fspath(source) or not path.exists():
        near = difflib.get_close_matches(os.fspath(source).lower(), NAMES, n=1)
        hint = f"Did you mean {near[0]}?" if near else f"The names are {', '.join(NAMES)}."
        raise PestoError(f"{os.fspath(source)!r} is neither a data set's name nor a path that exists. {hint}")
    path = path.resolve()
    for kind in PATH_KINDS:
        if kind.matches(path):
            loaded = kind.load(path)
            return prepared(loaded) if isinstance(loaded, Source) else loaded
    kinds = "".join(f"\n- {kind.description}" for kind in PATH_KINDS)
    raise PestoError(f"{path} is not in a layout that can be read. A path may be:{kinds}")


def _demo(name: str) -> Source:
    size = re.fullmatch(r"(\d{1,12})x(\d{1,12})", _DEMO_SIZE if name == "demo" else name.removeprefix("demo:"))
    if not size:
        raise PestoError(f"{name!r} is not a size. Write demo:THREADSxPOSTS, such as demo:10000x200.")
    threads, posts = map(int, size.groups())
    if threads * posts > _MOST_DEMO_POSTS:
        raise PestoError(f"{name} would hold {threads * posts:,} posts. The limit is {_MOST_DEMO_POSTS:,}.")
    blocks = partial(simulator.simulated_blocks, threads, posts, 0, simulator.SIGNALS, _DEMO_NOISE)
    return Source(name, [], blocks, synthetic=True)
