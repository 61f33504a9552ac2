"""The linear stack: regressions on a thread's n-grams, source's encoding and accounts, with trees on its statistics.

This file scores with a fitted stack. `out_of_fold.py` fits one.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pesto_jax.data.lookup import find
from pesto_jax.features import terms
from pesto_jax.features.cascade import cascade_statistics
from pesto_jax.features.hashing import hashed
from pesto_jax.features.linear_stack import StackOutput
from pesto_jax.features.terms import Bags
from pesto_jax.models.pesto.ridge import EncodingRegression, TermRegression
from pesto_jax.models.pesto.stacking import Combiner
from pesto_jax.models.pesto.statistics import Boosting, CascadeOf, thread_statistics
from pesto_jax.threads import Thread

type Embed = Callable[[Sequence[str]], np.ndarray]  # frozen encoders' vectors, as [texts, width]
type Scores = dict[str, np.ndarray]  # [threads, classes] from each classifier

SOURCE_TERMS = {"words": terms.source_words, "phrases": terms.source_phrases, "characters": terms.source_characters}
ACCOUNT_REGRESSIONS = ("accounts", "regulars", "audience")
ENCODING_REGRESSIONS = ("encoding", "smooth_encoding")  # only a stack of format 1 has the second
# In the order of the scores' columns, so a new one goes last. "earlier" is the stack of the run that this started from.
CLASSIFIERS = (*SOURCE_TERMS, "replies", "accounts", "regulars", *ENCODING_REGRESSIONS, "earlier", "audience", "trees")

STRANGER = 0  # the hash of an unknown account's empty id
TO_UNIT_SPREAD = 4  # roughly, for differences from a class's usual share
LOGITS_TO_SCORES = 0.1


@dataclass(frozen=True)
class LinearStack:
    regressions: Mapping[str, TermRegression]  # only those that had terms to learn
    combiner: Combiner
    max_tokens: int
    account_records: np.ndarray | None = None  # [accounts, classes + 1], in the accounts regression's order
    encoding: EncodingRegression | None = None
    boosting: Boosting | None = None
    cascade_of: CascadeOf = cascade_statistics
    embed: Embed | None = None
    earlier: "LinearStack | None" = None
    earlier_training_ids: Collection[str] = ()  # the earlier stack knows these threads' labels, so is not asked

    def __call__(self, threads: Sequence[Thread], seeds: np.ndarray | None = None) -> StackOutput:
        return self.output(threads, account_hashes(threads), self.source_scores(threads))

    def source_scores(self, threads: Sequence[Thread]) -> Scores:
        """Those that stay the same wherever a thread is cut."""
        scores = {
            name: self.regressions[name].scores(terms_of(threads))
            for name, terms_of in SOURCE_TERMS.items()
            if name in self.regressions
        }
        if self.embed and self.encoding:
            side_by_side = self.encoding.scores(encode_sources(threads, self.embed))
            each = np.hsplit(side_by_side, side_by_side.shape[1] // len(self.combiner.bias))
            scores.update(zip(ENCODING_REGRESSIONS, each, strict=False))
        return scores

    def all_scores(self, threads: Sequence[Thread], accounts: Sequence[np.ndarray], of_sources: Scores) -> np.ndarray:
        """[threads, CLASSIFIERS * classes], with zeros for a classifier that this stack lacks."""
        scores = dict(of_sources)
        if "replies" in self.regressions:
            scores["replies"] = self.regressions["replies"].scores(terms.reply_phrases(threads, self.max_tokens))
        if names := self.regressions.keys() & ACCOUNT_REGRESSIONS:
            bags = Bags.of(accounts)
            scores |= {name: self.regressions[name].scores(bags) for name in names}
        if self.boosting:
            statistics = [thread_statistics(thread, self.cascade_of) for thread in threads]
            scores["trees"] = self.boosting.scores(np.stack(statistics))
        if self.earlier:
            is_new = np.array([[thread.id not in self.earlier_training_ids] for thread in threads])
            scores["earlier"] = LOGITS_TO_SCORES * is_new * np.asarray(self.earlier(threads).logits)
        zeros = np.zeros((len(threads), len(self.combiner.bias)))
        return np.hstack([scores.get(name, zeros) for name in CLASSIFIERS])

    def output(self, threads: Sequence[Thread], accounts: Sequence[np.ndarray], of_sources: Scores) -> StackOutput:
        scores = self.all_scores(threads, accounts, of_sources)
        records = self._records_of(np.concatenate(accounts))
        return StackOutput(TO_UNIT_SPREAD * scores, self.combiner.logits(scores), records)

    def _records_of(self, accounts: np.ndarray) -> np.ndarray:
        if self.account_records is None:
            return np.zeros((len(accounts), len(self.combiner.bias) + 1))
        row, is_known = find(self.regressions["accounts"].terms, accounts)
        return self.account_records[row] * is_known[:, None]

    def knows(self, words: Sequence[str]) -> np.ndarray:
        is_known = self.earlier.knows(words) if self.earlier else np.zeros(len(words), bool)
        for name in self.regressions.keys() & {"words", "replies"}:
            is_known |= find(self.regressions[name].terms, hashed(words)).is_known
        return is_known

    def without_accounts(self) -> Self:
        on_texts = {name: each for name, each in self.regressions.items() if name not in ACCOUNT_REGRESSIONS}
        earlier = self.earlier and self.earlier.without_accounts()
        return replace(self, regressions=on_texts, account_records=None, earlier=earlier)

    def arrays(self) -> dict[str, Any]:
        arrays = {name: regression._asdict() for name, regression in self.regressions.items()} | {
            "combiner": self.combiner._asdict(),
            "account_records": self.account_records,
            "encoding": self.encoding and self.encoding._asdict(),
            "boosting": self.boosting and self.boosting._asdict(),
            "earlier": self.earlier and self.earlier.arrays(),
        }
        return {name: value for name, value in arrays.items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], max_tokens: int, embed: Embed | None) -> Self:
        return cls(
            regressions={name: TermRegression(**each) for name, each in arrays.items() if _is_on_terms(name)},
            combiner=Combiner(**arrays["combiner"]),
            account_records=arrays.get("account_records"),
            encoding=EncodingRegression(**arrays["encoding"]) if "encoding" in arrays else None,
            boosting=Boosting(**arrays["boosting"]) if "boosting" in arrays else None,
            max_tokens=max_tokens,
            embed=embed,
            earlier=cls.from_arrays(arrays["earlier"], max_tokens, embed) if "earlier" in arrays else None,
        )


def _is_on_terms(name: str) -> bool:
    return name in (*SOURCE_TERMS, "replies", *ACCOUNT_REGRESSIONS)


def account_hashes(threads: Sequence[Thread]) -> list[np.ndarray]:
    """For each thread, a hash for each row of its users."""
    return [hashed(thread.users.id.tolist()) for thread in threads]


def encode_sources(threads: Sequence[Thread], embed: Embed) -> np.ndarray:
    """[threads, width], each of length 1."""
    vectors = embed([thread.posts.text[0] for thread in threads])
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
