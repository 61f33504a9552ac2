"""The JSON values in a file: one, one a line, or several end to end, as `curl >>` and `jq` leave them."""

import gzip
import io
import json
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import orjson

from pesto_jax.data import lenient_json, limits


def open_text(file: Path, errors: str = "strict") -> io.TextIOWrapper:
    stream = gzip.GzipFile(file) if file.suffix.lower() == ".gz" else file.open("rb")
    try:
        return io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), errors)
    except BaseException:
        stream.close()
        raise


def documents(file: Path) -> Generator[tuple[int, Any], None, None]:
    """Each value and the line that it starts on. JSON Lines are read a line at a time."""
    with open_text(file) as stream:
        if isinstance(stream.buffer, gzip.GzipFile):
            most = limits.unpacked_bytes(file.stat().st_size)
            if stream.buffer.seek(most + 1) > most:
                raise ValueError(f"it unpacks to more than {most:,} bytes, the limit for a file of its size")
            stream.buffer.seek(0)
        for number, line in enumerate(stream, 1):
            if line.isspace():
                continue
            try:
                value = orjson.loads(line)
            except orjson.JSONDecodeError:
                yield from _end_to_end(line + stream.read(), number)
            else:
                yield number, value


def _end_to_end(text: str, line: int) -> Iterator[tuple[int, Any]]:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    else:
        yield line, value
        return
    first, counted = line, 0
    try:
        for start, value in lenient_json.values(text):
            line, counted = line + text.count("\n", counted, start), start
            yield line, value
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {first + error.lineno - 1}, column {error.colno} is not JSON ({error.msg.removesuffix(' at')}). "
            "If the file was cut short, fetch it again or delete its last line"
        ) from None
