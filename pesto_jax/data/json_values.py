"""The JSON values in a stream: one, one a line, or several end to end, as `curl >>` and `jq` leave them."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import orjson

from pesto_jax.data import limits
from pesto_jax.errors import PestoError

type Json = Any
type Values = Iterator[tuple[int, Json]]  # each with the line that it starts on

_BLOCK_CHARACTERS = 2**24
_NOT_SPACE = re.compile(r"[^\s\ufeff\0]")
# A text that was cut in the middle of an emoji ends in half a surrogate pair, which no UTF-8 file can hold.
_ESCAPE = re.compile(r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(?P<half>u[dD][89a-fA-F]\w\w))")
_ERROR_MARKS = ("error", "errors", "detail")
_ERROR_KEYS = (*_ERROR_MARKS, "title", "message", "reason", "status", "type", "__twarc")
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)  # unlike orjson, it takes NaN and long reply chains


def json_values(stream: IO[str], file: Path, repairs: Counter[str]) -> Values:
    """Where each line is a value, a few broken lines are counted and left out. A broken last line is an error."""
    whole, broken = 0, list[PestoError]()
    last_whole = last_broken = 0
    try:
        for number, line in enumerate(stream, 1):
            try:
                yield number, orjson.loads(line)
            except orjson.JSONDecodeError:
                try:
                    values = [(number, value) for _, _, value in _end_to_end(_without_half_emoji(line))]
                except json.JSONDecodeError as error:
                    if not whole or line.strip() in ("{", "["):
                        yield from _across_lines(line, stream, file, number)
                        break
                    broken.append(broken[0] if broken else _not_json(file, number, error))
                    last_broken, last_error = number, error
                    continue
                if not values:
                    continue
                yield from values
            whole, last_whole = whole + 1, number
    except RecursionError:
        raise PestoError(f"Cannot read {file}: its JSON nests deeper than Python can follow.") from None
    if last_broken > last_whole:
        raise _not_json(file, last_broken, last_error)
    if not limits.are_few(len(broken), whole):
        raise broken[0]
    repairs["lines that are not JSON, left out"] += len(broken)


def _across_lines(text: str, stream: IO[str], file: Path, line: int) -> Values:
    """Indented values, a block at a time. The block doubles while one value fills it, so the time stays linear."""
    ended = False
    while not ended:
        more = "".join(stream.readlines(max(len(text), _BLOCK_CHARACTERS)))
        text, ended = _without_half_emoji(text + more), not more
        first_line, done = line, 0
        try:
            for start, end, value in _end_to_end(text):
                yield line + text.count("\n", done, start), value
                line, done = line + text.count("\n", done, end), end
        except json.JSONDecodeError as error:
            if ended or _NOT_SPACE.search(text, error.pos):
                raise _not_json(file, first_line + error.lineno - 1, error) from None
        text = text[done:]


def _end_to_end(text: str) -> Iterator[tuple[int, int, Json]]:
    end = 0
    while found := _NOT_SPACE.search(text, end):
        value, end = _DECODER.raw_decode(text, found.start())
        yield found.start(), end, value


def _without_half_emoji(text: str) -> str:
    return _ESCAPE.sub(lambda escape: r"\u003f" if escape["half"] else escape[0], text)


def _not_json(file: Path, line: int, error: json.JSONDecodeError) -> PestoError:
    return PestoError(
        f"Cannot read {file}: line {line}, column {error.colno} is not JSON ({error.msg.removesuffix(' at')}). "
        "If the file was cut short, fetch it again or delete its last line."
    )


def value_in(file: Path) -> Json:
    """The one value of a small file in UTF-8."""
    content = file.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        return loads(content.decode())


def loads(text: str) -> Json:
    """One value, for a text that is read whole."""
    return _DECODER.decode(_without_half_emoji(text))


def flattened(values: Values) -> Values:
    """Each value that is no list, in order, from lists at any depth. An empty list stays."""
    for line, value in values:
        if not isinstance(value, list):
            yield line, value
            continue
        pending = [value]
        while pending:
            item = pending.pop()
            if isinstance(item, list) and item:
                pending += reversed(item)
            else:
                yield line, item


def without_errors(items: Values, file: Path, repairs: Counter[str]) -> Values:
    """Passes over the error responses that a script saved among its answers. There must be something else."""
    is_empty, cause = True, "it is empty"
    for line, item in items:
        if type(item) is dict and not item.keys().isdisjoint(_ERROR_MARKS) and (said := _error_in(item)):
            repairs["error responses, passed over"] += 1
            cause = f"it holds only the platform's error, {said[:200]!r}. Fetch it again, or remove it"
        else:
            is_empty = False
            yield line, item
    if is_empty:
        raise PestoError(f"Cannot read {file}: {cause}.")


def _error_in(item: Json) -> str:
    """What the platform said, unless this is an answer or a table's row that happens to have such a key."""
    others = item.keys() - _ERROR_KEYS
    has_content = any(item[key] and isinstance(item[key], list | dict) for key in others)
    if has_content or len(others) > 3 or not others.isdisjoint(("text", "body", "label")):
        return ""
    errors = item.get("errors")
    said = errors[0] if isinstance(errors, list) and errors and isinstance(errors[0], dict) else item
    return str(said.get("detail") or said.get("message") or said.get("error") or errors or "")
