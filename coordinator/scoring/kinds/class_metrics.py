"""The metrics that follow from counts of classes."""

import math
from collections.abc import Callable, Sequence

from meritnet.coordinator.domain.rules import Average
from meritnet.coordinator.scoring.kinds.base import Metric
from meritnet.coordinator.scoring.kinds.statistics import ClassCounts
from meritnet.protocol.wire.columns import ClassName

MAX_LISTED_CLASSES = 20


def ratio(part: float, whole: float) -> float:
    """A share. It is capped at 1, because noised counts can contradict each other."""
    return min(1.0, part / whole) if whole > 0 else 0.0


def precision_and_recall(
    classes: Sequence[ClassName],
    correct: Sequence[float],
    predicted: Sequence[float],
    actual: Sequence[float],
) -> dict[str, list[float]] | None:
    """Of each class among the labels, to four places, if the classes are few."""
    if len(classes) > MAX_LISTED_CLASSES:
        return None
    return {
        str(name): [round(ratio(right, given), 4), round(ratio(right, rows), 4)]
        for name, right, given, rows in zip(classes, correct, predicted, actual, strict=True)
        if rows
    }


def _accuracy(counts: ClassCounts) -> float:
    return ratio(sum(counts.correct), counts.rows)


def _precision_of(correct: float, predicted: float, actual: float) -> float:
    return ratio(correct, predicted)


def _recall_of(correct: float, predicted: float, actual: float) -> float:
    return ratio(correct, actual)


def _f1_of(correct: float, predicted: float, actual: float) -> float:
    return ratio(2 * correct, predicted + actual)


def _averaged(
    per_class: Callable[[float, float, float], float], counts: ClassCounts, average: Average
) -> float:
    if average == "micro":  # every row is predicted once, so all three equal accuracy
        return _accuracy(counts)
    classes = list(zip(counts.correct, counts.predicted, counts.actual, strict=True))
    if average == "binary":
        return per_class(*classes[counts.positive or 0])
    # Only the classes among the labels count, so that every node is averaged over the same set.
    weights = counts.actual if average == "weighted" else [float(actual > 0) for actual in counts.actual]
    weighted = zip(weights, classes, strict=True)
    total = math.fsum(weight * per_class(*entry) for weight, entry in weighted if weight)
    return ratio(total, math.fsum(weights))


def _f1(counts: ClassCounts) -> float:
    return _averaged(_f1_of, counts, counts.average)


def _macro_f1(counts: ClassCounts) -> float:
    return _averaged(_f1_of, counts, "macro")


def _constant_accuracy_error(counts: ClassCounts) -> float:
    return 1 - max(counts.actual) / counts.rows


def _constant_macro_f1_error(counts: ClassCounts) -> float:
    return 1 - 1 / max(1, sum(actual > 0 for actual in counts.actual))


def _constant_f1_error(counts: ClassCounts) -> float:
    if counts.average != "binary":
        error = _constant_accuracy_error if counts.average == "micro" else _constant_macro_f1_error
        return error(counts)
    share = counts.actual[counts.positive or 0] / counts.rows
    return 1 - 2 * share / (1 + share) if share > 0 else 0.0  # with no positive row, no answer beats another


def f1_luck(rows: int, actual: Sequence[float]) -> float:
    """The variance that luck gives a mean of these classes' F1.

    One row of a rare class that is right by chance adds up to 2 / (1 + its rows), and among many guessers one has
    that luck. Half of that counts as a standard deviation.
    """
    present = [count for count in actual if count]
    return 1 / rows + math.fsum(1 / (1 + count) ** 2 for count in present) / max(1, len(present)) ** 2


def error_luck(rows: int, constant_errors: float) -> float:
    """The same for a count of errors, where the best constant answer makes only a few."""
    return f1_luck(rows, [constant_errors])


def _macro_luck(counts: ClassCounts) -> float:
    in_f1 = f1_luck(counts.rows, counts.actual) - 1 / counts.rows
    return 1 / counts.rows + in_f1 / (_constant_macro_f1_error(counts) or 1) ** 2


def _f1_luck(counts: ClassCounts) -> float:
    if counts.average == "binary":
        return f1_luck(counts.rows, [counts.actual[counts.positive or 0]])
    return _macro_luck(counts) if counts.average == "macro" else 0.0


CLASS_METRICS: dict[str, Metric] = {
    "accuracy": Metric(
        _accuracy,
        lambda counts: 1 - _accuracy(counts),
        _constant_accuracy_error,
        luck=lambda counts: error_luck(counts.rows, counts.rows - max(counts.actual)),
    ),
    "precision": Metric(lambda counts: _averaged(_precision_of, counts, counts.average)),
    "recall": Metric(lambda counts: _averaged(_recall_of, counts, counts.average)),
    "f1": Metric(_f1, lambda counts: 1 - _f1(counts), _constant_f1_error, luck=_f1_luck),
    "macro_f1": Metric(
        _macro_f1, lambda counts: 1 - _macro_f1(counts), _constant_macro_f1_error, luck=_macro_luck
    ),
}
