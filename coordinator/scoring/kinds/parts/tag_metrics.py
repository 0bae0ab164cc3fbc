"""The metrics of tags."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.class_metrics import CountsByClass, error_luck, f1_luck, ratio
from meritnet.coordinator.scoring.kinds.parts.metrics import Details, Metric, Metrics
from meritnet.protocol.wire.columns import Array, ClassName


@dataclass(frozen=True, slots=True)
class TagCounts(CountsByClass):
    exact: int  # rows with all their tags right
    commonest: int  # rows with the commonest set of tags
    unknown: int  # predicted tags that are no class

    @property
    def mentions(self) -> float:
        """All tags of the labels and of the answer."""
        return sum(self.predicted) + self.unknown + sum(self.actual)


def _micro_f1(counts: TagCounts) -> float:
    return ratio(2 * sum(counts.correct), counts.mentions)


def _constant_micro_error(counts: TagCounts) -> float:
    """The best constant set holds some of the commonest tags."""
    hits = itertools.accumulate(sorted(counts.actual, reverse=True))
    total = sum(counts.actual)
    return 1 - max(ratio(2 * right, size * counts.rows + total) for size, right in enumerate(hits, 1))


def _macro_f1(counts: TagCounts) -> float:
    """Unknown tags have no F1 of their own, so the tags of the labels share them evenly as false ones."""
    classes = zip(counts.correct, counts.predicted, counts.actual, strict=True)
    share = counts.unknown / max(1, sum(map(bool, counts.actual)))
    return _mean([2 * right / (given + share + actual) for right, given, actual in classes if actual])


def _constant_macro_error(counts: TagCounts) -> float:
    """The best constant set holds every tag."""
    return 1 - _mean([2 * actual / (counts.rows + actual) for actual in counts.actual if actual])


def _hamming(counts: TagCounts) -> float:
    wrong = counts.mentions - 2 * sum(counts.correct)
    return wrong / (counts.rows * len(counts.actual))


def _constant_hamming(counts: TagCounts) -> float:
    return _mean([min(actual, counts.rows - actual) for actual in counts.actual]) / counts.rows


def _micro_luck(counts: TagCounts) -> float:
    return f1_luck(counts.rows, [sum(counts.actual)])


def _hamming_luck(counts: TagCounts) -> float:
    return error_luck(counts.rows, _constant_hamming(counts) * counts.rows * len(counts.actual))


def _macro_luck(counts: TagCounts) -> float:
    return f1_luck(counts.rows, counts.actual)


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / max(1, len(values))


@dataclass
class TagMetrics(Metrics):
    table = {
        "micro_f1": Metric(
            _micro_f1, lambda counts: 1 - _micro_f1(counts), _constant_micro_error, luck=_micro_luck
        ),
        "macro_f1": Metric(
            _macro_f1, lambda counts: 1 - _macro_f1(counts), _constant_macro_error, luck=_macro_luck
        ),
        "hamming": Metric(_hamming, _hamming, _constant_hamming, is_loss=True, luck=_hamming_luck),
        "exact_match": Metric(
            lambda counts: counts.exact / counts.rows,
            lambda counts: 1 - counts.exact / counts.rows,
            lambda counts: 1 - counts.commonest / counts.rows,
            luck=lambda counts: error_luck(counts.rows, counts.rows - counts.commonest),
        ),
    }
    row_metric = "hamming"
    least_typical_loss = 0.1

    classes: list[ClassName]

    def summariser(self, labels: Array) -> Callable[[Array], TagCounts]:
        actual = labels.sum(axis=0).tolist()
        commonest = max(Counter(map(bytes, np.packbits(labels, axis=1))).values(), default=0)

        def count(answer: Array) -> TagCounts:
            answer, unknown = self._split(answer)
            predicted, correct = answer.sum(axis=0).tolist(), (answer & labels).sum(axis=0).tolist()
            exact = int(np.count_nonzero((answer == labels).all(axis=1) & (unknown == 0)))
            return TagCounts(
                len(labels), actual, predicted, correct, exact, commonest, int(unknown.clip(0).sum())
            )

        return count

    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        answer, unknown = self._split(answer)
        return np.asarray(((answer != labels).sum(axis=1) + unknown.clip(0)) / len(self.classes))

    def _split(self, answer: Array) -> tuple[Array, Array]:
        """The columns of the classes, and each row's number of unknown tags, which is -1 for a gap."""
        return answer[:, : len(self.classes)], answer[:, len(self.classes) :].sum(axis=1)

    def constants(self, labels: Array) -> Iterable[Any]:
        """Sets of the commonest tags, from none to all."""
        ranks = np.argsort(np.argsort(-labels.sum(axis=0), kind="stable"))
        return ((ranks < size).astype(np.int8) for size in range(len(ranks) + 1))

    def default_pay_by(self, labels: Array | None) -> dict[str, float]:
        return {"micro_f1": 0.5, "macro_f1": 0.5}

    def details(self, statistics: TagCounts) -> Details:
        return statistics.details(self.classes)
