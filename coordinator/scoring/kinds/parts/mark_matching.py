"""Pairing an answer's marks with the true ones of the same row and class. Each true mark is found at most once."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.marks import MarkTable
from meritnet.protocol import limits
from meritnet.protocol.wire.columns import Array

Floats = NDArray[np.float64]
PAIRS_AT_ONCE = 500_000


class Matches(NamedTuple):
    hits: NDArray[np.bool_]  # by threshold, and then by mark of the answer
    turn: NDArray[np.intp]  # of each mark among those of its row and class, from 0
    found: NDArray[np.bool_] | None  # by true mark, at the first threshold


def match(
    answer: MarkTable,
    truth: MarkTable,
    closeness: Callable[[Floats, Floats], Array],
    thresholds: Floats,
    priority: Floats,
) -> Matches:
    """The marks take turns by `priority`. Each takes the closest true mark that is free and reaches the threshold.

    Ties go as in COCO's evaluation: the earlier mark has its turn first, and takes the later true mark.
    """
    groups = _groups(answer)
    order = np.lexsort((-priority, groups))
    turn = np.empty(len(order), np.intp)
    turn[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    given, true, close = _pairs(answer, truth, closeness, thresholds.min())
    order = np.lexsort((-true, -close, given, turn[given]))
    given, true, close = given[order], true[order], close[order]
    hits, taken = (np.zeros((len(thresholds), len(one.row)), bool) for one in (answer, truth))
    # Marks with the same turn are in different rows or classes, so they can all choose at once.
    for low, high in itertools.pairwise([*_starts(turn[given]), len(given)]):
        is_free = (close[low:high] >= thresholds[:, None]) & ~taken[:, true[low:high]]
        choices = np.where(is_free, np.arange(low, high), high)
        first = np.minimum.reduceat(choices, _starts(given[low:high]), axis=1)
        levels, chosen = np.nonzero(first < high)[0], first[first < high]
        hits[levels, given[chosen]] = taken[levels, true[chosen]] = True
    return Matches(hits, turn, taken[0])


def box_overlaps(first: Floats, second: Floats) -> Floats:
    """Intersection over union. The last axis has x, y, width and height."""
    (x, y, width, height), (u, v, across, down) = np.moveaxis(first, -1, 0), np.moveaxis(second, -1, 0)
    shared = (np.minimum(x + width, u + across) - np.maximum(x, u)).clip(0)
    shared *= (np.minimum(y + height, v + down) - np.maximum(y, v)).clip(0)
    union = width * height + across * down - shared
    return np.asarray(np.divide(shared, union, out=np.zeros_like(shared), where=(shared > 0) & (union > 0)))


def _groups(marks: MarkTable) -> Array:
    return marks.row * (limits.MAX_CLASSES + 1) + np.maximum(marks.code, -1)


def _starts(values: Array) -> NDArray[np.intp]:
    """Of each run of equal values."""
    return np.flatnonzero(np.diff(values, prepend=-1))


def _pairs(
    answer: MarkTable, truth: MarkTable, closeness: Callable[[Floats, Floats], Array], least: float
) -> list[Array]:
    """Of the pairs that are close enough: the answer's marks, the true ones, and how close they are."""
    order = np.argsort(groups := _groups(truth), kind="stable")
    low, high = (np.searchsorted(groups[order], _groups(answer), side) for side in ("left", "right"))
    sizes, parts = high - low, []
    for marks in np.split(np.arange(len(sizes)), _starts(np.cumsum(sizes) // PAIRS_AT_ONCE)[1:]):
        own = sizes[marks]
        given = np.repeat(marks, own)
        true = order[np.repeat(low[marks] - (np.cumsum(own) - own), own) + np.arange(len(given))]
        close = np.asarray(closeness(answer.place[given], truth.place[true]), np.float64)
        parts.append([one[close >= least] for one in (given, true, close)])
    return [np.concatenate(part) for part in zip(*parts, strict=True)]
