"""The jackknife: how far a figure moves when one block of the rows is left out.

It only needs the figure for any set of rows, so it serves every metric. Whole clusters are dealt into the blocks at
random. That adds noise, most of which is taken out again with the rows' own losses, whose variance is known exactly.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.protocol.wire.columns import Array

Floats = NDArray[np.float64]

MOST_PASSES, USUAL_PASSES, FEWEST_PASSES = 100, 20, 4  # over each answer
PASSED_VALUES = 3_000_000  # of one answer, in all passes together
BLOCKS_OF_PARTS = 40
FEWEST_STRETCHES = 5


class Spread(NamedTuple):
    variance: Floats
    freedom: Floats  # the degrees of freedom of that estimate


class Blocks:
    """A unit is a cluster, or else a row. A large answer is cut into parts, and each has a jackknife of its own."""

    def __init__(self, rows: int, clusters: Array | None, values_a_row: int, in_time: bool) -> None:
        self.rows, self.in_time = rows, in_time
        self._unit_of = np.arange(rows) if clusters is None else np.unique(clusters, return_inverse=True)[1]
        self._sizes = np.bincount(self._unit_of)
        self.units = len(self._sizes)
        # A few large clusters among small ones say no more than a few clusters do.
        # How few depends on how alike a cluster's rows are, so this is the mean of the two extremes.
        weights = self._sizes.astype(np.float64), np.square(self._sizes, dtype=np.float64)
        self.freedom = max(1.0, sum(float(one.sum() ** 2 / (one @ one)) for one in weights) / 2 - 1)
        passes = min(MOST_PASSES, max(FEWEST_PASSES, PASSED_VALUES // (rows * values_a_row)))
        count = min(self.units, passes if passes >= USUAL_PASSES else BLOCKS_OF_PARTS)
        parts = 1 if passes >= USUAL_PASSES else max(1, count // passes)
        self._block_of = (np.random.default_rng(0).permutation(self.units) % count)[self._unit_of]
        self._parts = np.array_split(np.arange(count), parts)
        self._count, self._block_freedom = count, count - parts

    def moves(self, figures: Callable[[NDArray[np.intp]], Floats]) -> Floats:
        """For each figure of a set of rows, along a new last axis: terms whose squares add up to its variance."""
        moves = []
        for blocks in self._parts:
            rows = np.flatnonzero((blocks[0] <= self._block_of) & (self._block_of <= blocks[-1]))
            whole, block_of = figures(rows), self._block_of[rows]
            for block in blocks:
                rest = rows[block_of != block]
                scale = math.sqrt(len(rest) * len(rows)) / self.rows
                moves.append((whole - figures(rest)) * scale if len(rest) else 0 * whole)
        found = np.stack(moves, axis=-1)
        return np.where(np.isnan(found), 0.0, found)  # a figure may be undefined without some rows

    def unit_sums(self, losses: Floats) -> Floats:
        """`losses` has a row for each model."""
        if self.units == self.rows:
            return losses
        return np.array([np.bincount(self._unit_of, own) for own in losses])

    def unit_moves(self, sums: Floats) -> Floats:
        """As `moves`, for the mean loss, with each unit left out by itself."""
        moves: Floats = sums - sums.sum(axis=1, keepdims=True) / self.rows * self._sizes
        moves /= np.sqrt(self.rows * np.maximum(1, self.rows - self._sizes))
        return moves

    def spread(self, moves: Floats, loss_moves: Floats, loss_variance: Floats) -> Spread:
        """Of figures with these moves. The last two are of the mean loss that goes with each figure."""
        variance = np.square(moves).sum(axis=-1)
        if self._count == self.units:
            return Spread(variance, np.full_like(variance, min(self.freedom, max(1, self._block_freedom))))
        slope = np.nan_to_num((moves * loss_moves).sum(axis=-1) / np.square(loss_moves).sum(axis=-1))
        left = self._block_freedom - 1
        rest = np.square(moves - slope[..., None] * loss_moves).sum(axis=-1) * (left + 1) / left
        variance = slope**2 * loss_variance + rest
        # Satterthwaite's rule. The second term is for the noise of the slope.
        share = np.nan_to_num(rest / variance)
        noise = (share**2 + 2 * share * (1 - share)) / left
        return Spread(variance, np.minimum(self.freedom, 1 / noise))


def stretches(moments: Array) -> NDArray[np.intp]:
    """Clusters for rows in time. One week's errors go on in the next, so a cluster is a run of moments."""
    distinct, ranks = np.unique(moments, return_inverse=True)
    count = min(len(distinct), max(FEWEST_STRETCHES, math.isqrt(len(distinct))))
    return ranks * count // len(distinct)


def neighbour_factor(moves: Floats) -> Floats:
    """By how much a variance grows, since the errors at the end of one stretch go on in the next.

    `moves` has the stretches in order along its last axis, and sums to 0 there. That alone makes the correlation of
    neighbours -1 / (stretches - 1), which is added back. The factor is never below 1.
    """
    if moves.shape[-1] < 2:
        return np.ones(moves.shape[:-1])
    alike = (moves[..., 1:] * moves[..., :-1]).mean(axis=-1) / np.square(moves).mean(axis=-1)
    return np.asarray(1 + 2 * np.nan_to_num(alike + 1 / (moves.shape[-1] - 1)).clip(0))
