"""How high a task score can get by chance alone.

A task score is a weighted sum over rows. If v holds those weights, chance moves the score by about ‖v‖. Only
‖v‖² is carried from round to round. The weights themselves matter only for rows that are asked again.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from meritnet.coordinator.domain.keys import Keys, has_repeats
from meritnet.protocol.records.result import ChanceVariance

FORGOTTEN_BELOW = 0.001
FEW_KEYS = 1_000  # up to this many a round, one sort is quicker than a search in each round
NO_VARIANCE = ChanceVariance(rows=0.0, noise=0.0)


def next_variance(
    before: ChanceVariance,
    smoothing: float,
    rows: int,
    carried: float = 0.0,
    noise: float = 0.0,
    luck: float = 1.0,
) -> ChanceVariance:
    """`carried` is the sum of v over this round's rows. `noise` is a standard deviation, in units of skill.

    `luck` is above 1 where the paid metrics rest on a few of the rows, such as those of a rare class.
    """
    kept = 1 - smoothing
    return ChanceVariance(
        rows=kept**2 * before.rows
        + 2 * kept * smoothing / rows * carried * luck
        + smoothing**2 / rows * luck,
        noise=kept**2 * before.noise + (smoothing * noise) ** 2,
    )


def pay_threshold(variance: ChanceVariance, luck_sigmas: float) -> float:
    return luck_sigmas * math.sqrt(variance.rows + variance.noise)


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
    rounds = list(remembered(earlier))
    if len(keys) <= FEW_KEYS and not has_repeats(np.concatenate([keys, *(past for past, _ in rounds)])):
        return total
    for past, smoothing in rounds:
        places = np.searchsorted(ordered, past) % len(ordered)
        total += kept * smoothing / len(past) * int(np.count_nonzero(ordered[places] == past))
        kept *= 1 - smoothing
    return total


def eventual_threshold(luck_sigmas: float, smoothing: float, rows: int, pool: int | None = None) -> float:
    """Where the threshold settles, on fresh rows or on a `pool` of rows that return."""
    fresh = smoothing / (2 - smoothing) / rows
    return luck_sigmas * math.sqrt(max(fresh, 1 / pool) if pool else fresh)
