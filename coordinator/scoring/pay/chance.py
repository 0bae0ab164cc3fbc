"""How high a task score luck alone can reach.

A task score is a weighted sum over rows, with weights v, so its deviation by luck is about ‖v‖. Only
‖v‖² is carried along; the entries themselves matter only for rows that return.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
FORGOTTEN_BELOW = 0.001


@dataclass(frozen=True)
class Luck:
    rows: float = 0.0  # ‖v‖²
    noise: float = 0.0  # the variance that privacy noise has added

    def after(self, smoothing: float, rows: int, carried: float = 0.0, noise: float = 0.0) -> "Luck":
        """`carried` is the sum of v over this round's rows, and `noise` a deviation in units of skill."""
        kept = 1 - smoothing
        return Luck(
            kept**2 * self.rows + 2 * kept * smoothing / rows * carried + smoothing**2 / rows,
            kept**2 * self.noise + (smoothing * noise) ** 2,
        )

    def threshold(self, luck_sigmas: float) -> float:
        return luck_sigmas * math.sqrt(self.rows + self.noise)


def remembered(earlier: Iterable[tuple[Keys, float]]) -> Iterator[tuple[Keys, float]]:
    """Of earlier rounds' keys and smoothing, newest first, those that still count."""
    kept = 1.0
    for keys, smoothing in earlier:
        yield keys, smoothing
        kept *= 1 - smoothing
        if kept < FORGOTTEN_BELOW:
            break


def carried_weight(keys: Keys, earlier: Iterable[tuple[Keys, float]]) -> float:
    """The sum of v over `keys`, from the scored keys and smoothing of earlier rounds, newest first."""
    ordered, total, kept = np.sort(keys), 0.0, 1.0
    for past, smoothing in remembered(earlier):
        places = np.searchsorted(ordered, past) % len(ordered)
        total += kept * smoothing / len(past) * int(np.count_nonzero(ordered[places] == past))
        kept *= 1 - smoothing
    return total


def eventual_threshold(luck_sigmas: float, smoothing: float, rows: int, pool: int | None = None) -> float:
    """Where the threshold settles, on fresh rows or on a `pool` of rows that return."""
    fresh = smoothing / (2 - smoothing) / rows
    return luck_sigmas * math.sqrt(max(fresh, 1 / pool) if pool else fresh)
