"""CSV whose cells a spreadsheet never runs as formulas, by an escape that can be undone."""

import os
from typing import IO

import pandas as pd

# An apostrophe goes before a formula's first character, and before any apostrophes that already stand there.
_FORMULA = r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])"


def escape(cells: pd.Series) -> pd.Series:
    return cells.str.replace(f"^({_FORMULA})", r"'\1", regex=True)


def unescape(cells: pd.Series) -> pd.Series:
    return cells.str.replace(f"^'({_FORMULA})", r"\1", regex=True)


def write_csv(
    table: pd.DataFrame, target: str | os.PathLike[str] | IO[str], *, header: bool = True, sep: str = ","
) -> None:
    text = {name: escape(column) for name, column in table.items() if pd.api.types.infer_dtype(column) == "string"}
    table.assign(**text).to_csv(target, index=False, header=header, sep=sep)
