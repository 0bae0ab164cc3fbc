"""The metrics of probabilities, and the sums from which they follow."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.class_metrics import (
    FEW_ROWS_OF_A_CLASS,
    ClassCounts,
    ClassMetrics,
)
from meritnet.coordinator.scoring.kinds.parts.metrics import Details, Metric, sum_of_squares
from meritnet.protocol.wire.columns import Array

EPSILON = float(np.finfo(np.float64).eps)  # the clip of the log loss, as in scikit-learn
MOST_GROUPS, LEAST_GROUP_ROWS = 10, 20  # for calibration; a smaller group would give its labels away


class Ranking(NamedTuple):
    """Of one class against the rest."""

    positives: int
    auc: float
    average_precision: float


@dataclass(frozen=True, slots=True)
class ProbabilitySums:
    counts: ClassCounts  # of the likeliest class
    squared: float  # half of the squared distances from the labels, so that a row adds at most 1
    surprise: float = math.nan  # minus the logarithms of the right classes' probabilities
    rankings: Sequence[Ranking] = ()  # of the classes that the labels have


def _rank(scores: Array, positives: Array) -> Ranking:
    ordered, own = np.sort(scores), np.sort(scores[positives])
    # Each distinct score of a positive row is one step of the two curves.
    starts = np.flatnonzero(np.concatenate([[True], own[1:] != own[:-1]]))
    sizes, steps, count = np.diff(starts, append=len(own)), own[starts], len(own)
    below, up_to = np.searchsorted(ordered, steps, "left"), np.searchsorted(ordered, steps, "right")
    twice_the_wins = int(sizes @ (below + up_to)) - count**2
    precisions = (count - starts) / (len(scores) - below)
    auc = twice_the_wins / (2 * count * (len(scores) - count))
    return Ranking(count, auc, float((sizes * precisions).sum()) / count)


def brier_scale(classes: int) -> int:
    """With two classes, scikit-learn counts only one's squared error."""
    return 1 if classes == 2 else 2


def _shares(sums: ProbabilitySums) -> list[float]:
    return [count / sums.counts.rows for count in sums.counts.actual]


def _brier(sums: ProbabilitySums) -> float:
    return sums.squared / sums.counts.rows * brier_scale(len(sums.counts.actual))


def _constant_brier(sums: ProbabilitySums) -> float:
    shares = _shares(sums)
    return math.fsum(share * (1 - share) for share in shares) / 2 * brier_scale(len(shares))


def _log_loss(sums: ProbabilitySums) -> float:
    return sums.surprise / sums.counts.rows


def _entropy(sums: ProbabilitySums) -> float:
    return -math.fsum(share * math.log(share) for share in _shares(sums) if share)


def _auc(sums: ProbabilitySums) -> float | None:
    return _mean([one.auc for one in sums.rankings])


def _average_precision(sums: ProbabilitySums) -> float | None:
    return _mean([one.average_precision for one in sums.rankings])


def _constant_precision_error(sums: ProbabilitySums) -> float:
    return 1 - (_mean([one.positives / sums.counts.rows for one in sums.rankings]) or 0.0)


def _auc_luck(sums: ProbabilitySums) -> float:
    """From the variance of the Mann-Whitney statistic. A guesser's classes may all be lucky at once."""
    rows = sums.counts.rows
    spreads = [math.sqrt((rows + 1) / (3 * one.positives * (rows - one.positives))) for one in sums.rankings]
    return (_mean(spreads) or 0.0) ** 2


def _precision_luck(sums: ProbabilitySums) -> float:
    """One positive row that comes first by chance adds 1 / positives. As for F1, half of that counts."""
    return 1 / sums.counts.rows + (_mean([0.5 / one.positives for one in sums.rankings]) or 0.0) ** 2


def _mean(values: list[float]) -> float | None:
    return math.fsum(values) / len(values) if values else None


def one_hot(codes: Array, classes: int) -> NDArray[np.float64]:
    return np.asarray(codes[:, None] == np.arange(classes), np.float64)


class ProbabilityMetrics(ClassMetrics):
    table = {
        "brier": Metric(_brier, _brier, _constant_brier, is_loss=True),
        "log_loss": Metric(_log_loss, _log_loss, _entropy, is_loss=True),
        "auc": Metric(_auc, lambda sums: 1 - (_auc(sums) or 0.0), lambda _: 0.5, luck=_auc_luck),
        "average_precision": Metric(
            _average_precision,
            lambda sums: 1 - (_average_precision(sums) or 0.0),
            _constant_precision_error,
            luck=_precision_luck,
        ),
    } | {name: metric.over(lambda sums: sums.counts) for name, metric in ClassMetrics.table.items()}
    row_metric = "brier"
    shown = ("brier", "log_loss", "auc", "average_precision")
    negligible_luck = 1.0

    def summariser(self, labels: Array) -> Callable[[Array], ProbabilitySums]:
        count = super().summariser(labels)
        rows = len(labels)
        classes = len(self.classes)
        positive = self.positive
        right = np.arange(rows) * classes + labels
        ranked = [positive] if classes == 2 and positive is not None else np.unique(labels).tolist()
        members = {code: own for code in ranked if 0 < len(own := np.flatnonzero(labels == code)) < rows}

        def add_up(answer: Array) -> ProbabilitySums:
            errors = answer.flatten()
            given = errors[right]
            errors[right] = given - 1
            likeliest = (
                (answer[:, 1] > answer[:, 0]).astype(np.intp) if classes == 2 else answer.argmax(axis=1)
            )
            surprise = abs(float(np.log(np.maximum(given, EPSILON)).sum()))
            rankings = [_rank(answer[:, code], own) for code, own in members.items()]
            return ProbabilitySums(count(likeliest), sum_of_squares(errors) / 2, surprise, rankings)

        return add_up

    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        squared = np.square(answer - one_hot(labels, len(self.classes))).sum(axis=1)
        return np.asarray(squared / 2 * brier_scale(len(self.classes)))

    def constants(self, labels: Array) -> Iterable[Any]:
        yield np.bincount(labels, minlength=len(self.classes)) / len(labels)
        yield from np.eye(len(self.classes))

    def default_pay_by(self, labels: Array | None) -> dict[str, float]:
        return {"brier": 1.0}

    def details(self, statistics: ProbabilitySums) -> Details:
        return super().details(statistics.counts)

    def calibration(self, answer: Array, labels: Array) -> list[list[float]] | None:
        """For groups of rows of equal size: the mean probability, and how often that class was the right one."""
        if not (groups := min(MOST_GROUPS, len(labels) // LEAST_GROUP_ROWS)):
            return None
        about = answer.argmax(axis=1) if self.positive is None or len(self.classes) != 2 else self.positive
        said = answer[np.arange(len(labels)), about]
        pairs = np.column_stack([said, labels == about])[np.argsort(said, kind="stable")]
        return [
            [float(f"{mean:.3g}") for mean in group.mean(axis=0)] for group in np.array_split(pairs, groups)
        ]

    def describe_skill(self, skill: float, labels: Array, pay_by: Collection[str]) -> str:
        if "brier" in pay_by:
            return f"a Brier score {skill:.0%} below that of the classes' shares"
        return f"an AUC of about {(1 + skill) / 2:.2f}" if "auc" in pay_by else f"a skill of {skill:.2f}"

    def warnings(self, labels: Array, rows: int, pay_by: Collection[str]) -> list[str]:
        counts = np.bincount(labels, minlength=2)
        expected = (len(labels) - counts.max()) / max(1, len(labels)) * rows
        if not len(labels) or expected >= FEW_ROWS_OF_A_CLASS:
            return []
        problem = f"a round expects only {expected:.1f} rows outside the commonest class"
        return [f"{problem}, so scores are noisy and some rounds are void; use more rows a round"]
