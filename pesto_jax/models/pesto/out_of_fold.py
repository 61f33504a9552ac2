"""Fits the linear stack, and gives the network out-of-fold predictions to train on.

A network that saw a thread's own label through the stack would learn to trust nothing else. So a stack is also fitted
without each inner fold, and a training thread is scored by the one that left it out. Only the whole stack is saved.
"""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from pesto_jax.batching.augmentation import sub_conversation
from pesto_jax.config import Config
from pesto_jax.evaluation import splits
from pesto_jax.features import rare_terms, terms
from pesto_jax.features.linear_stack import StackOutput
from pesto_jax.features.terms import Bags
from pesto_jax.models.pesto import linear_stack, ridge, statistics
from pesto_jax.models.pesto.linear_stack import CLASSIFIERS, STRANGER, Embed, LinearStack, Scores, account_hashes
from pesto_jax.models.pesto.stacking import Combiner, fit_combiner, for_new_groups
from pesto_jax.runtime import allocator
from pesto_jax.runtime.cpus import usable_cores
from pesto_jax.threads import Thread, Threads


class Recipe(NamedTuple):
    kind: str  # of term
    penalty: float
    use_idf: bool = True
    least_threads: int = 1
    is_logistic: bool = False


RECIPES = {
    "words": Recipe("words", penalty=0.3),
    "phrases": Recipe("phrases", penalty=0.3),
    "characters": Recipe("characters", penalty=0.3),
    "replies": Recipe("replies", penalty=1.0),
    "accounts": Recipe("accounts", penalty=0.3),
    "regulars": Recipe("accounts", penalty=1.0, use_idf=False, least_threads=2),
    "audience": Recipe("accounts", penalty=0.1, least_threads=2, is_logistic=True),
}
_IMAGINED_THREADS = 2  # of the usual labels, added to each account's record
_MOST_TERM_USES = 40_000_000  # past so many, a sample of the threads is learned from, to bound memory
_MOST_TERMS, _MOST_WEIGHTS = 1_000_000, 4_000_000  # in one regression
_MOST_FITS_AT_ONCE = 3  # each holds copies of the counts


class Examples(NamedTuple):
    """The threads that the classifiers learn from."""

    positions: np.ndarray  # [examples] among the training threads
    targets: np.ndarray  # [examples, classes] one-hot
    sources: np.ndarray  # [examples] a number that near copies share
    counts: Mapping[str, tuple[np.ndarray, sparse.csr_array]]  # by kind: the terms, and [examples, terms]
    encodings: np.ndarray | None  # [examples, width]
    statistics: np.ndarray  # [views, statistics]: of each example, and again of some that are cut short
    example_of_view: np.ndarray  # [views]


@dataclass(frozen=True)
class OutOfFold:
    """Scores a training thread by the stack that left it out, and any other thread by the whole stack."""

    whole: LinearStack
    left_out: Sequence[LinearStack]  # one for each inner fold
    row_of: Mapping[str, int]  # by the id of each training thread
    fold: np.ndarray  # [training threads]
    source_scores: Scores  # of the training threads, which every epoch would otherwise work out again
    account_dropout: float

    def __call__(self, threads: Sequence[Thread], seeds: np.ndarray | None = None) -> StackOutput:
        rows = np.array([self.row_of.get(thread.id, -1) for thread in threads])
        folds = np.where(rows < 0, -1, self.fold[rows])
        accounts = account_hashes(threads)
        if seeds is not None:
            accounts = [self._drop_accounts(*pair) for pair in zip(accounts, seeds.tolist(), strict=True)]

        classes, fold_of_user = len(self.whole.combiner.bias), np.repeat(folds, list(map(len, accounts)))
        scores = np.empty((len(threads), len(CLASSIFIERS) * classes))
        logits = np.empty((len(threads), classes))
        records = np.empty((len(fold_of_user), classes + 1))
        for fold in set(folds.tolist()):
            members = np.flatnonzero(folds == fold).tolist()
            output = self._output(fold, rows[members], [threads[i] for i in members], [accounts[i] for i in members])
            scores[members], logits[members], records[fold_of_user == fold] = output
        return StackOutput(scores, logits, records)

    def _output(self, fold: int, rows: np.ndarray, threads: list[Thread], accounts: list[np.ndarray]) -> StackOutput:
        if fold < 0:
            return self.whole.output(threads, accounts, self.whole.source_scores(threads))
        of_sources = {name: scores[rows] for name, scores in self.source_scores.items()}
        return self.left_out[fold].output(threads, accounts, of_sources)

    def _drop_accounts(self, accounts: np.ndarray, seed: int) -> np.ndarray:
        """Of the threads that lose accounts, half lose all and the rest any share."""
        if (accounts == STRANGER).all():
            return accounts
        draws = np.random.default_rng(seed).random(len(accounts) + 2)
        share = 2 * draws[0] if draws[1] < self.account_dropout else 0
        return np.where(draws[2:] < share, np.uint32(STRANGER), accounts)


def fit(
    threads: Threads,
    labels: np.ndarray,
    config: Config,
    embed: Embed | None = None,
    earlier: LinearStack | None = None,
    earlier_training_ids: Collection[str] = (),
) -> OutOfFold:
    targets = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    fold = _inner_folds(threads, config)
    no_combiner = Combiner(np.zeros(0), np.zeros(targets.shape[1]))
    blank = LinearStack(
        regressions={},
        combiner=no_combiner,
        max_tokens=config.max_tokens,
        cascade_of=statistics.RememberedCascades(),
        embed=embed,
        earlier=earlier,
        earlier_training_ids=frozenset(earlier_training_ids),
    )
    examples = _examples(threads, targets, config, blank)
    without_each = [np.flatnonzero(fold[examples.positions] != index) for index in range(fold.max() + 1)]
    fit_to = partial(_fit_classifiers, blank, examples, seed=config.seed)
    # The solvers' own threads gain little on these products, and spin for each other. Whole fits run side by side.
    with threadpool_limits(1), ThreadPoolExecutor(min(usable_cores(), _MOST_FITS_AT_ONCE)) as pool:
        whole, *left_out = pool.map(fit_to, [np.arange(len(examples.positions)), *without_each])
    del examples, fit_to  # they hold the counts, whose memory can then go back
    allocator.release_freed_memory()

    scores = _out_of_fold_scores(left_out, threads, fold)
    with threadpool_limits(1):
        whole = _with_combiner(whole, scores, targets)
        left_out = [_with_combiner(each, scores[fold != i], targets[fold != i]) for i, each in enumerate(left_out)]
    # Only here: from the stacks that it trains on, the network would learn to put the bias back.
    whole = replace(whole, combiner=for_new_groups(whole.combiner, targets, fold))

    by_classifier = dict(zip(CLASSIFIERS, np.hsplit(scores, len(CLASSIFIERS)), strict=True))
    of_sources = {
        name: by_classifier[name] for name in (*linear_stack.SOURCE_TERMS, *linear_stack.ENCODING_REGRESSIONS)
    }
    row_of = {name: row for row, name in enumerate(threads.ids)}
    return OutOfFold(whole, left_out, row_of, fold, of_sources, config.account_dropout)


def _inner_folds(threads: Threads, config: Config) -> np.ndarray:
    """Each thread's fold. The groups of a class too rare to be in every fold take the folds in turn."""
    folds = splits.inner_folds(threads, config.split, config.seed)
    fold = splits.groups_of(threads) % max(len(folds), 2)
    for index, rows in enumerate(folds):
        fold[rows] = index
    if len(set(fold)) == 1:  # all are in one group
        return np.arange(len(threads)) % 2
    return np.unique(fold, return_inverse=True)[1]


def _examples(threads: Threads, targets: np.ndarray, config: Config, blank: LinearStack) -> Examples:
    """All the threads, or a random sample where all would not fit in memory."""
    random = np.random.default_rng(config.seed)
    order, draws = random.permutation(len(threads)), random.random(len(threads))
    found: dict[str, list[Bags]] = {}
    encodings, views, example_of_view, taken, uses = [], [], [], 0, 0
    for chunk in threads[order].chunks():
        for kind, bags in _terms_by_kind(chunk, config).items():
            found.setdefault(kind, []).append(bags)
            uses += len(bags.term)
        if blank.embed and config.text_memory:
            encodings.append(linear_stack.encode_sources(chunk, blank.embed))
        for example, thread in enumerate(chunk, start=taken):
            cut = sub_conversation(thread, draws[example], config)  # or the trees would take youth for a sign
            for view in [thread] if cut is thread else [thread, cut]:
                views.append(statistics.thread_statistics(view, blank.cascade_of))
                example_of_view.append(example)
        taken += len(chunk)
        if uses > _MOST_TERM_USES:
            break
    positions = order[:taken]
    counts = {kind: Bags.concatenate(found.pop(kind)).as_matrix() for kind in list(found)}
    sources = rare_terms.source_numbers(threads)[positions]
    return Examples(
        positions=positions,
        targets=targets[positions],
        sources=sources,
        counts=counts,
        encodings=np.concatenate(encodings) if encodings else None,
        statistics=np.where(statistics.columns_read(threads[0], config), views, np.nan),
        example_of_view=np.array(example_of_view),
    )


def _terms_by_kind(threads: Sequence[Thread], config: Config) -> dict[str, Bags]:
    found: dict[str, Bags] = {}
    if config.text_memory:
        found |= {kind: terms_of(threads) for kind, terms_of in linear_stack.SOURCE_TERMS.items()}
        found["replies"] = terms.reply_phrases(threads, config.max_tokens)
    if config.account_memory:
        found["accounts"] = Bags.of([hashes[hashes != STRANGER] for hashes in account_hashes(threads)])
    return found


def _fit_classifiers(blank: LinearStack, examples: Examples, rows: np.ndarray, seed: int) -> LinearStack:
    """A stack that has learned from these rows of the examples, and has no combiner yet."""
    targets, regressions, records = examples.targets[rows], {}, None
    for name, recipe in RECIPES.items():
        if recipe.kind not in examples.counts:
            continue
        all_terms, counts = examples.counts[recipe.kind]
        counts = counts[rows]
        kept = _columns_to_keep(counts, recipe, examples.sources[rows], targets.shape[1])
        if not len(kept):
            continue
        counts = counts[:, kept]
        fit_terms = ridge.fit_logistic if recipe.is_logistic else partial(ridge.fit_terms, use_idf=recipe.use_idf)
        regressions[name] = fit_terms(all_terms[kept], counts, targets, penalty=recipe.penalty)
        if name == "accounts":
            records = _account_records(counts, targets)
    encoding = None if examples.encodings is None else ridge.fit_encodings(examples.encodings[rows], targets)
    views = np.isin(examples.example_of_view, rows)
    boosting = statistics.fit_trees(examples.statistics[views], examples.targets[examples.example_of_view[views]], seed)
    return replace(blank, regressions=regressions, account_records=records, encoding=encoding, boosting=boosting)


def _columns_to_keep(counts: sparse.csr_array, recipe: Recipe, sources: np.ndarray, classes: int) -> np.ndarray:
    threads_with_term = np.bincount(counts.indices, minlength=counts.shape[1])
    if recipe.kind == "accounts":
        allowed = np.flatnonzero(threads_with_term >= recipe.least_threads)
    else:
        allowed = rare_terms.widely_used_columns(counts, sources)
    commonest_first = allowed[np.argsort(-threads_with_term[allowed], kind="stable")]
    return np.sort(commonest_first[: min(_MOST_TERMS, _MOST_WEIGHTS // classes)])


def _account_records(counts: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """[accounts, classes + 1]: how far each label's share of an account's threads is from the usual, and how many."""
    threads_by_label = counts.sign().T @ targets
    threads = threads_by_label.sum(1, keepdims=True)
    leaning = (threads_by_label - threads * targets.mean(0)) / (threads + _IMAGINED_THREADS)
    return np.hstack([linear_stack.TO_UNIT_SPREAD * leaning, np.log1p(threads) / 2]).astype(np.float32)


def _out_of_fold_scores(left_out: Sequence[LinearStack], threads: Threads, fold: np.ndarray) -> np.ndarray:
    """[threads, CLASSIFIERS * classes]."""
    by_fold = [
        stack.all_scores(chunk, account_hashes(chunk), stack.source_scores(chunk))
        for index, stack in enumerate(left_out)
        for chunk in threads[fold == index].chunks()
    ]
    order = np.argsort(fold, kind="stable")
    return np.concatenate(by_fold)[np.argsort(order)]


def _with_combiner(stack: LinearStack, scores: np.ndarray, targets: np.ndarray) -> LinearStack:
    # An earlier run's verdict is trusted until the new threads say otherwise.
    prior_weights = np.array([name == "earlier" for name in CLASSIFIERS]) / linear_stack.LOGITS_TO_SCORES
    return replace(stack, combiner=fit_combiner(scores, targets, prior_weights))
