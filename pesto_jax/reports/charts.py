"""Where the marks of a chart go. The templates draw them as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np


class Line(NamedTuple):
    name: str
    x: Sequence[float] | np.ndarray
    y: Sequence[float] | np.ndarray
    colour: int = 0  # one of the style sheet's six
    dashed: bool = False


@dataclass(frozen=True)
class Chart:
    """Each axis spans its ticks, which map values to their captions."""

    LEFT: ClassVar[int] = 44
    TOP: ClassVar[int] = 10
    BOTTOM: ClassVar[int] = 170

    lines: Sequence[Line]
    x_title: str
    x_ticks: dict[float, str]
    y_ticks: dict[float, str]
    right: int = 370

    def x(self, value: float) -> float:
        return _place(value, self.x_ticks, self.LEFT, self.right)

    def y(self, value: float) -> float:
        return _place(value, self.y_ticks, self.BOTTOM, self.TOP)

    def dots(self, line: Line) -> list[tuple[float, float]]:
        return [(self.x(x), self.y(y)) for x, y in zip(line.x, line.y, strict=True)]

    @property
    def legend(self) -> list[Line]:
        return list({line.name: line for line in self.lines}.values())


def _place(value: float, ticks: dict[float, str], start: int, end: int) -> float:
    low, high = min(ticks), max(ticks)
    return round(start + (end - start) * float(value - low) / ((high - low) or 1), 1)


PERCENT_TICKS = {share: f"{share:.0%}" for share in (0, 0.25, 0.5, 0.75, 1)}


def spread(count: int, most: int = 6) -> list[int]:
    """Up to `most` evenly spread positions below `count`, with the first and the last."""
    return np.unique(np.rint(np.linspace(0, count - 1, most)).astype(int)).tolist()
