"""Flags from a function's signature, and a mistake in them as one line."""

import argparse
import dataclasses
import difflib
import functools
import inspect
import io
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr
from typing import Any, Literal, NoReturn, get_args, get_origin, get_type_hints

import tyro

from pesto_jax.cli.terminal import MISTYPED, say
from pesto_jax.config import check_name
from pesto_jax.errors import PestoError


def call(command: Callable[..., Any], arguments: Sequence[str]) -> None:
    @functools.wraps(command)
    def bind(*positional: Any, **named: Any) -> Callable[[], Any]:
        return functools.partial(command, *positional, **named)

    config = (tyro.conf.OmitArgPrefixes,)
    prog = f"pesto {command.__name__}"
    try:
        with redirect_stderr(io.StringIO()):  # tyro draws its errors as boxes, and has no public way to read them
            bound = tyro.cli(bind, args=arguments, prog=prog, use_underscores=True, config=config)
    except SystemExit as stop:
        if not stop.code:
            raise
        say(f"pesto: {_mistake(command, arguments, stop)} See {prog} --help.")
        sys.exit(MISTYPED)
    bound()


def _mistake(command: Callable[..., Any], arguments: Sequence[str], error: BaseException | None) -> str:
    try:
        _check(command, arguments)
    except PestoError as found:
        return str(found)
    while error and not isinstance(error, PestoError):  # a setting's own check, which tyro caught
        error = error.__context__
    return str(error or "These flags cannot be read.")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise PestoError(f"{message[0].upper()}{message[1:]}.")


def _check(command: Callable[..., Any], arguments: Sequence[str]) -> None:
    parser, flags = _Parser(add_help=False, allow_abbrev=False), {}
    for parameter in _parameters(command):
        name, kind, default = parameter.name, parameter.annotation, parameter.default
        if parameter.kind is parameter.POSITIONAL_ONLY:
            parser.add_argument(name.upper())
        elif kind is bool:
            for flag in f"--{name}", f"--no_{name}":
                flags[flag] = kind
                parser.add_argument(flag, action="store_const", const=None)
        else:
            flags[flag := f"--{name}"] = kind
            parser.add_argument(flag, required=default is parameter.empty)
    typed = []
    for argument in arguments:
        flag, equals, value = argument.partition("=")
        if dashed := re.fullmatch(r"(-+)([A-Za-z][\w-]*)", flag):
            bare = dashed[2].replace("-", "_")
            if (flag := dashed[1] + bare) not in flags:
                guess = difflib.get_close_matches(bare, [known[2:] for known in flags], n=1)
                raise PestoError(f"There is no flag {flag}." + (f" Did you mean --{guess[0]}?" if guess else ""))
        typed.append(flag + equals + value)
    for name, value in vars(parser.parse_args(typed)).items():
        if value is not None and f"--{name}" in flags:
            _check_value(name, value, flags[f"--{name}"])


def _parameters(function: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    kinds = get_type_hints(function)
    for name, parameter in inspect.signature(function).parameters.items():
        if dataclasses.is_dataclass(kinds[name]):
            yield from _parameters(type(parameter.default))
        else:
            yield parameter.replace(annotation=kinds[name])


def _check_value(name: str, value: str, kind: Any) -> None:
    if type(None) in get_args(kind):
        if value == "None":
            return
        kind = get_args(kind)[0]
    if get_origin(kind) is Literal:
        check_name(name, value, get_args(kind))
    elif kind in (int, float):
        try:
            kind(value)
        except ValueError:
            raise PestoError(f"--{name} takes a {'whole ' * (kind is int)}number, not {value!r}.") from None
