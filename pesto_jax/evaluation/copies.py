"""Which texts say the same thing, word for word or nearly. The grouped split and the leakage audit both ask here.

Each function takes texts and gives a number for each, which its copies share. The numbers do not depend on the order
of the texts, and a text with nothing to compare gets -1.
"""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import chain

import numpy as np
import pandas as pd
import regex

type Words = tuple[str, ...]

LARGE_SHARE = 1 / 8  # a split cannot be balanced round larger groups

_CHARACTERS = 2000  # of each text, which bounds the work on a pair
_EDITED_SHARE, _EDITED_WORDS = 0.6, 4
_QUOTED_SHARE, _QUOTED_WORDS = 0.8, 6
_PHRASE_WORDS = 3
_RELATED_SHARE = 0.4
_MOST_VARIANTS_IN_A_SMALL_SET = 8
_HASHES = 32
_LEAST_EQUAL_HASHES = 3

_DECORATION = regex.compile(
    r"https?:\S*|\b(?:www\.|pic\.twitter\.com/)\S+|(?:\b(?:rt|via) )?@[a-z0-9_][a-z0-9_.@-]*|&\w+;"
)
_INSIDE_WORDS = regex.compile(r"['’\p{Cf}\p{Variation_Selector}]")
# In scripts that are written without spaces, each character counts as a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = regex.compile(
    rf"(?V1)[[\p{{L}}\p{{N}}]--[{_UNSPACED}]][[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]*|[\p{{L}}\p{{N}}]\p{{M}}*"
)


def exact_copies(texts: Sequence[str]) -> np.ndarray:
    """Copies differ only in case and spacing."""
    plain = [" ".join(_folded(text).split()) or None for text in texts]
    return pd.factorize(np.array(plain, object), sort=True)[0]


def near_copies(texts: Sequence[str]) -> np.ndarray:
    """Copies may differ in links, handles, punctuation, emoji and a few words, or be cut short."""
    wording, story = _wordings_and_stories(tuple(texts))
    return np.append(story, -1)[wording]


def same_story(texts: Sequence[str]) -> np.ndarray:
    """As `near_copies`, except that a template joins nothing.

    When a large share of all texts are variants of each other, the words in which they differ are what they say.
    """
    wording, story = _wordings_and_stories(tuple(texts))
    variants = np.bincount(story)[story]
    is_template = variants > max(LARGE_SHARE * len(story), _MOST_VARIANTS_IN_A_SMALL_SET)
    return np.append(np.where(is_template, np.arange(len(story)), story), -1)[wording]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


@lru_cache(100_000)
def _wording(text: str) -> str:
    """The words alone, with a space between them."""
    undecorated = _DECORATION.sub(" ", _folded(text[:_CHARACTERS]))
    return " ".join(_WORD.findall(_INSIDE_WORDS.sub("", undecorated)))


@lru_cache(16)
def _wordings_and_stories(texts: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each text's place among the distinct wordings, and for each wording that of the one that stands for its story."""
    wording, distinct = pd.factorize(np.array([_wording(text) or None for text in texts], object), sort=True)
    return wording, _stories([tuple(each.split()) for each in distinct])


def _stories(wordings: list[Words]) -> np.ndarray:
    """Joins near copies, the closest first. The longest wording of a story stands for it.

    Two stories join only if those that stand for them are related too, so a chain of small edits cannot join all texts.
    """
    parent = list(range(len(wordings)))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    for one, other in _likely_pairs(wordings):
        kept, joined = sorted((root(one), root(other)), key=lambda index: (-len(wordings[index]), index))
        if kept == joined or not _are_near(wordings[one], wordings[other]):
            continue
        if _share_in(wordings[joined], wordings[kept]) >= _RELATED_SHARE:
            parent[joined] = kept
    return np.array([root(index) for index in range(len(wordings))], int)


def _are_near(one: Words, other: Words) -> bool:
    """One is an edit of the other, with most words in the same order, or quotes most of it in whole phrases."""
    shorter, longer = sorted((one, other), key=_letters)
    if _share_in(shorter, longer) < _EDITED_SHARE:
        return False  # which is much quicker to see than the order of words
    blocks = SequenceMatcher(None, shorter, longer, autojunk=False).get_matching_blocks()
    runs = [shorter[start : start + size] for start, _, size in blocks]
    kept = tuple(chain.from_iterable(runs))
    quoted = tuple(chain.from_iterable(run for run in runs if len(run) >= _PHRASE_WORDS))
    is_edit = len(kept) >= _EDITED_WORDS and _letters(kept) / _letters(longer) >= _EDITED_SHARE
    is_quote = len(quoted) >= _QUOTED_WORDS and _letters(quoted) / _letters(shorter) >= _QUOTED_SHARE
    return is_edit or is_quote


def _letters(words: Iterable[str]) -> int:
    """Shares are of letters, so that the short words which all sentences have count for little."""
    return sum(map(len, words))


def _share_in(words: Words, others: Words) -> float:
    return _letters(filter(set(others).__contains__, words)) / _letters(words)


def _likely_pairs(wordings: list[Words]) -> Iterator[list[int]]:
    """A few partners for each sorted wording, the likeliest first, so that time does not grow with all pairs."""
    rows = np.flatnonzero([len(words) >= _EDITED_WORDS for words in wordings])
    if len(rows) < 2:
        return
    hashes = _min_hashes([wordings[row] for row in rows])

    def neighbours(order: np.ndarray, least_equal: int) -> np.ndarray:
        """[pairs, 3]: how many hashes differ, and the two rows."""
        in_order = hashes[order]
        equal = (in_order[:-1] == in_order[1:]).sum(axis=1)
        pairs = np.sort(np.column_stack([order[:-1], order[1:]]), axis=1)
        return np.column_stack([_HASHES - equal, rows[pairs]])[equal >= least_equal]

    # A text that was cut short may share few hashes with the whole, but stands beside it in the alphabet.
    found = [neighbours(np.arange(len(rows)), least_equal=0)]
    for first in range(_HASHES):
        order = np.lexsort([hashes[:, first - step] for step in (2, 1, 0)])
        found.append(neighbours(order, _LEAST_EQUAL_HASHES))
    pairs = pd.DataFrame(np.concatenate(found)).drop_duplicates().to_numpy()
    yield from pairs[np.lexsort(pairs.T[::-1]), 1:].tolist()


def _min_hashes(wordings: list[Words]) -> np.ndarray:
    """[wordings, hashes]: MinHash of each wording's pairs of adjacent words."""
    words = pd.util.hash_array(np.array(list(chain.from_iterable(wordings)), object))
    ends = np.cumsum([len(each) for each in wordings])
    pairs = pd.util.hash_array(words[:-1] + 3 * words[1:]).astype(np.uint32)
    pairs = np.delete(pairs, ends[:-1] - 1)  # those that span two wordings
    starts = np.append(0, ends[:-1]) - np.arange(len(wordings))
    factors = np.random.default_rng(0).integers(2**32, size=_HASHES, dtype=np.uint32) | 1
    return np.column_stack([np.minimum.reduceat(pairs * factor, starts) for factor in factors])
