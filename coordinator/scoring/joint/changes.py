"""Noticing that a node has changed its model, or the labels their scale. The past then says nothing."""

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.outliers import ROUND_FACTOR
from meritnet.protocol.wire.columns import Array

FEWEST_ROWS = 20  # on each side of a change
STANDARD_ERRORS = 4
SCALE_ROUNDS = 40  # the latest, among which a change of scale is sought
FACTOR, UNBOUNDED_FACTOR = 1.5, 3  # in its mean loss. That of a forecaster swings widely from week to week


def since_last_change(
    losses: Array, answered: NDArray[np.bool_], starts: Array, is_unbounded: bool
) -> NDArray[np.bool_]:
    """By node and row. Rows come newest first, and each earlier round begins at one of `starts`.

    A node's losses must have moved both by themselves and against the other nodes', since some rounds are hard for all.
    """
    losses, rows = losses * answered, losses.shape[1]
    if not len(starts := starts[(starts > 0) & (starts < rows)]):
        return np.ones(losses.shape, bool)

    def sums(values: Array) -> Array:
        """Those before each start, and those from it on."""
        running = np.cumsum(values * answered, axis=1)
        return np.array([running[:, starts - 1], running[:, -1:] - running[:, starts - 1]])

    others = (losses.sum(axis=0) - losses) / np.maximum(1, answered.sum(axis=0) - answered)
    counts = np.maximum(1, sums(np.ones(1)))
    own, theirs, squares = (sums(values) / counts for values in (losses, others, np.square(losses - others)))
    above = own - theirs
    error = np.sqrt((squares - above**2).max(axis=0).clip(0) * (1 / counts).sum(axis=0))
    z = (above[0] - above[1]) * np.sign(own[0] - own[1]) / (error + 1e-12 * own.sum(axis=0) + 1e-300)

    factor, relative = UNBOUNDED_FACTOR if is_unbounded else FACTOR, own * theirs[::-1]
    has_moved = (own.max(axis=0) > factor * own.min(axis=0)) & (
        relative.max(axis=0) >= factor * relative.min(axis=0)
    )
    z = np.where(has_moved & (counts.min(axis=0) >= FEWEST_ROWS), z, 0)
    ends = np.where(z.max(axis=1) > STANDARD_ERRORS, starts[z.argmax(axis=1)], rows)
    return np.asarray(np.arange(rows) < ends[:, None])


def rounds_in_this_scale(sizes: Array, rows: Array) -> int:
    """How many of the latest rounds to learn from, by the size of their errors. One odd round is only an outlier."""
    for count in range(2, min(len(sizes), SCALE_ROUNDS)):
        latest, earlier = sizes[:count], np.median(sizes[count:], axis=0)
        is_other = (latest.min(axis=0) > ROUND_FACTOR * earlier) | (
            ROUND_FACTOR * latest.max(axis=0) < earlier
        )
        is_last = (sizes[count] < ROUND_FACTOR * earlier) & (earlier < ROUND_FACTOR * sizes[count])
        if (is_other & is_last & (latest.min(axis=0) > 0)).any() and rows[:count].sum() >= FEWEST_ROWS:
            return count
    return len(sizes)
