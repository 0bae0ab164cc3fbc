"""Each model against each other one, on the same rows. Every matrix has a row and a column for each model."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, ndtri, stdtr

from meritnet.coordinator.scoring.comparison.blocks import Blocks, Floats, neighbour_factor
from meritnet.coordinator.scoring.comparison.intervals import ALPHA, NORMAL_REACH

POWER = 0.8  # the chance that the extra rows do separate two models
ROUNDING = 1e-12
ROWS_AT_ONCE = 50_000


class Tests(NamedTuple):
    differences: Floats
    variances: Floats
    p_values: Floats

    def rank_range(self, model: int) -> list[int]:
        best, worst = possible_ranks(self.differences, self.p_values, model)
        return [min(best, model + 1), max(worst, model + 1)]

    def rows_to_separate(self, rows: int) -> int | None:
        """The first two, if their difference stays as it is. None if there is none."""
        if len(self.p_values) < 2 or not self.differences[0, 1]:
            return None
        if self.p_values[0, 1] < ALPHA:
            return 0
        factor = (NORMAL_REACH + ndtri(POWER)) ** 2 * self.variances[0, 1] / self.differences[0, 1] ** 2
        # A clear difference on too few clusters needs more of them all the same.
        return int(float(f"{rows * max(1.0, factor - 1):.2g}")) if math.isfinite(factor) else None


def possible_ranks(differences: Floats, p_values: Floats, model: int) -> list[int]:
    """The best and the worst, by Holm's method over this model's tests against the others."""
    others = np.argsort(p_values[model])
    others = others[others != model]
    is_clear = np.logical_and.accumulate(p_values[model, others] * np.arange(len(others), 0, -1) < ALPHA)
    leads = differences[model, others[is_clear]]
    return [1 + int((leads < 0).sum()), len(p_values) - int((leads > 0).sum())]


def paired_tests(
    scores: Floats, moves: Floats, losses: Floats, loss_moves: Floats, blocks: Blocks, pays_by_losses: bool
) -> Tests:
    """Two-sided t-tests. It is McNemar's exact test where only independent rows that are right or wrong count."""
    sums = blocks.unit_sums(losses)
    exact = blocks.unit_moves(sums)
    products = exact @ exact.T
    are_counts = pays_by_losses and blocks.units == blocks.rows and ((losses == 0) | (losses == 1)).all()
    differences = scores[:, None] - scores
    differences[np.abs(differences) < ROUNDING * np.abs(scores)] = 0
    variances, p_values = np.zeros_like(differences), np.zeros_like(differences)
    for one in range(len(scores) - 1):
        later = slice(one + 1, None)
        apart = (products[one, one] + products.diagonal()[later] - 2 * products[one, later]).clip(0)
        variance, freedom = blocks.spread(
            moves[one] - moves[later], loss_moves[one] - loss_moves[later], apart
        )
        if blocks.in_time:
            variance = variance * neighbour_factor(exact[one] - exact[later])
        better, worse = (sums[one] < sums[later]).sum(axis=1), (sums[one] > sums[later]).sum(axis=1)
        if are_counts:
            found = 2 * bdtr(np.minimum(better, worse), better + worse, 0.5)
        else:
            # Only the units on which the two differ are evidence.
            freedom = np.minimum(freedom, np.maximum(1, better + worse - 1))
            size = np.abs(differences[one, later]) / np.sqrt(variance)
            found = np.where(size < 1 / ROUNDING, 2 * stdtr(freedom, -size), 0.5 ** (better + worse - 1.0))
        is_open = (differences[one, later] == 0) | ~np.isfinite(variance) | (blocks.units < 2)
        variances[one, later], p_values[one, later] = variance, np.where(is_open, 1.0, found.clip(max=1))
    return Tests(differences, variances + variances.T, p_values + p_values.T + np.eye(len(scores)))


def relative_losses(losses: Floats, answered: NDArray[np.bool_], baseline: int) -> Floats:
    """The geometric mean of a model's ratios to all models, over the baseline's. NaN where there is none."""
    sums = _shared_sums(losses, answered)
    ratios = np.log(sums) - np.log(sums.T)
    ratios[(sums == 0) & (sums.T == 0) & (_shared_sums(answered, answered) > 0)] = 0
    # Left out are pairs with no row in common, and a model without a loss, which would make all others infinite.
    counts = np.isfinite(ratios)
    means = np.where(counts, ratios, 0).sum(axis=1) / counts.sum(axis=1)
    means[sums.diagonal() == 0] = -np.inf
    means[_shared_sums(answered, answered).astype(bool).sum(axis=1) < min(2, len(sums))] = np.nan
    relative: Floats = np.where(means == means[baseline], 1.0, np.exp(means - means[baseline]))
    relative[baseline] = 1.0
    return relative


def similarities(errors: Floats, answered: NDArray[np.bool_]) -> Floats:
    """The correlation, on the rows that both answered. NaN where one's errors are all equal."""
    errors = errors / np.abs(errors).max(axis=1, keepdims=True).clip(1e-300)
    errors *= answered
    rows, sums = _shared_sums(answered, answered), _shared_sums(errors, answered)
    products = errors @ errors.T - sums * sums.T / rows
    squares = _shared_sums(np.square(errors, out=errors), answered)
    spreads = np.where((around := squares - sums**2 / rows) > 1e-9 * squares, around, np.nan)
    return np.asarray((products / np.sqrt(spreads * spreads.T)).clip(-1, 1))


def _shared_sums(values: Floats | NDArray[np.bool_], answered: NDArray[np.bool_]) -> Floats:
    """At [i, j], the sum of model i's values on the rows that both answered."""
    sums = np.zeros((len(values), len(values)))
    for start in range(0, values.shape[1], ROWS_AT_ONCE):
        given = answered[:, start : start + ROWS_AT_ONCE].astype(np.float64)
        sums += (values[:, start : start + ROWS_AT_ONCE] * given) @ given.T
    return sums
