"""The few sums from which metrics follow, and the loops that compute them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.rules import Average
from meritnet.protocol.wire.columns import Array

_JOINT_CLASSES = 64  # up to this many, it is quickest to count the (label, prediction) pairs
# BLAS shares a longer dot product among threads, and its last digits then depend on their number.
_DOT_BLOCK = 4096


@dataclass(frozen=True, slots=True)
class ClassCounts:
    """One entry a class. They are plain lists, which are quicker than arrays at this size."""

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


def class_counter(
    labels: Array, classes: int, average: Average, positive: int | None
) -> Callable[[Array], ClassCounts]:
    width = classes + 1  # the first place is for unknown classes
    actual, row_starts = np.bincount(labels, minlength=classes).tolist(), labels.astype(np.intp) * width + 1

    def count(codes: Array) -> ClassCounts:
        if width <= _JOINT_CLASSES:
            pairs = np.bincount(row_starts + codes, minlength=classes * width).reshape(-1, width)[:, 1:]
            predicted, correct = pairs.sum(axis=0), pairs.diagonal()
        else:
            predicted = np.bincount(codes + 1, minlength=width)[1:]
            correct = np.bincount(codes[codes == labels], minlength=classes)
        return ClassCounts(len(codes), actual, predicted.tolist(), correct.tolist(), average, positive)

    return count


def error_summer(labels: Array) -> Callable[[Array], ErrorSums]:
    scratch, spread = labels.astype(np.float64), (0.0, 0.0)
    if len(labels) and labels.min() < labels.max():  # the mean of equal floats may round, so test for that
        middle = len(labels) // 2
        scratch.partition(middle)  # either middle label is as far from the others as the median is
        scratch -= scratch[middle]
        around_median = float(np.abs(scratch, out=scratch).sum())
        spread = around_median, sum_of_squares(np.subtract(labels, labels.mean(), out=scratch))

    def add_up(predictions: Array) -> ErrorSums:
        with np.errstate(over="ignore"):
            errors = np.subtract(predictions, labels, out=scratch)
            squared = sum_of_squares(errors)
            absolute = float(np.einsum("i->", np.abs(errors, out=errors)))
        return ErrorSums(len(errors), absolute, squared, *spread)

    return add_up


def sum_of_squares(values: NDArray[np.float64]) -> float:
    blocks = values[: len(values) - len(values) % _DOT_BLOCK].reshape(-1, _DOT_BLOCK)
    rest = values[blocks.size :]
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.vecdot(blocks, blocks).sum() + rest @ rest)
