"""Every setting of a run. The command line's flags and `train`'s keywords are these fields."""

import dataclasses
import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from pesto_jax.errors import PestoError

VARIANTS = ("U", "M", "S", "R", "DC", "DS")


@dataclass(frozen=True)
class Config:
    model: str = "pesto"
    """pesto, or simple: a stack of classical models."""
    preset: Literal["default", "paper"] = "default"
    """paper takes every value that the paper states. Any other flag overrides it."""
    split: Literal["grouped", "random", "event", "time", "official"] = "grouped"
    """grouped keeps the threads of one event, or with one source text, on one side."""
    folds: int = 0
    """Cross-validate a grouped or random split. 0 makes one 70/10/20 split."""
    seed: int = 0
    max_posts: int = 512
    """Read each thread's first so many posts. 0 reads all."""
    deadline_minutes: float | None = None
    """Learn from, and score, threads as they stood this long after their source."""
    deadline_posts: int | None = None
    """Learn from, and score, threads as they stood at this many posts."""
    init_from: str | None = None
    """Start from the network in this finished workdir, keeping its sizes, vocabulary and scaling."""

    epochs: int | None = None
    """The most passes over the training threads. By default 10, or more where that is few steps."""
    patience: int = 5
    """Stop after this many epochs with no better validation score."""
    batch_size: int = 16
    """Threads in an optimiser step, over all devices."""
    learning_rate: float = 1e-3
    warmup_steps: int | None = None
    """By default a tenth of training."""

    word_vectors: str = "learned"
    """learned, glove.twitter.27B.100d, glove.6B.100d, or a file in GloVe's text format."""
    vocabulary: int = 20_000
    """The most words to keep."""
    max_tokens: int = 48
    """Read each text's first so many tokens."""
    absolute_times: bool = False
    """Also read the dates of posts and accounts. On public sets these give the label away."""

    filters: int = 64
    """For each window of the text CNN."""
    width: int = 128
    layers: int = 4
    heads: int = 8
    feed_forward: int = 256
    graph_layers: int = 2
    max_depth: int = 16
    """Relatives this many levels apart, or more, share one tree bias."""

    dropout: float = 0.2
    word_dropout: float = 0.0
    """The share of tokens hidden in training."""
    connection_dropping: float = 0.2
    cut: Literal["time", "log_time", "posts"] = "time"
    """What sub-conversation training draws its cut-off uniformly in."""
    min_minutes: float = 10.0
    """Sub-conversation training never cuts sooner than this after the source."""
    without: str = ""
    """The paper's variants, as in U or M,S: U the user network, M the chronological mask, S the tree bias, R the
    relations (a plain GCN), DC connection dropping, DS sub-conversation training."""

    def __post_init__(self) -> None:
        parts = {part.strip(" -").upper() for part in self.without.split(",")} - {""}
        for part in parts:
            check_name("variant", part, VARIANTS)
        object.__setattr__(self, "without", ",".join(part for part in VARIANTS if part in parts))
        for field in dataclasses.fields(self):
            _check_value(field.name, getattr(self, field.name), field.type)
        if self.folds == 1:
            raise PestoError("folds must be 0, for one split, or at least 2.")
        if self.heads % 2 or self.width % self.heads:
            raise PestoError(f"heads ({self.heads}) must be even and divide width ({self.width}).")

    def keeps(self, variant: str) -> bool:
        return variant not in self.without.split(",")

    @classmethod
    def of(cls, **settings: Any) -> "Config":
        """The named preset, overridden by the other settings."""
        for name in settings:
            check_name("setting", name, (field.name for field in dataclasses.fields(cls)))
        preset = check_name("preset", settings.get("preset", "default"), PRESETS)
        return cls(**PRESETS[preset] | settings)


PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "split": "random",
        "word_vectors": "glove.twitter.27B.100d",
        "warmup_steps": 6000,
        "width": 128,
        "layers": 4,
        "heads": 8,
        "graph_layers": 2,
        "dropout": 0.2,
        "word_dropout": 0.0,
        "connection_dropping": 0.2,
        "cut": "time",
    },
}

_MAY_BE_ZERO = {"folds", "seed", "max_posts", "deadline_minutes", "warmup_steps", "min_minutes"}
_RATES = {"dropout", "word_dropout", "connection_dropping"}


def _check_value(name: str, value: Any, kind: Any) -> None:
    if get_origin(kind) is Literal:
        check_name(name, value, get_args(kind))
    elif not isinstance(value, kind | int if isinstance(0.0, kind) else kind):
        raise PestoError(f"{name} must be {getattr(kind, '__name__', kind)}, not {value!r}.")
    elif name in _RATES:
        if not 0 <= value < 1:
            raise PestoError(f"{name} must be at least 0 and below 1, not {value}.")
    elif type(value) in (int, float) and not (value > 0 or (value == 0 and name in _MAY_BE_ZERO)):
        raise PestoError(f"{name} must be {'0 or more' if name in _MAY_BE_ZERO else 'above 0'}, not {value}.")


def check_name(what: str, name: str, known: Iterable[str]) -> str:
    known = list(known)
    if name in known:
        return name
    nearest = difflib.get_close_matches(str(name), known, n=1)
    hint = f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(known)}."
    raise PestoError(f"There is no {what} {name!r}. {hint}")
