"""The JSON values in a file: one, one a line, or several end to end, as `curl >>` and `jq` leave them."""

import gzip
import io
import json
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import IO, Any

import orjson

_DEEPEST = 1024  # orjson's limit
_SPACE = re.compile(r"[\s\ufeff]*")
_LENIENT = json.JSONDecoder(parse_constant=lambda _: None)


def open_text(file: Path, errors: str = "strict") -> IO[str]:
    stream = gzip.GzipFile(file) if file.suffix.lower() == ".gz" else file.open("rb")
    try:
        return io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), errors)
    except BaseException:
        stream.close()
        raise


def documents(file: Path) -> Generator[tuple[int, Any], None, None]:
    """Each value and the line that it starts on. JSON Lines are read a line at a time."""
    with open_text(file) as stream:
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
    first, counted, start = line, 0, _skip_space(text, 0)
    while start < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = _LENIENT.raw_decode(text, start)
            # Encoding replaces half an emoji, which a text that was cut short can end in.
            value = orjson.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        except (RecursionError, orjson.JSONDecodeError):
            raise ValueError(
                f"line {line} nests deeper than the limit of {_DEEPEST:,} levels, about 500 replies on Bluesky. "
                "Fetch the thread in parts, with a smaller depth, and put them in one folder"
            ) from None
        except json.JSONDecodeError as error:
            raise ValueError(
                f"line {first + error.lineno - 1}, column {error.colno} is not JSON ({error.msg.removesuffix(' at')}). "
                "If the file was cut short, fetch it again or delete its last line"
            ) from None
        yield line, value
        start = _skip_space(text, end)


def _skip_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start
