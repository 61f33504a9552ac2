"""Reasons to trust a verdict less."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from pesto_jax.config import DataSettings
from pesto_jax.data.lookup import find
from pesto_jax.data.summary import INPUTS
from pesto_jax.features.terms import source_characters
from pesto_jax.models.fitted import FittedModel
from pesto_jax.threads import Thread

SEPARATOR = "; "
_PLAIN_NAMES = {"tree": "replies"}
_MOST_NEW_WORDS = 0.75
_LEAST_KNOWN_FROM_A_SHEET = 0.35  # of the source's runs of characters


def notes(whole: Thread, read: Thread, fitted: FittedModel, config: DataSettings) -> list[str]:
    """Each is "kind: detail". `read` is the part of `whole` that the model was given."""
    model, found = fitted.model, []
    if missing := whole.missing_posts:
        found.append(f"incomplete: the platform counts {missing:,} more post{'s' * (missing > 1)}")
    if config.deadline_minutes is not None and (untimed := np.isnan(whole.posts.created_at[len(read) :]).sum()):
        found.append(f"posts with no time left out: {untimed:,}")
    if lacking := [_PLAIN_NAMES.get(name, name) for name in model.relies_on if not INPUTS[name](read)]:
        found.append(f"lacks what the model was trained on: {', '.join(lacking)}")
    if unusual := fitted.saved.coverage.out_of_range(read):
        found.append(f"not read, since training saw nothing like it: {', '.join(unusual)}")
    if (unknown := model.unknown_words(read)) > 0.5:
        found.append(f"mostly unknown words: {unknown:.0%}")
    return found


def why_it_cannot_tell(read: Thread, fitted: FittedModel) -> str:
    """Empty, unless the thread is unlike anything that the model learned from."""
    model = fitted.model
    if "source text" in model.relies_on and not read.posts.text[0]:
        return "its source has no text"
    characters = source_characters([read]).term
    known_from_sheets = (find(each.terms, characters).is_known.sum() for each in fitted.saved.corrections)
    is_like_a_sheet = max(known_from_sheets, default=0) > _LEAST_KNOWN_FROM_A_SHEET * len(characters)
    if (new := model.new_words(read)) > _MOST_NEW_WORDS and not is_like_a_sheet:
        return f"{new:.0%} of its words are new to the model"
    return ""


def count_kinds(cells: Iterable[str]) -> Counter[str]:
    """How many threads have each kind of note, from a table's `notes` column."""
    return Counter(note.partition(":")[0] for cell in cells if cell for note in cell.split(SEPARATOR))
