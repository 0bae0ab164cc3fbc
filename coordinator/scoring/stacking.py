"""Stacking: the weighted sum of the nodes' answers that has the least squared error, with no weight below 0."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.scoring.evaluation import Submissions, answers_of
from meritnet.coordinator.scoring.kinds.parts.outliers import ROUND_FACTOR, label_shrinkage
from meritnet.coordinator.scoring.scorer import Scorer
from meritnet.protocol import limits
from meritnet.protocol.wire.columns import Array, from_fields, to_fields
from meritnet.protocol.wire.encoding import pack, unpack

MEMORY_ROWS = 2_000  # after this many later rows, a round counts about 0.4 times as much
ATTENDANCE_SMOOTHING = 0.2
FORGOTTEN_BELOW = 0.01  # attendance
RIDGE = 1e-7  # large enough that every machine splits a weight alike between equal answers
NARROWER, FEWEST_COMPARED = 30, 20  # so many rows that are this much narrower show that the memory is wild
MOST_ROWS = 20_000  # the first of a round, whose rows are in random order
MOST_VALUES = 8_000_000  # held at once; beyond it the answers are read again for each block of rows
ALWAYS_ABSENT, LABELS = -2, -1  # the last two rows and columns of the Gram matrix


@dataclass(frozen=True)
class Stacking:
    """What a task remembers of its rounds."""

    nodes: list[str] = field(default_factory=list)
    # The inner products of the nodes' answers, each less its round's mean label. Earlier rows count less.
    gram: Array = field(default_factory=lambda: np.zeros((2, 2)))
    weights: Array = field(default_factory=lambda: np.zeros(0))  # in the latest round; 0 for an absent node
    attendance: Array = field(default_factory=lambda: np.zeros(0))
    rows: float = 0.0  # counted as in the matrix
    answered: Array = field(
        default_factory=lambda: np.zeros(0)
    )  # how many of those rows each node was present for
    layout: str = ""  # that of the kind, which says what the columns of the next two mean
    mean: Array = field(default_factory=lambda: np.zeros(0))  # of the labels
    spread: Array = field(default_factory=lambda: np.zeros(0))
    for_pay: bool = False  # whether only rounds that paid for contribution have entered it
    skipped_last: bool = False  # whether the latest round was left out, as far wider than the others

    @cached_property
    def places(self) -> dict[str, int]:
        return {node: place for place, node in enumerate(self.nodes)}

    def dump(self) -> bytes:
        arrays = {name: to_fields(getattr(self, name)) for name in _ARRAYS}
        triangle = to_fields(self.gram[np.triu_indices(len(self.gram))])
        return pack({name: getattr(self, name) for name in _PLAIN} | arrays | {"gram": triangle})

    @classmethod
    def load(cls, content: bytes) -> Self:
        fields = unpack(content, limits.MAX_NODES)
        gram = np.zeros((len(fields["nodes"]) + 2,) * 2)
        upper = np.triu_indices(len(gram))
        gram[upper] = gram.T[upper] = from_fields(fields["gram"])
        fields.setdefault("answered", to_fields(np.zeros(len(fields["nodes"]))))  # not counted under rules 2
        fields |= {name: from_fields(fields[name]) for name in _ARRAYS}
        return cls(gram=gram, **{name: fields[name] for name in fields.keys() & {*_PLAIN, *_ARRAYS}})


# These names are stored.
_PLAIN = ("nodes", "rows", "layout", "for_pay", "skipped_last")
_ARRAYS = ("weights", "attendance", "answered", "mean", "spread")


def learn_round(
    before: Stacking,
    scorer: Scorer,
    truth: Truth,
    submissions: Submissions,
    present: Sequence[str],
    most: int,
) -> Stacking:
    """`present` have valid answers. Absent nodes are remembered while there are fewer than `most` in all."""
    kind, here = scorer.kind, set(present)
    remembered = sorted(zip(-before.attendance, before.nodes, strict=True))
    absent = [node for rank, node in remembered if node not in here and -rank >= FORGOTTEN_BELOW]
    nodes = [*present, *absent][:most]
    # A newcomer's past is that of a node that was always absent.
    past = np.array([*(before.places.get(node, ALWAYS_ABSENT) for node in nodes), ALWAYS_ABSENT, LABELS])
    weights, attendance, answered = (
        np.append(old, [0, 0])[past[:-2]] for old in (before.weights, before.attendance, before.answered)
    )

    labels = truth.scored_labels[:MOST_ROWS]
    vectors = _Vectors(scorer, labels)
    mean, spread = vectors.targets.mean(axis=0), vectors.targets.std(axis=0)
    kept, added = MEMORY_ROWS / (MEMORY_ROWS + len(labels)), len(labels)
    if scorer.limits_outliers and before.layout == kind.layout:
        is_wider, is_narrower = _compare_scales(before, mean, spread, len(labels))
        if is_wider and not before.skipped_last:
            kept, added = 1, 0
        elif is_wider or is_narrower:  # the labels have changed their scale, or the memory holds outliers
            kept = 0
    now = np.append(np.minimum(np.arange(len(nodes) + 1), len(present)), LABELS)
    gram = before.gram[np.ix_(past, past)]
    gram *= kept
    if added:
        gram += _products(vectors, truth, submissions, present, weights[: len(present)])[np.ix_(now, now)]

    is_present = np.arange(len(nodes)) < len(present)
    weights[:] = 0
    weights[is_present] = fit_weights(gram, np.flatnonzero(is_present))
    attendance += ATTENDANCE_SMOOTHING * (is_present - attendance)
    rows, answered = kept * before.rows + added, kept * answered + added * is_present
    if kept and before.layout == kind.layout:
        mean = before.mean + added / rows * (mean - before.mean)
        spread = before.spread + added / rows * (spread - before.spread)
    return Stacking(
        nodes, gram, weights, attendance, rows, answered, kind.layout, mean, spread, before.for_pay, not added
    )


def fit_weights(gram: Array, places: NDArray[np.intp]) -> Array:
    """Non-negative least squares, over the nodes at `places`."""
    from scipy import linalg, optimize

    target = math.sqrt(gram[LABELS, LABELS])
    if not len(places) or not target > 0:
        return np.zeros(len(places))
    norms = np.sqrt(gram[places, places])
    norms[norms == 0] = 1
    scaled = gram[np.ix_(places, places)] / norms / norms[:, None]
    scaled[np.diag_indices(len(places))] += RIDGE
    factor = linalg.cholesky(scaled, overwrite_a=True)
    aim = linalg.solve_triangular(factor, gram[places, LABELS] / norms / target, trans="T")
    return np.asarray(optimize.nnls(factor, aim, maxiter=100 * len(places))[0] * target / norms)


def error_products(gram: Array, places: NDArray[np.intp]) -> Array:
    """The inner products of the errors of the nodes at `places`."""
    with_labels = gram[places, LABELS]
    return np.asarray(
        gram[np.ix_(places, places)] - with_labels - with_labels[:, None] + gram[LABELS, LABELS]
    )


def _compare_scales(before: Stacking, mean: Array, spread: Array, rows: int) -> tuple[bool, bool]:
    """Whether a round's labels are far wider than the remembered ones in any output, and whether far narrower."""
    is_wider = (np.hypot(spread, mean - before.mean) > ROUND_FACTOR * before.spread) & (before.spread > 0)
    is_narrower = (spread > 0) & (NARROWER * spread < before.spread)
    return bool(is_wider.any()), rows >= FEWEST_COMPARED and bool(is_narrower.any())


class _Vectors:
    """A round's labels and answers as they enter the sums: less the mean label, in units that make outputs alike."""

    def __init__(self, scorer: Scorer, labels: Array) -> None:
        kind, limits_outliers, self._as_vectors = scorer.kind, scorer.limits_outliers, scorer.as_vectors
        self.kind, self.targets = kind, kind.answers.as_vectors(kind.answers.perfect(labels))
        self._shrinkage = label_shrinkage(self.targets) if limits_outliers else None
        self._median = np.median(self.targets, axis=0) if limits_outliers else 0.0
        self.targets = self._shrunk(self.targets, slice(None))
        units = kind.metrics.output_units(labels)
        self._mean, self._units = self.targets.mean(axis=0), np.ones(1) if units is None else units
        low, high = self.targets.min(axis=0), self.targets.max(axis=0)
        self._range = low - (high - low) / 2, high + (high - low) / 2

    def of_labels(self, rows: slice) -> Array:
        return np.ravel((self.targets[rows] - self._mean) / self._units)

    def of_answer(self, answer: Array, rows: slice) -> Array:
        values = self._shrunk(self._as_vectors(answer[rows]), rows)
        if self._shrinkage is not None:
            # Far outside all labels, it counts as the mean. A value near its own label would reward such answers.
            values = np.where((self._range[0] <= values) & (values <= self._range[1]), values, self._mean)
        return np.ravel((values - self._mean) / self._units)

    def _shrunk(self, values: Array, rows: slice) -> Array:
        """An outlier's label and answers move towards the median together, so a node that foresaw it keeps credit."""
        if self._shrinkage is None or (factors := self._shrinkage[rows]).min() == 1:
            return values
        return np.where(factors < 1, self._median + (values - self._median) * factors, values)


def _products(
    own: _Vectors, truth: Truth, submissions: Submissions, present: Sequence[str], weights: Array
) -> Array:
    """One round's Gram matrix: of the present nodes, of what stands for an absent one, and of the labels."""
    size, targets = len(present), own.targets
    stand_in = weights if weights.any() else np.full(size, 1 / max(1, size))
    products = np.zeros((size + 2, size + 2))
    step = max(1, MOST_VALUES // ((size + 2) * targets.shape[1]))
    for start in range(0, len(targets), step):
        block = slice(start, min(start + step, len(targets)))
        vectors = np.empty((size + 2, targets[block].size))
        for place, answer in enumerate(answers_of(own.kind, len(truth.labels), submissions, present)):
            vectors[place] = own.of_answer(answer[truth.scored], block)
        vectors[ALWAYS_ABSENT] = stand_in @ vectors[:size]
        vectors[LABELS] = own.of_labels(block)
        products += vectors @ vectors.T
    return products
