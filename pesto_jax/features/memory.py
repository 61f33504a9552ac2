"""What the training threads say of a thread's n-grams, its source's frozen encoding and its accounts.

A network that saw a thread's own label through these would learn to trust nothing else. So the memory has an edition
for each inner fold, fitted without that fold, and a training thread reads its own fold's. Every other thread reads
edition 0, which is fitted on all and is the only one saved.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from pesto_jax import splits
from pesto_jax.config import Config
from pesto_jax.features import ridge, terms
from pesto_jax.features.batch import Recalled
from pesto_jax.features.ridge import Recipe, Table
from pesto_jax.features.stacking import fit_stack
from pesto_jax.features.terms import Bag
from pesto_jax.threads import Thread, Threads

Embed = Callable[[Sequence[str]], np.ndarray]

# A phrase of one thread alone is never kept: hashed or not, such phrases chain back into a post.
RECIPES = {
    "words": Recipe(least_threads=1, by_rarity=True, penalty=0.3),
    "phrases": Recipe(least_threads=2, by_rarity=True, penalty=0.3),
    "characters": Recipe(least_threads=2, by_rarity=True, penalty=0.3),
    "replies": Recipe(least_threads=2, by_rarity=True, penalty=1.0),
    "accounts": Recipe(least_threads=1, by_rarity=True, penalty=0.3),
    "regulars": Recipe(least_threads=2, by_rarity=False, penalty=1.0),  # accounts again, for those in many threads
}
_MOST_ENTRIES = 40_000_000  # pairs of a thread and a term
_ENCODING_PENALTIES = 1.0, 20.0  # a sharp fit suits events that training had, and a smooth one suits new ones
_TO_UNIT_SPREAD = 4  # roughly, for differences from a class's usual share
_IMAGINED_THREADS = 2  # of the usual labels, added to each account's record


@dataclass(frozen=True)
class Memory:
    config: Config
    tables: Mapping[str, Table]
    arrays: Mapping[str, np.ndarray]  # records and encoding by edition; the stack's kernel and bias
    edition_of: Mapping[str, int] = field(default_factory=dict)  # by the id of each training thread

    @classmethod
    def fit(cls, threads: Threads, truth: np.ndarray, config: Config, embed: Embed | None) -> Self:
        sample, bags = _sampled_bags(threads, config)
        threads, targets = threads[sample], np.eye(truth.max() + 1, dtype=np.float32)[truth[sample]]
        edition = _editions(threads, config)
        editions = [np.flatnonzero(edition != index) for index in range(edition.max() + 1)]
        fitted = {name: ridge.fit_table(bag, RECIPES[name], targets, editions) for name, bag in bags.items()}
        tables = {name: table for name, table in fitted.items() if table}

        arrays = {}
        if "accounts" in tables:
            holds = ridge.counts_of(bags["accounts"], len(threads), 1)[1].sign()
            arrays["records"] = np.stack([_records(holds[rows].T @ targets[rows], targets[rows]) for rows in editions])
        encoded = _encoded(list(threads.table["source_text"]), embed) if config.text_memory else None
        if encoded is not None:
            arrays["encoding"] = np.stack([_fit_encoding(encoded[rows], targets[rows]) for rows in editions])
        edition_of = dict(zip(threads.ids, edition.tolist(), strict=True))
        unweighed = cls(config, tables, arrays | {"bias": targets.mean(0)})
        return cls(config, tables, arrays | fit_stack(unweighed._scores(bags, encoded, edition), targets), edition_of)

    def recall(self, threads: Sequence[Thread], embed: Embed | None, seeds: np.ndarray | None = None) -> Recalled:
        """With `seeds`, one for each thread, some accounts are taken for strangers."""
        edition = np.array([self.edition_of.get(thread.id, 0) for thread in threads])
        accounts = _accounts(threads)
        if seeds is not None:
            accounts = [self._with_strangers(*pair) for pair in zip(accounts, seeds.tolist(), strict=True)]
        encoded = _encoded([thread.posts.text[0] for thread in threads], embed if "encoding" in self.arrays else None)
        scores = self._scores(_bags(threads, accounts, self.config), encoded, edition)
        everyone = np.concatenate(accounts)
        records = np.zeros((len(everyone), len(self.arrays["bias"]) + 1))
        if "accounts" in self.tables:
            column, known = ridge.find(self.tables["accounts"].terms, everyone)
            records = self.arrays["records"][np.repeat(edition, list(map(len, accounts))), column] * known[:, None]
        return Recalled(_TO_UNIT_SPREAD * scores, scores @ self.arrays["kernel"] + self.arrays["bias"], records)

    def _with_strangers(self, accounts: np.ndarray, seed: int) -> np.ndarray:
        """Of the threads that lose accounts, half lose all and the rest any share."""
        draws = np.random.default_rng(seed).random(len(accounts) + 2)
        share = 2 * draws[0] * (draws[1] < self.config.account_dropout)
        return np.where(draws[2:] < share, np.uint32(terms.NOBODY), accounts)

    def _scores(self, bags: Mapping[str, Bag], encoded: np.ndarray | None, edition: np.ndarray) -> np.ndarray:
        """[threads, classes] for each table and each fit of the encoding, side by side; zeros for what is absent."""
        nothing = np.zeros((len(edition), len(self.arrays["bias"])))
        scores = [self.tables[name].scores(bags[name], edition) if name in self.tables else nothing for name in RECIPES]
        if encoded is None:
            return np.hstack(scores + [nothing] * len(_ENCODING_PENALTIES))
        return np.hstack([*scores, (encoded @ self.arrays["encoding"])[edition, np.arange(len(edition))]])

    def saved(self) -> dict[str, Any]:
        tables = {
            name: {part: array if part == "terms" else array[:1] for part, array in table._asdict().items()}
            for name, table in self.tables.items()
        }
        return tables | {name: a if name in ("kernel", "bias") else a[:1] for name, a in self.arrays.items()}

    @classmethod
    def restored(cls, config: Config, saved: Mapping[str, Any]) -> Self:
        tables = {name: Table(**saved[name]) for name in RECIPES if name in saved}
        return cls(config, tables, {name: array for name, array in saved.items() if name not in tables})


def _sampled_bags(threads: Threads, config: Config) -> tuple[np.ndarray, dict[str, Bag]]:
    """The positions and the bags of all the threads, or of a random sample where they would fill the memory."""
    order, chunks, room = np.random.default_rng(config.seed).permutation(len(threads)), [], _MOST_ENTRIES
    for chunk in threads[order].chunks():
        chunks.append((len(chunk), bags := _bags(chunk, _accounts(chunk), config)))
        if (room := room - sum(len(bag.term) for bag in bags.values())) < 0:
            break
    joined = {name: Bag.joined([(size, each[name]) for size, each in chunks]) for name in bags}
    return order[: sum(size for size, _ in chunks)], joined


def _editions(threads: Threads, config: Config) -> np.ndarray:
    """For each thread, from 1. Those of a class too rare to be dealt into inner folds take the folds in turn."""
    folds = splits.inner_folds(threads, config.split, config.seed)
    edition = 1 + np.arange(len(threads)) % max(len(folds), 2)
    for index, rows in enumerate(folds, 1):
        edition[rows] = index
    return edition


def _accounts(threads: Sequence[Thread]) -> list[np.ndarray]:
    return [terms.hashed(thread.users.id.tolist()) for thread in threads]


def _bags(threads: Sequence[Thread], accounts: Sequence[np.ndarray], config: Config) -> dict[str, Bag]:
    bags = {}
    if config.text_memory:
        bags["words"] = Bag.of(list(map(terms.source_words, threads)))
        bags["phrases"] = Bag.of(list(map(terms.source_phrases, threads)))
        bags["characters"] = Bag.of(list(map(terms.source_characters, threads)))
        bags["replies"] = Bag.of([terms.reply_words(thread, config.max_tokens) for thread in threads])
    if config.account_memory and config.keeps("U"):
        bags["accounts"] = bags["regulars"] = Bag.of([each[each != terms.NOBODY] for each in accounts])
    return bags


def _records(threads_by_label: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[accounts, classes + 1]: how far each label's share of an account's threads is from the usual, and how many."""
    threads = threads_by_label.sum(1, keepdims=True)
    leaning = (threads_by_label - threads * targets.mean(0)) / (threads + _IMAGINED_THREADS)
    return np.hstack([_TO_UNIT_SPREAD * leaning, np.log1p(threads) / 2]).astype(np.float32)


def _fit_encoding(encoded: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[width, fits * classes]. The scale undoes most of a penalty's shrinking, which the stack would have to."""
    return np.hstack([penalty**0.5 * ridge.fit_weights(encoded, targets, penalty) for penalty in _ENCODING_PENALTIES])


def _encoded(texts: list[str], embed: Embed | None) -> np.ndarray | None:
    if embed is None:
        return None
    vectors = embed(texts)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
