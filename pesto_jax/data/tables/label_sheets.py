"""The sheets that `--to_label` writes, read beside other threads.

A sheet's row goes by its `sheet_id`, which is its thread's fingerprint behind a word. No spreadsheet rounds that, and
two weeks' threads do not share one, even where both weeks count from 1.
"""

import dataclasses

import numpy as np
import pandas as pd

from pesto_jax.threads import SHEET, SHEET_PREFIX, Threads


def sheet_ids(threads: Threads) -> list[str]:
    return [SHEET_PREFIX + fingerprint for fingerprint in threads.fingerprints()]


def with_sheets_joined(threads: Threads) -> Threads:
    """A row's label passes to its whole thread, where that is here too, and takes the other threads' spelling."""
    is_row = np.array([name.startswith(SHEET_PREFIX) for name in threads.ids], bool)
    if is_row.all() or not is_row.any():
        return threads
    rows, others = np.flatnonzero(is_row), np.flatnonzero(~is_row)
    spelling = {label.casefold(): label for label in set(threads.labels[others])}
    labels, splits = threads.labels.copy(), threads.table["split"].to_numpy(object, copy=True)
    labels[rows] = [spelling.get(label.casefold(), label) for label in labels[rows]]

    position_of = pd.Series(others, sheet_ids(threads[others])).groupby(level=0).first()
    whole = position_of.reindex(threads.ids[rows], fill_value=-1).to_numpy()
    passes = (whole >= 0) & (labels[rows] != "")
    labels[whole[passes]], splits[whole[passes]] = labels[rows[passes]], SHEET
    return renamed(threads, {"label": labels, "split": splits})[np.delete(np.arange(len(threads)), rows[whole >= 0])]


def renamed(threads: Threads, columns: dict[str, np.ndarray]) -> Threads:
    """With other labels, events or splits."""
    return dataclasses.replace(
        threads,
        table=threads.table.reset_index(drop=True).assign(**columns),
        decode=lambda at: dataclasses.replace(threads[at], **{name: values[at] for name, values in columns.items()}),
    )
