"""JSON Lines."""

import re
import reprlib
from collections.abc import Iterator
from io import TextIOWrapper
from itertools import islice
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.json

from pesto_jax.data import lenient_json
from pesto_jax.data.tables.sheet import Hints, Kind, Sheet, as_one_cell, as_text, matches
from pesto_jax.data.tables.values import from_arrow, from_values
from pesto_jax.errors import PestoError

_BATCH = 2000
_FLAT_LINE = r'(?:\{(?:"(?:[^"\\\n]|\\.)*"|[^"\[\]{}\n])*\})?[ \t\r]*'  # an object with none inside, or nothing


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
                    f"{file}, {row_format.format(row)}: {reprlib.repr(record)} is not an object. "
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
    """Arrow is faster, for a large file of flat objects with one type in each column."""
    # Arrow would make a column of every key at any depth, and some objects have ids for keys.
    if not matches(as_one_cell(data), rf"^{_FLAT_LINE}(?:\n{_FLAT_LINE})*$")[0]:
        return None
    head = list(islice(_lines(data, file), _BATCH))
    if len(head) < _BATCH or len(set().union(*head)) > _BATCH // 10:
        return None
    try:
        table = pyarrow.json.read_json(data, pyarrow.json.ReadOptions(block_size=2**22))
        table.validate(full=True)
    except pa.ArrowException:
        return None
    for name, found in hints.match(table.column_names, kind).items():
        guessed = table.schema[found[0]].type
        if (pa.types.is_floating(guessed) and name.endswith("_id")) or (
            pa.types.is_timestamp(guessed) and not name.endswith("created_at")
        ):
            return None
    places = hints.choose(table.column_names, kind, file)
    columns = {name: from_arrow(table[place], name, file) for name, place in places.items()}
    characters = np.frombuffer(data, np.uint8)
    starts = np.append(0, np.flatnonzero(characters[:-1] == ord("\n")) + 1)
    return Sheet(file, columns, np.flatnonzero(characters[starts] == ord("{")) + 1, "line {}")


def _array(data: pa.Buffer, file: str) -> Iterator[Any]:
    try:
        return iter(lenient_json.loads(str(data, "utf-8")))
    except ValueError as error:
        raise PestoError(f"{file} is not JSON: {error}. Mend it, or write one object on each line.") from error


def _lines(data: pa.Buffer, file: str) -> Iterator[Any]:
    for number, line in enumerate(TextIOWrapper(pa.BufferReader(data), "utf-8"), 1):
        try:
            yield {} if line.isspace() else orjson.loads(line)
        except orjson.JSONDecodeError:
            try:
                yield lenient_json.loads(line)
            except ValueError as error:
                raise PestoError(
                    f"{file}, line {number}: {line.strip()[:80]!r} is not JSON "
                    f"({getattr(error, 'msg', error)}). Each line must be one whole object: mend or delete it."
                ) from error
