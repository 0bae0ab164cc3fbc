"""Coordinates for line charts, on a square of 100 by 100 that the page stretches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

Series = Sequence[float | None]


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    ticks: list[float]

    def path(self, series: Series) -> str:
        """A gap where a value is missing, and a dot for one that stands alone."""
        commands, drawing = [], False
        for place, value in enumerate(series):
            if value is not None:
                x = 100 * place / (len(series) - 1) if len(series) > 1 else 50
                point = f"{x:.2f},{100 * (self.high - value) / (self.high - self.low):.2f}"
                commands.append(f"L{point}" if drawing else f"M{point}h0")
            drawing = value is not None
        return "".join(commands)


def scale(many: Sequence[Series]) -> Scale:
    """Round limits that take in all the values, and 0."""
    values = [0.0, *(value for series in many for value in series if value is not None)]
    span = max(max(values) - min(values), 1e-6)
    magnitude = 10 ** math.floor(math.log10(span / 4))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= span / 5)
    first = math.floor(min(values) / step)
    last = max(math.ceil(max(values) / step), first + 1)
    return Scale(first * step, last * step, [count * step for count in range(last, first - 1, -1)])
