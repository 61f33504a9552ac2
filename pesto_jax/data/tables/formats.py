"""From a file or a DataFrame to a Sheet."""

import codecs
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from pesto_jax.data.schema import TEXT
from pesto_jax.data.tables.delimited import read_delimited
from pesto_jax.data.tables.json_lines import read_json
from pesto_jax.data.tables.sheet import Hints, Kind, Sheet, as_one_cell, log
from pesto_jax.data.tables.values import from_arrow, from_values
from pesto_jax.errors import PestoError

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_JSON = (".jsonl", ".ndjson", ".json")
SUFFIXES = (".csv", ".tsv", ".txt", *_JSON, ".parquet")
# What spreadsheets save in: Unicode, and the code pages of Windows.
_CODE_PAGES = (874, 932, 936, 949, 950, *range(1250, 1259))
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", *(f"cp{page}" for page in _CODE_PAGES))


def is_table(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in SUFFIXES


def read_sheet(source: TableSource, kind: Kind, hints: Hints) -> Sheet:
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, f"the {kind.name} DataFrame", kind, hints).without_empty_rows()
    path = Path(source).expanduser()
    if not is_table(path):
        problem = f"is not a file that ends in {', '.join(SUFFIXES)}" if path.exists() else "does not exist"
        raise PestoError(f"The {kind.name} table {path} {problem}.")
    if path.suffix.lower() == ".parquet":
        return _from_parquet(path, kind, hints).without_empty_rows()
    data = _as_utf8(path, hints.encoding)
    data = data[3:] if data[:3].to_pybytes() == codecs.BOM_UTF8 else data
    if not re.search(rb"\S", data):
        raise PestoError(f"{path} is empty.")
    read = read_json if path.suffix.lower() in _JSON else read_delimited
    return read(data, str(path), kind, hints).without_empty_rows()


def _as_utf8(path: Path, encoding: str | None) -> pa.Buffer:
    data = path.read_bytes()
    if not encoding:
        with suppress(pa.ArrowInvalid):  # Arrow checks UTF-8 in place, many times faster than decoding it
            return as_one_cell(pa.py_buffer(data)).cast(TEXT).buffers()[2]
        import chardet

        encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
        if not encoding.lower().startswith("utf"):
            log.warning("%s is not UTF-8, and is read as %s. If that is wrong, give --encoding.", path, encoding)
    try:
        return pa.py_buffer(data.decode(encoding).encode())
    except LookupError as error:
        raise PestoError(f"There is no encoding {encoding!r}. Give one such as utf-8 or cp1252.") from error
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise PestoError(
            f"{path}, line {line}: {error.object[error.start : error.end]!r} is not text in {encoding}. "
            'Save the table as "CSV UTF-8", or name its encoding with --encoding.'
        ) from error


def _from_frame(frame: pd.DataFrame, file: str, kind: Kind, hints: Hints) -> Sheet:
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    columns = {}
    for name, place in hints.choose(list(map(str, frame.columns)), kind, file).items():
        column = frame.iloc[:, place]
        if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
            columns[name] = from_values(column.astype(object).where(column.notna(), None).tolist(), name, file)
        else:
            columns[name] = from_arrow(pa.array(column, from_pandas=True), name, file)
    return Sheet(file, columns, np.arange(len(frame)), "iloc[{}]")


def _from_parquet(path: Path, kind: Kind, hints: Hints) -> Sheet:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            headings = file.schema_arrow.names
            places = hints.choose(headings, kind, str(path))
            table = file.read(list({headings[place] for place in places.values()}))
        columns = {name: from_arrow(table[headings[place]], name, str(path)) for name, place in places.items()}
    except (pa.ArrowException, OSError) as error:
        raise PestoError(f"{path} cannot be read as Parquet: {str(error).rstrip('.')}. Write it again.") from error
    return Sheet(str(path), columns, np.arange(len(table)) + 1)
