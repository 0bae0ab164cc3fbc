"""Means over a task's rounds, and how sure they are. It needs only the figures that the results publish."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from meritnet.coordinator.scoring.comparison.blocks import Floats, neighbour_factor, stretches
from meritnet.coordinator.scoring.comparison.intervals import ALPHA
from meritnet.coordinator.scoring.comparison.pairs import possible_ranks

MOST_BLOCKS = 20


class Means(NamedTuple):
    """NaN where there are too few rounds to say."""

    mean: Floats
    margin: Floats  # half the width of the interval
    p_value: Floats  # of the mean being 0


def means_of(values: Floats, is_fresh: NDArray[np.bool_], in_time: bool = False) -> Means:
    """Of each row of `values`, which has a column for each round, and NaN for one that was missed.

    A round that asked rows again counts in the mean, but is no new evidence. Rounds that follow each other may be
    alike, so a long series is cut into blocks, and Student's t is taken over those. Forecasts (`in_time`) overlap,
    so their blocks are the few long stretches that `score --time` takes.
    """
    with np.errstate(all="ignore"):
        mean, fresh = _mean(values), values[:, is_fresh]
        if not (rounds := fresh.shape[1]):
            return Means(mean, mean * np.nan, mean * np.nan)
        starts = np.unique(np.arange(MOST_BLOCKS) * rounds // MOST_BLOCKS)
        if in_time:
            starts = np.unique(stretches(np.arange(rounds)), return_index=True)[1]
        counts = np.add.reduceat(~np.isnan(fresh), starts, axis=1, dtype=np.int64)
        sums = np.add.reduceat(np.nan_to_num(fresh - _mean(fresh)[:, None]), starts, axis=1)
        blocks = np.count_nonzero(counts, axis=1)
        freedom = np.where(blocks > 1, blocks - 1, np.nan)
        error = np.sqrt(blocks / freedom * (sums**2).sum(axis=1)) / counts.sum(axis=1)
        if in_time:
            error *= np.sqrt(neighbour_factor(sums))
        # Two or three equal figures, as small rounds often give, do not show that there is no spread.
        error[(error <= 1e-12 * np.abs(mean)) & (0.5**freedom >= ALPHA)] = np.nan
        p_value = 2 * stdtr(freedom, -np.abs(np.where(mean == 0, 0, mean / error)))
        return Means(mean, stdtrit(freedom, 1 - ALPHA / 2) * error, p_value)


def paired(scores: Floats, is_fresh: NDArray[np.bool_], in_time: bool = False) -> tuple[Floats, Floats]:
    """For each pair of nodes, the mean difference on the rounds in which both were scored, and its p-value."""
    rows = [means_of(own - scores, is_fresh, in_time) for own in scores]
    return np.array([row.mean for row in rows]), np.array([row.p_value for row in rows])


def rank_ranges(differences: Floats, p_values: Floats) -> list[list[int]]:
    return [possible_ranks(differences, p_values, node) for node in range(len(differences))]


def _mean(values: Floats) -> Floats:
    return np.asarray(np.nansum(values, axis=1) / np.count_nonzero(~np.isnan(values), axis=1))
