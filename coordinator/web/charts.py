"""What the macros of `charts.html` draw, and its coordinates, on a square of 100 by 100 that the page stretches."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

Series = Sequence[float | None]
COLOURS = 6  # that the styles have for lines
SHADES = 5  # and for the cells of a table, on each side of 0


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    ticks: list[float]

    def share(self, value: float) -> float:
        """From 0 at the low end to 100 at the high one."""
        return round(100 * min(1, max(0, (value - self.low) / (self.high - self.low))), 2)

    def shares(self, values: Iterable[float]) -> list[float]:
        return list(map(self.share, values))

    def down(self, value: float) -> float:
        return round(100 - self.share(value), 2)

    def path(self, series: Series, across: Sequence[float] = ()) -> str:
        """A gap where a value is missing, and a dot for one that stands alone. By default they are evenly spaced."""
        commands, drawing, last = [], False, len(series) - 1
        for place, value in enumerate(series):
            if value is not None:
                x = across[place] if across else 100 * place / last if last else 50
                point = f"{x:.2f},{100 * (self.high - value) / (self.high - self.low):.2f}"
                commands.append(f"L{point}" if drawing else f"M{point}h0")
            drawing = value is not None
        return "".join(commands)


def scale(many: Sequence[Series]) -> Scale:
    """Round limits that take in all the values, and 0."""
    return fitted([0.0, *(value for series in many for value in series)])


def fitted(given: Iterable[float | None], least_step: float = 0) -> Scale:
    """Round limits that take in all the values."""
    values = [value for value in given if value is not None] or [0.0]
    low, high = min(values), max(values)
    span = max(high - low, 1e-6 * abs(high)) if high > low else abs(high) / 10 or 1
    magnitude = 10 ** math.floor(math.log10(span / 4))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= span / 5)
    step = max(step, least_step)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    if first == last:  # one value, which may be the most that there can be
        first, last = (first - 1, last) if first > 0 else (first, last + 1)
    return Scale(first * step, last * step, [count * step for count in range(last, first - 1, -1)])


def rounds_axis(rounds: Sequence[int]) -> Scale:
    """From the first round to the last, with no margin."""
    low, high = min(rounds), max(rounds)
    if low == high:
        return Scale(low - 1, high + 1, [low])
    return Scale(low, high, [tick for tick in fitted(rounds, least_step=1).ticks if low <= tick <= high])


class Point(NamedTuple):
    x: float
    y: float
    hover: str


class Line(NamedTuple):
    name: str
    points: Sequence[Point | None]  # None breaks the line


class Plot(NamedTuple):
    x_label: str
    y_label: str
    x: Scale
    y: Scale
    lines: Sequence[Line]  # at most COLOURS
    marks: Sequence[Line] = ()  # single points, numbered
    has_diagonal: bool = False


def against_diagonal(
    x_label: str, y_label: str, models: Sequence[tuple[str, Iterable[Sequence[float]]]]
) -> Plot:
    """Each model has pairs of shares: what it said, and what happened."""
    lines = [
        Line(name, [Point(x, y, f"{name}: said {x:.1%}, and it was {y:.1%}") for x, y in pairs])
        for name, pairs in models[:COLOURS]
    ]
    return Plot(x_label, y_label, fitted([0, 1]), fitted([0, 1]), lines, has_diagonal=True)


def shade(share: float) -> str:
    """The class of a table's cell, for a share from -1 to 1."""
    level = min(SHADES, round(abs(share) * SHADES))
    return f"{'up' if share > 0 else 'down'}{level}" if level else ""
