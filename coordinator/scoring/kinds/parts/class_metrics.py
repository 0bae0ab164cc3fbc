"""The metrics that follow from counts of classes."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.metrics import Details, Metric, Metrics, Statistics
from meritnet.protocol.text import listed
from meritnet.protocol.wire.columns import Array, ClassName

DOMINANT_SHARE = 0.75  # if one class has more, a useful model can be less accurate than a constant
FEW_ROWS_OF_A_CLASS = 5
_JOINT_CLASSES = 64  # up to this many, it is quickest to count the (label, prediction) pairs
MAX_LISTED_CLASSES = 20

Average = Literal["binary", "macro", "micro", "weighted"]


@dataclass(frozen=True, slots=True)
class CountsByClass:
    """One entry a class. They are plain lists, which are quicker than arrays at this size."""

    rows: int
    actual: list[float]
    predicted: list[float]
    correct: list[float]

    def details(self, classes: Sequence[ClassName]) -> Details:
        """The precision and recall of each class among the labels, to four places, if the classes are few."""
        if len(classes) > MAX_LISTED_CLASSES:
            return Details()
        counts = zip(classes, self.correct, self.predicted, self.actual, strict=True)
        listing = {
            str(name): [round(ratio(right, given), 4), round(ratio(right, rows), 4)]
            for name, right, given, rows in counts
            if rows
        }
        return Details(listing)


@dataclass(frozen=True, slots=True)
class ClassCounts(CountsByClass):
    average: Average
    positive: int | None


def ratio(part: float, whole: float) -> float:
    """A share. It is capped at 1, because noised counts can contradict each other."""
    return min(1.0, part / whole) if whole > 0 else 0.0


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


def _paid_f1_error(counts: ClassCounts, average: Average) -> float:
    """A row without a class counts as a false one too, or leaving doubtful rows out would raise the precision.

    Such rows are spread over the classes as the other answers are.
    """
    given = round(sum(counts.predicted))
    if average != "binary" and 0 < given < counts.rows:
        counts = replace(counts, predicted=[count * counts.rows / given for count in counts.predicted])
    return 1 - _averaged(_f1_of, counts, average)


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


@dataclass
class ClassMetrics(Metrics):
    table = {
        "accuracy": Metric(
            _accuracy,
            lambda counts: 1 - _accuracy(counts),
            _constant_accuracy_error,
            luck=lambda counts: error_luck(counts.rows, counts.rows - max(counts.actual)),
        ),
        "precision": Metric(lambda counts: _averaged(_precision_of, counts, counts.average)),
        "recall": Metric(lambda counts: _averaged(_recall_of, counts, counts.average)),
        "f1": Metric(
            _f1, lambda counts: _paid_f1_error(counts, counts.average), _constant_f1_error, luck=_f1_luck
        ),
        "macro_f1": Metric(
            _macro_f1,
            lambda counts: _paid_f1_error(counts, "macro"),
            _constant_macro_f1_error,
            luck=_macro_luck,
        ),
    }
    row_metric = "accuracy"
    least_typical_loss = 0.1
    negligible_luck = 1.5

    classes: list[ClassName]
    positive: int | None
    average: Average

    @property
    def shown(self) -> Sequence[str]:
        return "accuracy", "precision", "recall", "f1"

    def summariser(self, labels: Array) -> Callable[[Array], Statistics]:
        classes = len(self.classes)
        width = classes + 1  # the first place is for unknown classes
        actual = np.bincount(labels, minlength=classes).tolist()
        row_starts = labels.astype(np.intp) * width + 1

        def count(codes: Array) -> ClassCounts:
            if width <= _JOINT_CLASSES:
                pairs = np.bincount(row_starts + codes, minlength=classes * width).reshape(-1, width)[:, 1:]
                predicted, correct = pairs.sum(axis=0), pairs.diagonal()
            else:
                predicted = np.bincount(codes + 1, minlength=width)[1:]
                correct = np.bincount(codes[codes == labels], minlength=classes)
            return ClassCounts(
                len(codes), actual, predicted.tolist(), correct.tolist(), self.average, self.positive
            )

        return count

    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        return np.asarray(answer != labels, np.float64)

    def constants(self, labels: Array) -> Iterable[Any]:
        return range(len(self.classes))

    def default_pay_by(self, labels: Array | None) -> dict[str, float]:
        if labels is not None and np.bincount(labels, minlength=1).max() > DOMINANT_SHARE * len(labels):
            return {"macro_f1": 1.0}
        return {"accuracy": 0.5, "macro_f1": 0.5}

    def has_skill(self, metric: str) -> bool:
        return super().has_skill(metric) and (metric, self.average) != ("f1", "weighted")

    def details(self, statistics: Statistics) -> Details:
        counts: ClassCounts = statistics
        return counts.details(self.classes)

    def describe_skill(self, skill: float, labels: Array, pay_by: Collection[str]) -> str:
        counts = np.bincount(labels)
        name, constant = "accuracy", counts.max() / len(labels)
        if "accuracy" not in pay_by and "macro_f1" in pay_by:
            name, constant = "macro F1", 1 / np.count_nonzero(counts)
        return f"about {constant + skill * (1 - constant):.0%} {name}"

    def warnings(self, labels: Array, rows: int, pay_by: Collection[str]) -> list[str]:
        expected = np.bincount(labels) / max(1, len(labels)) * rows
        rare = [self.classes[code] for code, count in enumerate(expected) if 0 < count < FEW_ROWS_OF_A_CLASS]
        if not rare or "macro_f1" not in pay_by:
            return []
        problem = f"a round expects under {FEW_ROWS_OF_A_CLASS} rows of the class {listed(rare)}"
        return [f"{problem}, which makes macro F1 noisy; use more rows a round, or merge rare classes"]
