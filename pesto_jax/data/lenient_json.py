"""The JSON that orjson refuses and people still have: NaN, half an emoji, values end to end, and long reply chains."""

import json
import json.scanner
import re
import sys
import threading
from collections.abc import Iterator
from typing import Any

from pesto_jax.data import limits

_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_ESCAPE = re.compile(r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(?P<half>u[dD][89a-fA-F]\w\w))")
_FAST, _DEEP = (json.JSONDecoder(parse_constant=lambda _: None) for _ in range(2))
# Python's own calls take no room on the C stack, so this scanner can go as deep as the recursion limit lets it.
_DEEP.scan_once = json.scanner.py_make_scanner(_DEEP)  # type: ignore[attr-defined]
_RAISING_THE_LIMIT = threading.Lock()


def values(text: str) -> Iterator[tuple[int, Any]]:
    """Each value and where it starts. NaN is None, and half an emoji, from a text that was cut short, is "?"."""
    text, end = _ESCAPE.sub(lambda escape: r"\u003f" if escape["half"] else escape[0], text), 0
    while found := _NOT_SPACE.search(text, end):
        try:
            value, end = _FAST.raw_decode(text, found.start())
        except RecursionError:
            value, end = _deep_value(text, found.start())
        yield found.start(), value


def loads(text: str) -> Any:
    found = values(text)
    if (first := next(found, None)) is None:
        raise ValueError("it is empty")
    for start, _ in found:
        raise json.JSONDecodeError("Extra data", text, start)
    return first[1]


def _deep_value(text: str, start: int) -> tuple[Any, int]:
    with _RAISING_THE_LIMIT:
        usual = sys.getrecursionlimit()
        sys.setrecursionlimit(usual + 2 * limits.JSON_LEVELS)  # two calls a level
        try:
            return _DEEP.raw_decode(text, start)
        except json.JSONDecodeError as error:
            fault: ValueError = error.with_traceback(None)  # which would list every level
        except RecursionError:
            fault = ValueError(f"it nests deeper than the limit of {limits.JSON_LEVELS:,} levels")
        finally:
            sys.setrecursionlimit(usual)
    raise fault
