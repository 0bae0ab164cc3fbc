"""Evidence that two nodes run copies of one model, or that two tasks have the same labels.

Counts are multiplied as float32, which is exact below 2**24, so that every machine finds the same links.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meritnet.protocol.wire.columns import Array

MIN_SHARED_ERRORS = 5  # two nodes that are both right have not copied
NEAR_ROWS, NEAR_NODES = 1_000, 10
NEAR_DISAGREEMENT, NEAR_EVENNESS, NEAR_CORRELATION = 0.15, 0.15, 0.1
NEAR_NUMBER_ROWS, NEAR_NUMBER_SHARE = 30, 0.05
SAME_LABELS = 0.9  # how much of one column of labels the other must explain
_WEIGHT_STEPS = 4096

Matrix = Array


@dataclass(frozen=True)
class AnswerMatrix:
    """Sampled answers, with a row for each node. Where a node gave no answer, its answer and loss are 0."""

    answers: Array
    present: NDArray[np.bool_]
    losses: NDArray[np.float32]


class Pairs:
    """Sums over the rows that both nodes of a pair answered.

    They are computed once for each pattern of presence, since most nodes took part in the same rounds.
    """

    def __init__(self, sample: AnswerMatrix) -> None:
        self.sample = sample
        numbers: dict[bytes, int] = {}
        self._pattern_of = np.array(
            [numbers.setdefault(np.packbits(row).tobytes(), len(numbers)) for row in sample.present]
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
    answers, present = pairs.sample.answers, pairs.sample.present
    wrong = pairs.sample.losses
    errors, rows = pairs.of_first(wrong), pairs.rows
    close = np.zeros((len(answers), len(answers)), bool)
    if not exact_only and len(answers) >= NEAR_NODES and rows.max() >= NEAR_ROWS:
        spread = np.sqrt(errors * (rows - errors))
        enough = (errors >= MIN_SHARED_ERRORS) & (spread > 0) & (rows >= NEAR_ROWS)
        close = (wrong @ wrong.T) * rows >= errors * errors.T + NEAR_CORRELATION * spread * spread.T
        close &= enough & enough.T
        np.fill_diagonal(close, False)
    if pairs.all_present_alike and not close.any():
        return close  # all False, since the caller has merged equal answers already
    votes = {code: (answers == code) & present for code in np.unique(answers).tolist()}
    counts = {code: chosen.sum(axis=0) for code, chosen in votes.items()}
    if not pairs.all_present_alike:
        return _link_by_votes(pairs, votes, counts, close, errors, exact_only)
    # Only nodes that are close to some other can be linked, and they are usually few.
    among = np.flatnonzero(close.any(axis=0) | close.any(axis=1))
    votes, block = {code: chosen[among] for code, chosen in votes.items()}, np.ix_(among, among)
    close[block] = _link_by_votes(pairs, votes, counts, close[block], errors[among], exact_only)
    return close


def _link_by_votes(
    pairs: Pairs,
    votes: dict[int, Matrix],
    counts: dict[int, Matrix],
    close: Matrix,
    errors: Matrix,
    exact_only: bool,
) -> Matrix:
    """`votes` are by class, for the nodes that are compared. `counts` are those of all nodes."""
    present, rows = pairs.sample.present, pairs.rows
    differing = rows - _agreement(votes, counts, np.ones(present.shape[1]))
    linked: Matrix = (differing == 0) & (rows > 0 if exact_only else errors >= MIN_SHARED_ERRORS)
    with np.errstate(divide="ignore", invalid="ignore"):  # an undefined term compares as false
        share = differing / rows
        close &= share < NEAR_DISAGREEMENT
        if not close.any():
            return linked
        # Honest models disagree on the contested rows. Copies with random changes disagree evenly.
        voters = present.sum(axis=0)
        contest: Matrix = np.nan_to_num(1 - (np.array(list(counts.values())) ** 2).sum(axis=0) / voters**2)
        weights = np.rint((contest / contest.max()) ** 4 * _WEIGHT_STEPS)
        total = pairs.of_rows(weights)
        weighted_share = 1 - _agreement(votes, counts, weights) / total
        contrast = pairs.of_rows(weights * contest) / total - pairs.of_rows(contest) / rows
        linked |= close & (contrast > 1e-9) & (weighted_share - share <= NEAR_EVENNESS * contrast)
    return linked


def _agreement(votes: dict[int, Matrix], counts: dict[int, Matrix], weights: Matrix) -> Matrix:
    """For each pair of different nodes, the weight of the rows on which they give the same class."""
    size = len(next(iter(votes.values())))
    total = np.zeros((size, size), np.float32)
    for code, chosen in votes.items():
        rows = (counts[code] > 1) & (weights > 0)
        block = np.compress(rows, chosen, axis=1).astype(np.float32)
        total += (block if weights.max() == 1 else block * weights[rows].astype(np.float32)) @ block.T
    return total.astype(np.float64)


def link_by_distance(pairs: Pairs, exact_only: bool) -> Matrix:
    """For numbers: residuals that are much closer to each other than to 0."""
    values = pairs.sample.answers.astype(np.float64)
    squares = pairs.of_first(values**2)
    distance = squares + squares.T - 2 * (values @ values.T)
    identical: Matrix = (distance <= 1e-12 * squares) & (pairs.rows > 0)
    if exact_only:
        return identical
    # The distance is measured against the errors, because a seasonal series gives all predictions a large spread.
    # The scale is capped by the mean error, or one outlier that all nodes miss would make them all look alike.
    scale = np.minimum(squares, (2 * pairs.of_first(np.abs(values))) ** 2 / np.maximum(1, pairs.rows))
    near = (distance <= NEAR_NUMBER_SHARE**2 * np.minimum(scale, scale.T)) & (pairs.rows >= NEAR_NUMBER_ROWS)
    errors = pairs.of_first(values != 0)
    linked: Matrix = (identical | near) & (np.minimum(errors, errors.T) >= MIN_SHARED_ERRORS)
    return linked


def are_same_labels(theirs: Array, ours: Array) -> bool:
    """Whether two tasks, of any kinds, have the same labels: in any coding or unit, and despite some corrections."""
    if theirs.ndim > 1:
        return any(are_same_labels(column, ours) for column in theirs.T)
    if ours.ndim > 1:
        return any(are_same_labels(theirs, column) for column in ours.T)
    if object in (theirs.dtype, ours.dtype):
        # Texts that all differ would explain any column, so each has to explain the other.
        first, second = (np.unique(labels, return_inverse=True)[1] for labels in (theirs, ours))
        return are_same_labels(first, second) and are_same_labels(second, first)
    if len(ours) < 2 or theirs.min() == theirs.max() or ours.min() == ours.max():
        return bool(len(ours)) and np.array_equal(theirs, ours)
    if "f" in (theirs.dtype.kind, ours.dtype.kind):
        mostly_equal = np.mean(theirs == ours) >= SAME_LABELS
        return bool(mostly_equal or abs(np.corrcoef(theirs, ours)[0, 1]) >= SAME_LABELS)
    pairs, counts = np.unique(np.stack([theirs, ours]), axis=1, return_counts=True)
    likeliest = np.zeros(theirs.max() + 1)
    np.maximum.at(likeliest, pairs[0], counts)
    constant = np.bincount(ours).max()
    return bool(likeliest.sum() - constant >= SAME_LABELS * (len(ours) - constant))
