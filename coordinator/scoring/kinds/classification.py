"""The registry of metrics. To add one, add an entry to METRICS."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from meritnet.coordinator.domain.rules import Average, ClassName, Kind, Rules
from meritnet.coordinator.scoring.kinds.statistics import ClassCounts, ErrorSums, Statistics

MAX_LISTED_CLASSES = 20
ALIASES = {"l1": "mae", "l2": "mse"}


@dataclass(frozen=True)
class Metric:
    kind: Kind
    measure: Callable[[Any], float | None]
    is_loss: bool = False
    # Skill is 1 - shortfall / blind: an answer's distance from perfect, over that of the best answer
    # that ignores the features. A metric without the two has no skill.
    shortfall: Callable[[Any], float] | None = None
    blind: Callable[[Any], float] | None = None
    since: int = 1  # the first Rules.version to have it; an audit recomputes older rounds without it


def ratio(part: float, whole: float) -> float:
    """A share. Noised counts need not agree with each other, hence the cap."""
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
    total = math.fsum(
        weight * per_class(*entry) for weight, entry in zip(weights, classes, strict=True) if weight
    )
    return ratio(total, math.fsum(weights))


def _f1(counts: ClassCounts) -> float:
    return _averaged(_f1_of, counts, counts.average)


def _macro_f1(counts: ClassCounts) -> float:
    return _averaged(_f1_of, counts, "macro")


def _blind_accuracy(counts: ClassCounts) -> float:
    return 1 - max(counts.actual) / counts.rows


def _blind_macro_f1(counts: ClassCounts) -> float:
    return 1 - 1 / max(1, sum(actual > 0 for actual in counts.actual))


def _blind_f1(counts: ClassCounts) -> float:
    if counts.average != "binary":
        return _blind_accuracy(counts) if counts.average == "micro" else _blind_macro_f1(counts)
    share = counts.actual[counts.positive or 0] / counts.rows
    return 1 - 2 * share / (1 + share) if share > 0 else 0.0  # with no positive row, no answer beats another


def _mae(sums: ErrorSums) -> float:
    return sums.absolute / sums.rows


def _mse(sums: ErrorSums) -> float:
    return sums.squared / sums.rows


def _rmse(sums: ErrorSums) -> float:
    return math.sqrt(_mse(sums))


def _variance(sums: ErrorSums) -> float:
    return sums.around_mean / sums.rows


def _r2(sums: ErrorSums) -> float | None:
    if sums.rows < 2:
        return None
    return 1 - sums.squared / sums.around_mean if sums.around_mean > 0 else float(sums.absolute == 0)


METRICS: dict[str, Metric] = {
    "accuracy": Metric("classification", _accuracy, False, lambda c: 1 - _accuracy(c), _blind_accuracy),
    "precision": Metric("classification", lambda c: _averaged(_precision_of, c, c.average)),
    "recall": Metric("classification", lambda c: _averaged(_recall_of, c, c.average)),
    "f1": Metric("classification", _f1, False, lambda c: 1 - _f1(c), _blind_f1),
    "macro_f1": Metric("classification", _macro_f1, False, lambda c: 1 - _macro_f1(c), _blind_macro_f1),
    "mae": Metric("regression", _mae, True, _mae, lambda s: s.around_median / s.rows),
    "mse": Metric("regression", _mse, True, _mse, _variance),
    "rmse": Metric("regression", _rmse, True, _rmse, lambda s: math.sqrt(_variance(s))),
    "r2": Metric("regression", _r2, False, _mse, _variance),
}


def metric_names(kind: Kind) -> list[str]:
    return [name for name, metric in METRICS.items() if metric.kind == kind]


def has_skill(name: str, average: Average) -> bool:
    return METRICS[name].blind is not None and (name, average) != ("f1", "weighted")


def measure(statistics: Statistics, rules: Rules) -> dict[str, float | None]:
    return {
        name: metric.measure(statistics)
        for name, metric in METRICS.items()
        if metric.kind == rules.kind and metric.since <= rules.version
    }


def by_class(
    statistics: Statistics | None, classes: Sequence[ClassName] | None
) -> dict[str, list[float]] | None:
    """Precision and recall of each class among the labels, to four places, if the classes are few."""
    if not isinstance(statistics, ClassCounts) or classes is None or len(classes) > MAX_LISTED_CLASSES:
        return None
    counts = zip(classes, statistics.correct, statistics.predicted, statistics.actual, strict=True)
    return {
        str(name): [round(_precision_of(*rest), 4), round(_recall_of(*rest), 4)]
        for name, *rest in counts
        if rest[2]
    }
