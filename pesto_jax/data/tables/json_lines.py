"""JSON Lines."""

import json
import re
from collections.abc import Iterator
from io import TextIOWrapper
from itertools import islice
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.json

from pesto_jax.data.tables.sheet import Hints, Kind, Sheet, as_text
from pesto_jax.data.tables.values import from_arrow, from_values
from pesto_jax.errors import PestoError

_BATCH = 2000


def read_json(data: pa.Buffer, file: str, kind: Kind, hints: Hints) -> Sheet:
    """An object on each line, or one array of objects. A key that an object lacks is an empty cell."""
    is_array = bool(re.match(rb"\s*\[", data))
    if not is_array and (sheet := _read_regular(data, file, kind, hints)) is not None:
        return sheet
    row_format = "item {}" if is_array else "line {}"
    records = _array(data, file) if is_array else _lines(data, file)
    batches: list[tuple[int, dict[str, pa.Array]]] = []
    keys: dict[str, None] = {}
    rows = 0
    while batch := list(islice(records, _BATCH)):
        for row, record in enumerate(batch, rows + 1):
            if not isinstance(record, dict):
                raise PestoError(
                    f"{file}, {row_format.format(row)}: {str(record)[:80]!r} is not an object. "
                    'Write each row as one, such as {"text": "..."}.'
                )
        present = sorted(set().union(*batch))
        keys |= dict.fromkeys(present)
        wanted = {present[place] for places in hints.match(present, kind).values() for place in places}
        # An alias may stand in for a column that only a later batch shows, so each key is kept under its own name.
        cells = {key: from_values([record.get(key) for record in batch], key, file) for key in wanted}
        batches.append((len(batch), cells))
        rows += len(batch)
    headings, columns = list(keys), {}
    for name, place in hints.choose(headings, kind, file).items():
        parts = [cells.get(headings[place], pa.nulls(size)) for size, cells in batches]
        types = {part.type for part in parts} - {pa.null()}
        same = types.pop() if len(types) == 1 else None
        columns[name] = pa.concat_arrays([as_text(part) if same is None else part.cast(same) for part in parts])
    return Sheet(file, columns, np.arange(rows) + 1, row_format)


def _read_regular(data: pa.Buffer, file: str, kind: Kind, hints: Hints) -> Sheet | None:
    """Arrow is three times as fast, for a large file of flat objects with no blank line and one type in each column."""
    head = list(islice(_lines(data, file), _BATCH))
    if len(head) < _BATCH or not all(isinstance(record, dict) for record in head):
        return None
    # Arrow would make a column of every key at any depth, and some objects have ids for keys.
    if any(isinstance(value, dict | list) for record in head for value in record.values()):
        return None
    try:
        table = pyarrow.json.read_json(data, pyarrow.json.ReadOptions(block_size=2**22))
        table.validate(full=True)
    except pa.ArrowException:
        return None
    characters = np.frombuffer(data, np.uint8)[:-1]
    if len(table) != 1 + sum(np.count_nonzero(part == ord("\n")) for part in np.array_split(characters, 256)):
        return None
    for name, found in hints.match(table.column_names, kind).items():
        guessed = table.schema[found[0]].type
        if (pa.types.is_floating(guessed) and name.endswith("_id")) or (
            pa.types.is_timestamp(guessed) and not name.endswith("created_at")
        ):
            return None
    places = hints.choose(table.column_names, kind, file)
    columns = {name: from_arrow(table[place], name, file) for name, place in places.items()}
    return Sheet(file, columns, np.arange(len(table)) + 1, "line {}")


def _array(data: pa.Buffer, file: str) -> Iterator[Any]:
    try:
        return iter(json.loads(data.to_pybytes()))
    except (ValueError, RecursionError) as error:
        raise PestoError(f"{file} is not JSON: {error}. Mend it, or write one object on each line.") from error


def _lines(data: pa.Buffer, file: str) -> Iterator[Any]:
    for number, line in enumerate(TextIOWrapper(pa.BufferReader(data), "utf-8"), 1):
        try:
            yield orjson.loads(line)
        except orjson.JSONDecodeError:
            try:
                yield {} if line.isspace() else json.loads(line)  # which takes the NaN that Python writes
            except (ValueError, RecursionError) as error:
                raise PestoError(
                    f"{file}, line {number}: {line.strip()[:80]!r} is not JSON "
                    f"({getattr(error, 'msg', error)}). Each line must be one whole object: mend or delete it."
                ) from error
