"""From a file or a DataFrame to a Sheet."""

import codecs
import json
import os
import re
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from pesto_jax.data.tables.delimited import read_delimited
from pesto_jax.data.tables.json_lines import read_json
from pesto_jax.data.tables.sheet import FOLLOWS_TABLE, Hints, Kind, Sheet, check_size
from pesto_jax.data.tables.values import from_arrow, from_values
from pesto_jax.errors import PestoError

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_JSON = (".jsonl", ".ndjson", ".json")
SUFFIXES = (".csv", ".tsv", ".txt", *_JSON, ".parquet")


def is_table(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in SUFFIXES


def read_sheet(source: TableSource, kind: Kind, hints: Hints) -> Sheet:
    sheet = _read(source, kind, hints).without_empty_rows()
    if not len(sheet) and kind is not FOLLOWS_TABLE:
        raise PestoError(f"{sheet.file} holds no {kind.name}: there are no rows below its header.")
    return sheet


def _read(source: TableSource, kind: Kind, hints: Hints) -> Sheet:
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, f"the {kind.name} DataFrame", kind, hints)
    path = Path(source).expanduser()
    if not is_table(path):
        problem = f"is not a file that ends in {', '.join(SUFFIXES)}" if path.exists() else "does not exist"
        raise PestoError(f"The {kind.name} table {path} {problem}.")
    if path.suffix.lower() == ".parquet":
        from pesto_jax.data.tables.parquet import read_parquet

        return read_parquet(path, kind, hints)
    check_size(path, path.stat().st_size)
    data = _as_utf8(path, hints.encoding)
    if not re.search(rb"\S", data):
        raise PestoError(f"{path} is empty.")
    read = read_json if path.suffix.lower() in _JSON else read_delimited
    return read(data, str(path), kind, hints)


def _as_utf8(path: Path, encoding: str | None) -> pa.Buffer:
    """A piece at a time, since Python's text of a whole file with one emoji takes four bytes a letter."""
    data = bytearray()
    try:
        with path.open("rb") as file:
            pieces = iter(lambda: file.read(2**18), b"")
            for text in codecs.iterdecode(pieces, encoding or json.detect_encoding(file.peek(4)[:4])):
                data += str.encode(text)
        return pa.py_buffer(data)[len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8) :]
    except UnicodeDecodeError as error:
        line = data.count(b"\n") + error.object.count(b"\n", 0, error.start) + 1
        raise PestoError(
            f"{path}, line {line}: {error.object[error.start : error.end]!r} is not text in {encoding or 'Unicode'}. "
            'Save the table as "CSV UTF-8", or name its encoding, as in --encoding=cp1252.'
        ) from error
    except (LookupError, TypeError, ValueError) as error:
        raise PestoError(f"{path} cannot be read as {encoding!r}. Give an encoding such as cp1252.") from error


def _from_frame(frame: pd.DataFrame, file: str, kind: Kind, hints: Hints) -> Sheet:
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    columns = {}
    for name, place in hints.choose(list(map(str, frame.columns)), kind, file).items():
        column = frame.iloc[:, place]
        if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
            columns[name] = from_values(column.astype(object).where(column.notna(), None).tolist(), name, file)
        else:
            columns[name] = from_arrow(column, name, file)
    return Sheet(file, columns, np.arange(len(frame)), "iloc[{}]")
