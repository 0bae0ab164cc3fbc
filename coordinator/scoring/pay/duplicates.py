"""Which nodes run copies of one model. Docking an honest node is worse than missing a copy, so every
link needs evidence, on rows that both nodes answered.

Counts are multiplied as float32, which is exact below 2**24, so that every machine finds the same links.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.samples import SAMPLE_ROWS, Sample, Trace, gather, latest

MIN_SHARED_ERRORS = 5  # being right is not copying
MAX_COMPARED = 1_000  # distinct nodes, best first; exact copies are found among all
NEAR_ROWS, NEAR_NODES = 1_000, 10
NEAR_DISAGREEMENT, NEAR_EVENNESS, NEAR_CORRELATION = 0.15, 0.15, 0.1
NEAR_NUMBER_ROWS, NEAR_NUMBER_SHARE = 30, 0.05
_WEIGHT_STEPS = 4096

Matrix = NDArray[Any]


def find_groups(nodes: Sequence[str], traces: Sequence[Trace], rules: Rules) -> list[list[str]]:
    """The groups of two or more among `nodes`, which come best first, as each group's members do."""
    if len(nodes) < 2 or not traces:
        return []
    sample = gather(latest(traces, rounds=1), nodes, SAMPLE_ROWS)
    errors = np.count_nonzero(sample.erred, axis=1)
    firsts: dict[bytes, int] = {}
    roots = np.arange(len(nodes))
    for place in range(len(nodes)):
        first = firsts.setdefault(
            sample.answers[place].tobytes() + np.packbits(sample.present[place]).tobytes(), place
        )
        if rules.private or errors[place] >= MIN_SHARED_ERRORS:
            roots[place] = first
    distinct = np.array(list(firsts.values()))[:MAX_COMPARED]
    pairs = _Pairs(Sample(sample.answers[distinct], sample.present[distinct]))
    linked = (_link_numbers if rules.classes is None else _link_classes)(
        pairs, exact_only=rules.private is not None
    )
    merged = np.arange(len(nodes))
    merged[distinct] = distinct[_components(linked)]
    groups: dict[int, list[str]] = {}
    for node, root in zip(nodes, merged[roots].tolist(), strict=True):
        groups.setdefault(root, []).append(node)
    return [members for members in groups.values() if len(members) > 1]


class _Pairs:
    """Sums over the rows that two nodes share. Most nodes were present for the same rounds, which makes it cheap."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        numbers: dict[bytes, int] = {}
        self._kind = np.array(
            [numbers.setdefault(np.packbits(row).tobytes(), len(numbers)) for row in sample.present]
        )
        self._patterns = sample.present[np.unique(self._kind, return_index=True)[1]].astype(np.float64)
        self.all_present_alike = len(self._patterns) == 1
        self.rows = self.of_rows(np.ones(sample.present.shape[1]))

    def of_rows(self, weights: Matrix) -> Matrix:
        sums: Matrix = (self._patterns * weights) @ self._patterns.T
        return sums if len(sums) == 1 else sums[self._kind][:, self._kind]

    def of_first(self, values: Matrix) -> Matrix:
        """At [i, j], the sum of node i's values."""
        if self.all_present_alike:
            totals: Matrix = values.sum(axis=1, keepdims=True, dtype=np.float64)
            return totals
        sums: Matrix = values @ self._patterns.T
        return sums[:, self._kind]


def _link_classes(pairs: _Pairs, exact_only: bool) -> Matrix:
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
        return close  # then equal answers have been collapsed already
    votes = {code: (answers == code) & present for code in np.unique(answers).tolist()}
    counts = {code: chosen.sum(axis=0) for code, chosen in votes.items()}
    differing = rows - _agreement(votes, counts, np.ones(answers.shape[1]))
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


def _link_numbers(pairs: _Pairs, exact_only: bool) -> Matrix:
    values = pairs.sample.answers.astype(np.float64)
    squares = pairs.of_first(values**2)
    distance = squares + squares.T - 2 * (values @ values.T)
    identical: Matrix = (distance <= 1e-12 * squares) & (pairs.rows > 0)
    if exact_only:
        return identical
    # Against the errors, not the predictions' spread, which a seasonal series makes large for everyone.
    # The cap by the mean error keeps one wild label, which all miss alike, from making all look alike.
    scale = np.minimum(squares, (2 * pairs.of_first(np.abs(values))) ** 2 / np.maximum(1, pairs.rows))
    near = (distance <= NEAR_NUMBER_SHARE**2 * np.minimum(scale, scale.T)) & (pairs.rows >= NEAR_NUMBER_ROWS)
    errors = pairs.of_first(values != 0)
    linked: Matrix = (identical | near) & (np.minimum(errors, errors.T) >= MIN_SHARED_ERRORS)
    return linked


def _components(linked: Matrix) -> NDArray[np.intp]:
    """For each node, the first node that it is connected to."""
    linked = linked | linked.T
    roots = np.where(linked.any(axis=0), -1, np.arange(len(linked)))
    for start in np.flatnonzero(roots < 0):
        frontier = np.array([start] if roots[start] < 0 else [], dtype=np.intp)
        while len(frontier):
            roots[frontier] = start
            frontier = np.flatnonzero(linked[frontier].any(axis=0) & (roots < 0))
    return roots
