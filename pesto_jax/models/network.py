"""Fitting and scoring for any Flax network on packed batches."""

from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import ClassVar

import jax
import numpy as np

from pesto_jax.batching.packing import Packer
from pesto_jax.config import (
    OF_FINETUNING,
    Config,
    EncoderSettings,
    FeatureSettings,
    NetworkSettings,
    NlpbkSettings,
    names_in,
)
from pesto_jax.encoders.standardised import StandardisedVectors
from pesto_jax.encoders.trainable import TextReader, pretrained_params
from pesto_jax.errors import PestoError
from pesto_jax.features import word_vectors
from pesto_jax.features.featuriser import Featuriser
from pesto_jax.features.metadata import POST_FIELDS, USER_FIELDS
from pesto_jax.features.tokens import tokenise
from pesto_jax.models.base import Model
from pesto_jax.models.pesto import out_of_fold
from pesto_jax.models.pesto.linear_stack import Embed, LinearStack
from pesto_jax.networks.base import Network
from pesto_jax.networks.finetuned import FinetunedPesto
from pesto_jax.runtime import devices
from pesto_jax.runtime.tiling import Tiling, tiling_for
from pesto_jax.storage.state import Arrays, State
from pesto_jax.threads import Posts, Thread, Threads, Users
from pesto_jax.training import scoring
from pesto_jax.training.job import Job

_POSTS_FOR_WORDS = 50  # enough to tell a thread's language and subject
_ROWS_WHEN_FINETUNING, _THREADS_WHEN_FINETUNING = 1024, 128  # in a batch: few enough sources for the encoder's memory


class NetworkModel(Model):
    """A subclass names its `architecture`."""

    architecture: ClassVar[type[Network]]

    def __init__(self, config: Config, state: State) -> None:
        super().__init__(config, state)
        featuriser = _saved_featuriser(config, state)
        self.linear_stack = _saved_stack(state, featuriser)
        self.featuriser = replace(featuriser, linear_stack=self.linear_stack)
        self.network = self.network_for(config, len(state.metadata["labels"]), featuriser, self.params)

    @classmethod
    def fit(cls, job: Job) -> State:
        from pesto_jax.training.loop import Training  # scoring alone needs neither Optax nor TensorBoard

        network, featuriser, params = cls.starting_point(job)
        featuriser.encode_ahead(chain(job.train, job.validation))
        params, progress = Training(job, network, featuriser, params).run()

        scaling, metadata = featuriser.saved()
        arrays = {"params": params, "scaling": scaling}
        if isinstance(featuriser.linear_stack, out_of_fold.OutOfFold):
            arrays["linear_stack"] = featuriser.linear_stack.whole.arrays()
        if isinstance(featuriser.embed, StandardisedVectors):
            arrays["pretrained"], metadata["encoders"] = featuriser.embed.saved()
        if isinstance(reader := featuriser.source_tokens, TextReader):
            metadata["finetuned"] = {"layers": reader.layers, "length": reader.length}
        return State(arrays, metadata | progress | {"labels": list(job.class_names)})

    @classmethod
    def refit(cls, job: Job, state: State) -> State:
        """Only the linear stack, which has no epoch to choose. The network has learned to read any such stack."""
        if not job.config.has_linear_stack:
            return state
        stack = _fit_stack(job, _saved_featuriser(job.config, state))
        return State(state.arrays | {"linear_stack": stack.whole.arrays()}, state.metadata)

    def logits(self, threads: Threads) -> np.ndarray:
        return scoring.outputs(self.network, self._params_on_devices, self.featuriser, threads)

    def embeddings(self, threads: Threads) -> np.ndarray:
        return scoring.outputs(self.network, self._params_on_devices, self.featuriser, threads, "thread")

    @cached_property
    def _params_on_devices(self) -> Arrays:
        return devices.replicate(self.params)

    @classmethod
    def starting_point(cls, job: Job) -> tuple[Network, Featuriser, Arrays]:
        """All that training begins with: fresh, or from the run that the job starts from."""
        config, classes = job.config, len(job.class_names)
        featuriser = _saved_featuriser(config, job.start) if job.start else _fit_featuriser(config, job.train)
        if config.has_linear_stack:
            featuriser = replace(featuriser, linear_stack=_fit_stack(job, featuriser))

        network = cls.network_for(config, classes, featuriser, job.start.arrays["params"] if job.start else {})
        if job.start and _has_same_classes(job.start, job):
            return network, featuriser, job.start.arrays["params"]
        params = initial_params(network, featuriser, job.train[0], config.seed)
        if job.start:
            earlier = job.start.arrays["params"]
            kept = {name: each for name, each in earlier.items() if name not in FinetunedPesto.BY_LABEL}
            return network, featuriser, params | kept
        if config.word_vectors == "learned" or _word_table(params) is None:
            return network, featuriser, params
        return _with_word_vectors(job, network, featuriser)

    @classmethod
    def network_for(cls, config: Config, classes: int, featuriser: Featuriser, params: Arrays) -> Network:
        # Rounded up, so that folds with slightly different vocabularies share their compilations.
        words = min(1 << len(featuriser.vocabulary.words).bit_length(), config.vocabulary)
        table = _word_table(params)
        word_width = word_vectors.LEARNED_WIDTH if table is None else table.shape[-1]
        if isinstance(reader := featuriser.source_tokens, TextReader):
            tiling = tiling_for()._replace(rows=_ROWS_WHEN_FINETUNING, threads=_THREADS_WHEN_FINETUNING)
            encoder = replace(reader.encoder.config, layers=reader.layers)
            return FinetunedPesto(config.group(NetworkSettings), classes, words, word_width, tiling, encoder)
        return cls.build_network(config, classes, words, word_width, tiling_for())

    @classmethod
    def build_network(cls, config: Config, classes: int, words: int, word_width: int, tiling: Tiling) -> Network:
        return cls.architecture(config.group(NetworkSettings), classes, words, word_width, tiling)

    @classmethod
    def settings_read(cls, config: Config) -> set[str]:
        unread = names_in(NlpbkSettings) | {"init_from"}
        if config.model != "pesto":
            unread |= {"finetune"}
        if not config.finetune and not config.init_from:
            unread |= OF_FINETUNING
        return names_in(Config) - unread - (set() if config.has_linear_stack else {"refit"})

    def reads(self, kind: str) -> bool:
        """Whether the network looks at this kind of input, where a batch has it."""
        return True

    @cached_property
    def relies_on(self) -> list[str]:
        inputs, posts, users = self.featuriser.inputs, self.featuriser.post_scaling, self.featuriser.user_scaling
        usual = {name for name, share in zip(POST_FIELDS, posts.known, strict=True) if share > 0.5}
        usual_for_users = {name for name, share in zip(USER_FIELDS, users.known, strict=True) if share > 0.5}
        varied = {name for name, scale in zip(POST_FIELDS, posts.scale, strict=False) if scale}
        reads_users = self.config.keeps("U") or "account counts" in self.needs
        had = {
            "source text": "text" in inputs,
            "tree": self.config.max_posts != 1 and varied & {"is_reply", "is_repost", "delay", "rank"},
            "times": "delay" in usual & varied,
            "post counts": usual.intersection(Posts.COLLECTED),
            "account descriptions": "descriptions" in inputs,
            "account counts": reads_users and usual_for_users.intersection(Users.COLLECTED),
            "follows": "follows" in inputs,
            "account ids": self.linear_stack and "regulars" in self.linear_stack.regressions,
        }
        return [name for name, present in had.items() if present and self.reads(name)]

    @property
    def embed(self) -> Embed | None:
        return self.featuriser.embed

    def unknown_words(self, thread: Thread) -> float:
        return 0.0 if self.embed else self.new_words(thread)

    def new_words(self, thread: Thread) -> float:
        """Links, handles and punctuation do not count: they are alike in every language."""
        if "source text" not in self.relies_on or not (self.config.text_memory or self.config.has_cnn):
            return 0.0
        texts = set(thread.posts.text[:_POSTS_FOR_WORDS])
        words = [token for text in texts for token in tokenise(text, self.config.max_tokens) if token[0].isalpha()]
        if not words:
            return 0.0
        if self.linear_stack and not self.config.network_reads_texts:
            return 1 - float(self.linear_stack.knows(words).mean())
        return sum(word not in self._known_words for word in words) / len(words)

    @cached_property
    def _known_words(self) -> frozenset[str]:
        return frozenset(self.featuriser.vocabulary.words)


def initial_params(network: Network, featuriser: Featuriser, thread: Thread, seed: int) -> Arrays:
    example = Packer(featuriser, network.tiling).pack_alone(thread.until(posts=1))
    initialise = jax.jit(partial(network.init, train=False, mutable="params"))
    params = initialise(jax.random.key(seed, impl="rbg"), example)["params"]
    if isinstance(reader := featuriser.source_tokens, TextReader):
        params["finetuned_encoder"] = pretrained_params(reader.encoder, reader.layers)
    return jax.tree.map(np.array, params)


def _with_word_vectors(job: Job, network: Network, featuriser: Featuriser) -> tuple[Network, Featuriser, Arrays]:
    name, words = job.config.word_vectors, featuriser.vocabulary.words
    vectors = word_vectors.read(word_vectors.locate(name, job.data_dir), words, job.config.seed)
    network = network.clone(word_width=vectors.shape[1])
    params = initial_params(network, featuriser, job.train[0], job.config.seed)
    table = _word_table(params)
    if table is None or table.shape != (network.words, network.word_width):
        raise PestoError(f"To start from {name}, word_vectors must have the shape (words, word_width).")
    table[: len(words)] = vectors
    return network, featuriser, params


def _word_table(params: Arrays) -> np.ndarray | None:
    leaves = jax.tree.leaves_with_path(params)
    return next((leaf for path, leaf in leaves if getattr(path[-1], "key", None) == "word_vectors"), None)


def _fit_featuriser(config: Config, threads: Threads) -> Featuriser:
    featuriser = Featuriser.fit(threads, config.group(FeatureSettings))
    if not config.encoder_names:
        return featuriser
    settings = config.group(EncoderSettings)
    embed = StandardisedVectors.fit(settings, config.encoder_names, featuriser.texts_of(threads))
    sources = threads.table["source_text"]
    reader = TextReader.fit(embed.encoders[0].encoder, settings, sources) if config.finetune else None
    return replace(featuriser, embed=embed, source_tokens=reader)


def _saved_featuriser(config: Config, state: State) -> Featuriser:
    featuriser = Featuriser.restored(config.group(FeatureSettings), state.arrays["scaling"], state.metadata)
    if "pretrained" not in state.arrays:
        return featuriser
    settings = config.group(EncoderSettings)
    embed = StandardisedVectors.restored(settings, state.arrays["pretrained"], state.metadata["encoders"])
    reader = TextReader(embed.encoders[0].encoder, **state.metadata["finetuned"]) if config.finetune else None
    return replace(featuriser, embed=embed, source_tokens=reader)


def _saved_stack(state: State, featuriser: Featuriser) -> LinearStack | None:
    if "linear_stack" not in state.arrays:
        return None
    return LinearStack.from_arrays(state.arrays["linear_stack"], featuriser.config.max_tokens, featuriser.embed)


def _fit_stack(job: Job, featuriser: Featuriser) -> out_of_fold.OutOfFold:
    earlier = _saved_stack(job.start, featuriser) if job.start and _has_same_classes(job.start, job) else None
    if earlier and not (job.config.account_memory and job.shares_accounts_with_start):
        earlier = earlier.without_accounts()
    labels = job.labels_of(job.train)
    return out_of_fold.fit(job.train, labels, job.config, featuriser.embed, earlier, job.seen_by_start)


def _has_same_classes(start: State, job: Job) -> bool:
    return tuple(start.metadata["labels"]) == job.class_names
