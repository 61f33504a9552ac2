"""Flags from a function's signature."""

from collections.abc import Callable, Sequence
from typing import Any

import tyro


def call(command: Callable[..., Any], arguments: Sequence[str]) -> None:
    config = tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff
    tyro.cli(command, args=arguments, prog=f"pesto {command.__name__}", use_underscores=True, config=config)
