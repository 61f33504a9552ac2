"""Every setting of a run. The command line's flags and `train`'s keywords are these fields."""

import dataclasses
import difflib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from pesto_jax.errors import PestoError

VARIANTS = ("U", "M", "S", "R", "DC", "DS")
NLPBK_ENCODERS = ("NlpHUST/vibert4news-base-cased", "vinai/phobert-base", "FacebookAI/xlm-roberta-base")
NLPBK_FOLDS = 12


@dataclass(frozen=True)
class Config:
    model: str = "pesto"
    """pesto; nlpbk: frozen encoders on the source post; simple: a stack of classical models; a baseline: dtc, svm_ts,
    svm_tk, rvnn, ppc, bigcn or dcm, each with defaults of its own; or your own Flax module, as file.py:Class."""
    preset: Literal["default", "paper"] = "default"
    """paper takes every value that the paper states. Any other flag overrides it."""
    split: Literal["grouped", "random", "event", "time", "official"] = "grouped"
    """grouped keeps the threads of one event, or with one source text, on one side."""
    folds: int | None = None
    """Cross-validate a grouped or random split. 0 makes one 70/10/20 split. By default 0, or 12 for nlpbk."""
    seed: int = 0
    max_posts: int = 512
    """Read each thread's first so many posts. 0 reads all."""
    deadline_minutes: float | None = None
    """Learn from, and score, threads as they stood this long after their source."""
    deadline_posts: int | None = None
    """Learn from, and score, threads as they stood at this many posts."""
    init_from: str | None = None
    """Start from the network in this finished workdir, keeping its sizes, vocabulary, scaling and memory."""

    epochs: int | None = None
    """The most passes over the training threads. By default 6, or more where that is few steps."""
    patience: int = 5
    """Stop after this many epochs with no better validation score."""
    batch_size: int = 16
    """Threads in an optimiser step, over all devices."""
    learning_rate: float = 1e-3
    word_rate: float = 30.0
    """The CNN's word vectors, if they start from nothing, learn this many times faster, since most are in few steps."""
    tree_bias_rate: float = 1.0
    """The tree bias learns this many times faster. At 1 it moves little in a short run."""
    warmup_steps: int | None = None
    """By default a tenth of training."""
    l2: float = 0.0
    """Adds this much of each weight to its gradient."""

    word_vectors: str = "learned"
    """learned, glove.twitter.27B.100d, glove.6B.100d, or a file in GloVe's text format."""
    vocabulary: int = 20_000
    """The most words that the CNN keeps."""
    max_tokens: int = 48
    """The CNN reads each text's first so many tokens, and the memory each reply's."""
    absolute_times: bool = False
    """Also read the dates of posts and accounts. On public sets these give the label away."""
    cascade_features: bool = True
    """Also read each post's place in the cascade, such as its wait since the last post. The paper does not."""
    read_source: bool = True
    """The classifier reads the source post's vector beside the thread's mean. The paper reads only the mean."""
    text_memory: bool = True
    """Also read what the training threads say of a thread's n-grams. The paper does not."""
    account_memory: bool = True
    """Also read what the training threads say of a thread's accounts. The paper does not."""

    cnn: bool = False
    """Beside the text memory, the network too reads each text: by its CNN, and by any --encoders. Pretrained
    --word_vectors imply this. With no text memory, only --encoders can take the CNN's place."""
    filters: int = 64
    """For each window of the text CNN."""
    width: int = 64
    layers: int = 2
    heads: int = 4
    feed_forward: int = 128
    graph_layers: int = 2
    max_depth: int = 16
    """Relatives this many levels apart, or more, share one tree bias."""
    spreaders: int = 40
    """ppc reads the authors of each thread's first so many posts."""

    dropout: float = 0.2
    word_dropout: float = 0.25
    """The share of words hidden from the CNN in training."""
    text_dropout: float = 0.3
    """Dropout on what the CNN and encoders give the network."""
    account_dropout: float = 0.25
    """The share of training threads in which some accounts, or all, are taken for strangers."""
    connection_dropping: float = 0.2
    cut: Literal["time", "log_posts"] = "log_posts"
    """What sub-conversation training draws its cut-off uniformly in: time, or the logarithm of the posts."""
    cut_share: float = 0.25
    """The share of threads that sub-conversation training cuts in each epoch."""
    min_minutes: float = 10.0
    """--cut=time never cuts sooner than this after the source."""
    without: str = ""
    """The paper's variants, as in U or M,S: U the user network, M the chronological mask, S the tree bias, R the
    relations (a plain GCN), DC connection dropping, DS sub-conversation training."""

    encoders: str = ""
    """Frozen text encoders: Hugging Face names or folders, as in a,b. By default none for pesto, and for nlpbk its
    paper's Bert4News, PhoBERT and XLM-R."""
    encoder_tokens: int = 256
    """An encoder reads each text's first so many tokens, or as many as it can."""
    pooling: Literal["first", "mean", "both"] = "both"
    """An encoder's vector for a text: that of its first token, the mean of all, or the two side by side."""
    metadata: bool = True
    """Whether nlpbk reads metadata: the source's counts, and its flags for images and a title."""
    posting_day: bool = False
    """nlpbk also reads the source's date. On public sets this gives the label away."""
    keep_duplicates: bool = False
    """nlpbk also learns from copies: threads equal in the source's text, its three counts and label."""
    fitting: Literal["converged", "paper"] = "converged"
    """nlpbk's head: logistic regression on standardised inputs, or the paper's five epochs of Adam on raw ones."""
    head_learning_rate: float = 3e-5
    """For nlpbk with --fitting=paper, in place of --learning_rate."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _plain(getattr(self, field.name)))
            _check_value(field.name, getattr(self, field.name), field.type)
        parts = {part.strip(" -").upper() for part in self.without.split(",")} - {""}
        for part in parts:
            check_name("variant", part, VARIANTS)
        object.__setattr__(self, "without", ",".join(part for part in VARIANTS if part in parts))
        if self.folds == 1:
            raise PestoError("folds must be 0, for one split, or at least 2.")
        if self.cut_share > 1:
            raise PestoError(f"cut_share must be at most 1, not {self.cut_share}.")
        if self.heads % 2 or self.width % self.heads:
            raise PestoError(f"heads ({self.heads}) must be even and divide width ({self.width}).")

    def keeps(self, variant: str) -> bool:
        return variant not in self.without.split(",")

    @property
    def has_cnn(self) -> bool:
        return self.cnn or (self.word_vectors != "learned" if self.text_memory else not self.encoder_names)

    @property
    def network_reads_texts(self) -> bool:
        """Beside the text memory it would only memorise its training threads."""
        return self.has_cnn or not self.text_memory

    @property
    def has_memory(self) -> bool:
        return self.text_memory or (self.account_memory and self.keeps("U"))

    @property
    def fold_count(self) -> int:
        if self.folds is not None:
            return self.folds
        return NLPBK_FOLDS if self.model == "nlpbk" and self.split in ("grouped", "random") else 0

    @property
    def encoder_names(self) -> tuple[str, ...]:
        named = tuple(dict.fromkeys(filter(None, map(str.strip, self.encoders.split(",")))))
        return named or (NLPBK_ENCODERS if self.model == "nlpbk" else ())

    @classmethod
    def of(cls, **settings: Any) -> "Config":
        """The named preset, overridden by the model's own defaults, and those by the other settings."""
        for name in settings:
            check_name("setting", name, (field.name for field in dataclasses.fields(cls)))
        preset = check_name("preset", settings.get("preset", "default"), PRESETS)
        model = str(settings.get("model"))
        defaults: dict[str, Any] = PRESETS[preset] | MODEL_DEFAULTS.get(model, _WITHOUT_MEMORY if ":" in model else {})
        if model in MODEL_DEFAULTS:
            settings |= _READS_WORDS | {"without": f"{defaults['without']},{_plain(settings.get('without', ''))}"}
        return cls(**defaults | settings)


PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "split": "random",
        "word_vectors": "glove.twitter.27B.100d",
        "warmup_steps": 6000,
        "learning_rate": 5e-4,
        "cnn": True,
        "width": 128,
        "feed_forward": 256,
        "layers": 4,
        "heads": 8,
        "graph_layers": 2,
        "dropout": 0.2,
        "word_dropout": 0.0,
        "text_dropout": 0.0,
        "word_rate": 60.0,
        "cascade_features": False,
        "read_source": False,
        "text_memory": False,
        "account_memory": False,
        "connection_dropping": 0.2,
        "cut": "time",
        "cut_share": 1.0,
        "pooling": "first",
        "posting_day": True,
        "fitting": "paper",
    },
}

_WITHOUT_MEMORY: dict[str, Any] = {"cnn": True, "text_memory": False, "account_memory": False}
# A baseline reads words, whatever pesto is told to read in the same comparison.
_READS_WORDS: dict[str, Any] = _WITHOUT_MEMORY | {"encoders": ""}
# Every setting that a preset changes and a neural baseline reads is here, so that each preset gives it the same run.
_BASELINE: dict[str, Any] = {
    "without": "U,DS",
    "cascade_features": False,
    "word_vectors": "learned",
    "vocabulary": 5000,
    "warmup_steps": None,
    "word_rate": 1.0,
    "heads": 2,
    "dropout": 0.5,
    "word_dropout": 0.25,
    "text_dropout": 0.3,
    "connection_dropping": 0.2,
}
MODEL_DEFAULTS: dict[str, dict[str, Any]] = {
    "rvnn": _BASELINE | {"width": 100, "batch_size": 32, "learning_rate": 5e-3, "epochs": 10},
    "ppc": _BASELINE | {"width": 32, "batch_size": 32, "learning_rate": 5e-3},
    "bigcn": _BASELINE
    | {"width": 64, "batch_size": 128, "learning_rate": 1e-2, "epochs": 12}
    | {"l2": 1e-4, "patience": 10, "word_dropout": 0.5},
    "dcm": _BASELINE | {"width": 64, "batch_size": 32, "learning_rate": 2e-3, "epochs": 10, "word_rate": 15.0},
}

_MAY_BE_ZERO = {"l2", "folds", "seed", "max_posts", "deadline_minutes", "warmup_steps", "min_minutes"}
_RATES = {"account_dropout", "dropout", "word_dropout", "text_dropout", "connection_dropping"}


def _plain(value: Any) -> Any:
    """A path, a list of names or a NumPy number, as the command line would give it."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if getattr(value, "shape", None) == () else value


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
