"""Columns that already have types, from JSON, Parquet or pandas, as a Sheet holds them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from pesto_jax.data.schema import TEXT
from pesto_jax.errors import PestoError


def from_values(values: Sequence[Any], name: str, file: str) -> pa.Array:
    """Values of several types become text, since Arrow would put a long id among floats through a float."""
    types = set(map(type, values)) - {type(None)}
    if types & {list, dict, tuple, set, np.ndarray}:
        raise _nested(name, file)
    try:
        if len(types) < 2:
            return pa.array(values, TEXT if types == {str} else None, from_pandas=True)
    except (OverflowError, UnicodeEncodeError, pa.ArrowException):
        pass
    return pa.array(map(_spelled, values), TEXT)


def _spelled(value: Any) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value)) if abs(float(value)) < 2**53 else np.format_float_scientific(value)
    return str(value).encode(errors="replace").decode()  # half an emoji, from a text cut short, becomes "?"


def from_arrow(column: pa.Array | pa.ChunkedArray, name: str, file: str) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type):
        raise _nested(name, file)
    if pa.types.is_string(column.type) or pa.types.is_binary(column.type):
        column = column.cast(TEXT)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _nested(name: str, file: str) -> PestoError:
    return PestoError(f"{file}: {name} holds lists or objects. Give each row one value, or rename the column.")
