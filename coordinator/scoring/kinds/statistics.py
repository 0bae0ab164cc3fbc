"""The few sums from which every metric follows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.rules import Average, Rules

_JOINT_CLASSES = 64  # up to here, one count of (label, prediction) pairs is the quickest way
_DOT_BLOCK = (
    4096  # BLAS shares a longer product among threads, and the last digits then depend on their number
)


@dataclass(frozen=True, slots=True)
class ClassCounts:
    """One entry a class. Plain lists, since arrays this short cost more than they save."""

    rows: int
    actual: list[float]
    predicted: list[float]
    correct: list[float]
    average: Average
    positive: int | None


@dataclass(frozen=True, slots=True)
class ErrorSums:
    rows: int
    absolute: float
    squared: float
    around_median: float  # the labels' own absolute deviations
    around_mean: float  # and their squared ones


Statistics = ClassCounts | ErrorSums


class Tally:
    """Sums up any number of answers against one set of labels."""

    def __init__(self, labels: NDArray[Any], rules: Rules) -> None:
        self._labels = labels
        self._rules = rules
        self._scratch = np.empty(len(labels))
        if rules.classes is not None:
            self._width = len(rules.classes) + 1  # the first place is for unknown classes
            self._actual = np.bincount(labels, minlength=self._width - 1).tolist()
            self._row_starts = labels.astype(np.intp) * self._width + 1
        elif len(labels) and labels.min() < labels.max():
            self._spread = self._measure_spread()
        else:
            self._spread = 0.0, 0.0  # exactly, though the mean of equal floats may round

    def __call__(self, predictions: NDArray[Any]) -> Statistics:
        return (
            self._sum_errors(predictions) if self._rules.classes is None else self._count_classes(predictions)
        )

    def _count_classes(self, codes: NDArray[np.intp]) -> ClassCounts:
        width = self._width
        if width <= _JOINT_CLASSES:
            pairs = np.bincount(self._row_starts + codes, minlength=(width - 1) * width).reshape(-1, width)[
                :, 1:
            ]
            predicted, correct = pairs.sum(axis=0), pairs.diagonal()
        else:
            predicted = np.bincount(codes + 1, minlength=width)[1:]
            correct = np.bincount(codes[codes == self._labels], minlength=width - 1)
        rules = self._rules
        return ClassCounts(
            len(codes), self._actual, predicted.tolist(), correct.tolist(), rules.average, rules.positive
        )

    def _measure_spread(self) -> tuple[float, float]:
        scratch, middle = self._scratch, len(self._labels) // 2
        scratch[:] = self._labels
        scratch.partition(middle)  # either middle label is as far from the others as the median is
        scratch -= scratch[middle]
        around_median = float(np.abs(scratch, out=scratch).sum())
        return around_median, sum_of_squares(np.subtract(self._labels, self._labels.mean(), out=scratch))

    def _sum_errors(self, predictions: NDArray[np.float64]) -> ErrorSums:
        with np.errstate(over="ignore"):
            errors = np.subtract(predictions, self._labels, out=self._scratch)
            squared = sum_of_squares(errors)
            absolute = float(np.einsum("i->", np.abs(errors, out=errors)))
        return ErrorSums(len(errors), absolute, squared, *self._spread)


def sum_of_squares(values: NDArray[np.float64]) -> float:
    blocks = values[: len(values) - len(values) % _DOT_BLOCK].reshape(-1, _DOT_BLOCK)
    rest = values[blocks.size :]
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.vecdot(blocks, blocks).sum() + rest @ rest)
