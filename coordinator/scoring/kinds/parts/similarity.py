"""Evidence that two nodes run copies of one model.

Counts are multiplied as float32, which is exact below 2**24, so that every machine finds the same links.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from meritnet.protocol.wire.columns import Array

MIN_SHARED_ERRORS = 5  # two nodes that are both right have not copied
NEAR_ROWS, NEAR_NODES = 1_000, 10
MOST_DIFFERING = 0.1  # of the rows; weak models err almost at random, which looks like added noise
NEAR_EVENNESS, NEAR_CORRELATION = 0.15, 0.1
NEAR_NUMBER_ROWS, NEAR_NUMBER_SHARE = 30, 0.05
_WEIGHT_STEPS = 4096
_NODES_AT_ONCE = 16  # whose sums with all others still fit into the processor's cache
_ROWS_AT_ONCE = 500

Matrix = Array


@dataclass(frozen=True)
class AnswerMatrix:
    """Sampled answers, with a row for each node. Where a node gave no answer, its answer and loss are 0."""

    answers: Array
    present: NDArray[np.bool_]
    loss_of: Callable[[Array], NDArray[np.float32]]

    @cached_property
    def losses(self) -> NDArray[np.float32]:
        losses = self.loss_of(self.answers)
        return losses if self.present.all() else losses * self.present

    def of_nodes(self, places: NDArray[np.intp] | slice) -> "AnswerMatrix":
        return AnswerMatrix(self.answers[places], self.present[places], self.loss_of)

    def of_rows(self, rows: slice) -> "AnswerMatrix":
        return AnswerMatrix(self.answers[:, rows], self.present[:, rows], self.loss_of)


class Pairs:
    """Sums over the rows that both nodes of a pair answered.

    They are computed once for each pattern of presence, since most nodes took part in the same rounds.
    """

    def __init__(self, sample: AnswerMatrix, most_differing: float = MOST_DIFFERING) -> None:
        self.sample, self.most_differing = sample, most_differing
        numbers: dict[bytes, int] = {}
        self._pattern_of = np.array(
            [numbers.setdefault(row.tobytes(), len(numbers)) for row in np.packbits(sample.present, axis=1)]
        )
        self._patterns = sample.present[np.unique(self._pattern_of, return_index=True)[1]].astype(np.float64)
        self.all_present_alike = len(self._patterns) == 1
        self.rows = self.of_rows(np.ones(sample.present.shape[1]))

    def of_rows(self, weights: Matrix) -> Matrix:
        sums: Matrix = (self._patterns * weights) @ self._patterns.T
        return sums if len(sums) == 1 else sums[self._pattern_of][:, self._pattern_of]

    def of_first(self, values: Matrix) -> Matrix:
        """At [i, j], the sum of node i's values."""
        if self.all_present_alike:
            totals: Matrix = values.sum(axis=1, keepdims=True, dtype=np.float64)
            return totals
        sums: Matrix = values @ self._patterns.T
        return sums[:, self._pattern_of]


def link_by_shared_errors(pairs: Pairs, exact_only: bool) -> Matrix:
    """For classes: equal answers with enough errors among them, or answers that differ only at random."""
    sample = pairs.sample
    errors, size = pairs.of_first(sample.losses), len(sample.answers)
    is_enough = not exact_only and size >= NEAR_NODES and pairs.rows.max() >= NEAR_ROWS
    close = _have_close_errors(pairs, errors) if is_enough else np.zeros((size, size), bool)
    if not pairs.all_present_alike:
        return _link_by_votes(pairs, _votes(sample.answers, sample.present), close, errors, exact_only)
    # The caller has merged equal answers. So only nodes that are close to some other can be linked, and they are few.
    if len(among := np.flatnonzero(close.any(axis=0) | close.any(axis=1))):
        votes, block = _votes(sample.answers[among], sample.present[among]), np.ix_(among, among)
        close[block] = _link_by_votes(pairs, votes, close[block], errors[among], exact_only)
    return close


def _have_close_errors(pairs: Pairs, errors: Matrix) -> Matrix:
    wrong, rows = pairs.sample.losses, pairs.rows
    shared, spread = wrong @ wrong.T, np.sqrt(errors * (rows - errors))
    enough = (errors >= MIN_SHARED_ERRORS) & (spread > 0) & (rows >= NEAR_ROWS)
    close: Matrix = enough & enough.T
    rows, errors_of_other, spread_of_other = (
        np.broadcast_to(one, close.shape) for one in (rows, errors.T, spread.T)
    )
    for start in range(0, len(close), _NODES_AT_ONCE):
        some = slice(start, start + _NODES_AT_ONCE)
        by_chance = errors[some] * errors_of_other[some]
        close[some] &= (
            shared[some] * rows[some] >= by_chance + NEAR_CORRELATION * spread[some] * spread_of_other[some]
        )
    np.fill_diagonal(close, False)
    # Two nodes differ at least where only one is wrong. That rules out most pairs before their answers are compared.
    found = np.nonzero(close)
    only_one = errors_of_other[found] + errors_of_other.T[found] - 2 * shared[found]
    close[found] = only_one / rows[found] < pairs.most_differing
    return close


def _votes(answers: Array, present: Matrix) -> list[Matrix]:
    """For each class that is given, which node gives it to which row."""
    return [(answers == code) & present for code in np.unique(answers).tolist()]


def _link_by_votes(
    pairs: Pairs, votes: list[Matrix], close: Matrix, errors: Matrix, exact_only: bool
) -> Matrix:
    """`votes` are those of the nodes that are compared."""
    present, rows = pairs.sample.present, pairs.rows
    differing = rows - _agreement(votes, np.ones(present.shape[1]))
    linked: Matrix = (differing == 0) & (rows > 0 if exact_only else errors >= MIN_SHARED_ERRORS)
    with np.errstate(divide="ignore", invalid="ignore"):  # an undefined term compares as false
        share = differing / rows
        close &= share < pairs.most_differing
        if not close.any():
            return linked
        # Honest models disagree on the contested rows. Copies with random changes disagree evenly.
        # A row's contest is the chance that two random nodes differ on it. Weighting the rows by it raises the mean
        # contest by `contrast`, and may raise a copy's share of differing rows by only a small part of that.
        counts = np.array([chosen.sum(axis=0) for chosen in _votes(pairs.sample.answers, present)])
        contest: Matrix = np.nan_to_num(1 - (counts**2).sum(axis=0) / present.sum(axis=0) ** 2)
        weights = np.rint((contest / contest.max()) ** 4 * _WEIGHT_STEPS)
        total = pairs.of_rows(weights)
        weighted_share = 1 - _agreement(votes, weights) / total
        contrast = pairs.of_rows(weights * contest) / total - pairs.of_rows(contest) / rows
        linked |= close & (contrast > 1e-9) & (weighted_share - share <= NEAR_EVENNESS * contrast)
    return linked


def _agreement(votes: list[Matrix], weights: Matrix) -> Matrix:
    """For each pair of different nodes, the weight of the rows on which they give the same class."""
    total = np.zeros((len(votes[0]),) * 2, np.float32)
    for chosen in votes:
        rows = (np.count_nonzero(chosen, axis=0) > 1) & (weights > 0)
        block = np.compress(rows, chosen, axis=1).astype(np.float32)
        total += (block if weights.max() == 1 else block * weights[rows].astype(np.float32)) @ block.T
    return total.astype(np.float64)


def link_by_distance(pairs: Pairs, exact_only: bool) -> Matrix:
    """For numbers: residuals that are much closer to each other than to 0."""
    values = pairs.sample.answers

    def sums_of(term: Callable[[Matrix], Matrix]) -> Matrix:
        blocks = np.split(values, range(_NODES_AT_ONCE, len(values), _NODES_AT_ONCE))
        return np.concatenate([pairs.of_first(term(block.astype(np.float64))) for block in blocks])

    squares, distance = sums_of(np.square), _products(values)
    distance *= -2
    distance += squares
    distance += squares.T
    identical: Matrix = (distance <= 1e-12 * squares) & (pairs.rows > 0)
    if exact_only:
        return identical
    # The distance is measured against the errors, because a seasonal series gives all predictions a large spread.
    # The scale is capped by the mean error, or one outlier that all nodes miss would make them all look alike.
    reach = NEAR_NUMBER_SHARE**2 * np.minimum(squares, (2 * sums_of(np.abs)) ** 2 / np.maximum(1, pairs.rows))
    near = (distance <= reach) & (distance <= reach.T) & (pairs.rows >= NEAR_NUMBER_ROWS)
    has_errors = sums_of(lambda block: block != 0) >= MIN_SHARED_ERRORS
    linked: Matrix = (identical | near) & has_errors & has_errors.T
    return linked


def _products(values: Matrix) -> Matrix:
    """In float64, without a copy of all values in that type."""
    products = np.zeros((len(values), len(values)))
    for start in range(0, values.shape[1], _ROWS_AT_ONCE):
        block = values[:, start : start + _ROWS_AT_ONCE].astype(np.float64)
        products += block @ block.T
    return products
