"""PHEME (Zubiaga et al. 2016, Kochkina et al. 2018): by rumour or not, by veracity, and the part with follows."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pesto_jax.data.downloads import Download
from pesto_jax.data.json_values import Json
from pesto_jax.data.preparation import Source
from pesto_jax.data.releases import conversations
from pesto_jax.data.releases.conversations import FIGSHARE, read_conversation
from pesto_jax.data.releases.reading import Entry, RawThread, read_blocks, read_json, visible
from pesto_jax.data.releases.release import Layout, Release

_LABEL_OF_FOLDER = {"rumours": "rumour", "non-rumours": "non-rumour"}
_VERACITY = ("false", "true", "unverified")
_NINE_EVENTS = Download(
    url=f"{FIGSHARE}/11767817",
    target="all-rnr-annotated-threads",
    archive="PHEME_veracity.tar.bz2",
    digest="md5:11530d4c0c7127fc78bbc1e46f2498f8",
)
_SCHEME = Download(
    url=f"{FIGSHARE}/4988998",
    target="pheme-rumour-scheme-dataset",
    archive="phemerumourschemedataset.tar.bz2",
    digest="md5:533dc7205f7eaf67fd446aa2d863df51",
)
_KOCHKINA = """@inproceedings{kochkina2018all,
  title = {All-in-one: Multi-task Learning for Rumour Verification},
  author = {Kochkina, Elena and Liakata, Maria and Zubiaga, Arkaitz},
  booktitle = {Proceedings of COLING},
  year = {2018}
}"""
_ZUBIAGA = """@article{zubiaga2016analysing,
  title = {Analysing How People Orient to and Spread Rumours in Social Media by Looking at Conversational Threads},
  author = {Zubiaga, Arkaitz and Liakata, Maria and Procter, Rob and Wong Sak Hoi, Geraldine and Tolmie, Peter},
  journal = {PLOS ONE},
  doi = {10.1371/journal.pone.0150989},
  year = {2016}
}"""


def matches(folder: Path) -> bool:
    """A folder of events, or one event's."""
    patterns = (f"{events}{name}/*/source-tweet*" for events in ("", "*/") for name in _LABEL_OF_FOLDER)
    return any(any(folder.glob(pattern)) for pattern in patterns)


def matches_follows(folder: Path) -> bool:
    return any(folder.glob("threads/*/*/*/source-tweet*"))


def source(folder: Path) -> Source:
    # Annotations are not read here: only rumours have a story, which would give the label away.
    def entries() -> Iterator[Entry]:
        for name, label in _LABEL_OF_FOLDER.items():
            for path in (*visible(folder, f"{name}/*/"), *visible(folder, f"*/{name}/*/")):
                yield Entry(path.name, path, label, _event(path))

    return Source("pheme", [folder], lambda: read_blocks(folder, entries(), read_conversation))


def veracity_source(folder: Path) -> Source:
    def entries() -> Iterator[Entry]:
        for path in visible(folder, "*/rumours/*/"):
            veracity, _ = _annotation(path)
            yield Entry(path.name, path, veracity, _event(path))

    return Source("pheme_veracity", [folder], lambda: read_blocks(folder, entries(), _read_annotated))


def follows_source(folder: Path) -> Source:
    def entries() -> Iterator[Entry]:
        for path in visible(folder, "threads/*/*/*/"):
            veracity, story = _annotation(path)
            yield Entry(path.name, path, veracity, event=story)

    def read(entry: Entry) -> RawThread:
        thread = _read_annotated(entry)
        thread.repairs["threads with no follow file"] += not (entry.path / conversations.FOLLOWS_FILE).exists()
        return thread

    return Source("pheme_follows", [folder], lambda: read_blocks(folder, entries(), read))


def _event(thread: Path) -> str:
    return thread.parent.parent.name.removesuffix("-all-rnr-threads")


def _annotation(thread: Path) -> tuple[str, str]:
    """The thread's veracity and story, or neither."""

    def interpret(annotation: Json) -> tuple[str, str]:
        story = str(annotation.get("category") or "").strip()
        if str(annotation.get("misinformation")) == "1":  # some files have numbers, and some have text
            return "false", story
        return "true" if str(annotation.get("true")) == "1" else "unverified", story

    file = thread / "annotation.json"
    return read_json(file, interpret) if file.exists() else ("", "")


def _read_annotated(entry: Entry) -> RawThread:
    thread = read_conversation(entry)
    thread.repairs["threads with no annotation, left unlabelled"] += not entry.label
    return thread


PHEME = Release(
    name="pheme",
    description="Twitter conversations about nine news events, labelled by journalists as rumours or not. CC BY.",
    citation=f"{_ZUBIAGA}\n{_KOCHKINA}",
    labels=("non-rumour", "rumour"),
    folder=_NINE_EVENTS.target,
    downloads=[_NINE_EVENTS],
    source=source,
    layout=Layout("PHEME's events, each with rumours/ and non-rumours/", matches, source),
    post_columns=conversations.POST_COLUMNS,
    user_columns=conversations.USER_COLUMNS,
)
PHEME_VERACITY = replace(
    PHEME,
    name="pheme_veracity",
    description="The rumours among PHEME's Twitter conversations, labelled true, false or unverified. CC BY.",
    labels=_VERACITY,
    source=veracity_source,
    layout=None,  # by its path, the same folder is read as PHEME
)
PHEME_FOLLOWS = replace(
    PHEME,
    name="pheme_follows",
    description="PHEME's rumour scheme: rumours by veracity, with their replies, retweets and follows. CC BY.",
    citation=_ZUBIAGA,
    labels=_VERACITY,
    folder=_SCHEME.target,
    downloads=[_SCHEME],
    source=follows_source,
    layout=Layout("PHEME's rumour scheme, with threads/", matches_follows, follows_source),
)
