"""What the metrics of spans and of boxes share: counts of found, false and missed marks."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.answers import NO_TEXT
from meritnet.coordinator.scoring.kinds.parts.class_metrics import CountsByClass, f1_luck, ratio
from meritnet.coordinator.scoring.kinds.parts.mark_matching import Floats, Matches
from meritnet.coordinator.scoring.kinds.parts.marks import MarkReader, MarkTable
from meritnet.coordinator.scoring.kinds.parts.metrics import Details, Metric, Metrics
from meritnet.protocol.wire.columns import Array

ROW_F1 = "row_f1"
COMMON_LABELS = 3
CONSTANT_SIZES = (1, 2, 3, 4, 6, 8, 12, 20)  # the marks in each constant answer that is tried


class MarkedRows(NamedTuple):
    """Some rows' labels."""

    texts: Array
    marks: MarkTable
    by_row: NDArray[np.intp]  # the number of marks
    by_class: NDArray[np.intp]


class Checked(NamedTuple):
    """An answer against the labels. The first threshold of `matches` says which marks are right."""

    marks: MarkTable
    matches: Matches
    gaps: NDArray[np.bool_]

    def of_rows(self, is_kept: NDArray[np.bool_]) -> "Checked":
        kept, (hits, turn, _) = np.flatnonzero(is_kept[self.marks.row]), self.matches
        matches = Matches(hits.take(kept, axis=1), turn[kept], None)
        return Checked(self.marks.of_rows(is_kept), matches, self.gaps[is_kept])


@dataclass(frozen=True, slots=True)
class MarkCounts(CountsByClass):
    values: Mapping[str, float | None]  # by metric
    best_constant: Callable[[str], float]  # the same, for the best constant answer


def measured(name: str) -> Metric:
    return Metric(lambda counts: counts.values[name])


def paid(name: str, *, by_class: bool = False) -> Metric:
    """`by_class` if each class counts alike, so that a lucky hit on a rare one weighs much."""

    def constant_error(counts: MarkCounts) -> float:
        return 1 - counts.best_constant(name) if any(counts.actual) else 0.0

    def luck(counts: MarkCounts) -> float:
        sizes = counts.actual if by_class else [sum(counts.actual)]
        return f1_luck(counts.rows, [size * constant_error(counts) for size in sizes])

    return Metric(
        lambda counts: counts.values[name],
        lambda counts: 1 - (counts.values[name] or 0),
        constant_error,
        luck=luck,
    )


def best_f1(hits: Iterable[int], rows: int, actual: int) -> float:
    """Of a constant answer, whose marks are chosen among some that are right in so many rows each."""
    found = np.cumsum(sorted(hits, reverse=True))
    return float((2 * found / (np.arange(1, len(found) + 1) * rows + actual)).max(initial=0))


@dataclass(frozen=True)
class MarkMetrics(Metrics):
    row_metric = ROW_F1
    least_typical_loss = 0.1

    reader: MarkReader

    @abstractmethod
    def match(self, answer: MarkTable, truth: MarkTable) -> Matches: ...

    @abstractmethod
    def measure(self, answer: Checked, truth: MarkedRows) -> dict[str, float | None]:
        """All metrics but the row metric."""

    @abstractmethod
    def best_constant(self, metric: str, truth: MarkedRows) -> float: ...

    @abstractmethod
    def common_marks(self, truth: MarkedRows) -> Sequence[str]:
        """Answers to one row, of a growing number of the marks that are right most often."""

    def summariser(self, labels: Array) -> Callable[[Array], MarkCounts]:
        count = self._counter(truth := self.marked(labels))
        return lambda answer: count(self.check(answer, truth))

    def part_summariser(
        self, answers: Sequence[Array], labels: Array
    ) -> Callable[[NDArray[np.intp]], Iterator[MarkCounts]]:
        """Each answer is parsed and matched only once."""
        truth = self.marked(labels)
        checked = [self.check(answer, truth) for answer in answers]

        def of_rows(rows: NDArray[np.intp]) -> Iterator[MarkCounts]:
            is_kept = np.isin(np.arange(len(labels)), rows)
            count = self._counter(self._with_counts(labels[is_kept], truth.marks.of_rows(is_kept)))
            return (count(answer.of_rows(is_kept)) for answer in checked)

        return of_rows

    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        truth = self.marked(labels)
        return 1 - row_f1(self.check(answer, truth), truth)

    def constants(self, labels: Array) -> Iterable[Any]:
        return self._constants(self.marked(labels))

    def default_pay_by(self, labels: Array | None) -> dict[str, float]:
        return {next(iter(self.table)): 1.0}

    def details(self, statistics: MarkCounts) -> Details:
        return statistics.details(self.reader.classes)

    def by_class(self, codes: Array) -> NDArray[np.intp]:
        return np.bincount(codes[codes >= 0], minlength=len(self.reader.classes))

    def marked(self, labels: Array) -> MarkedRows:
        return self._with_counts(labels, self.reader.table(labels))

    def check(self, answer: Array, truth: MarkedRows) -> Checked:
        marks = self.reader.table(answer)
        return Checked(marks, self.match(marks, truth.marks), np.asarray(answer == NO_TEXT))

    def _with_counts(self, labels: Array, marks: MarkTable) -> MarkedRows:
        return MarkedRows(
            labels, marks, np.bincount(marks.row, minlength=len(labels)), self.by_class(marks.code)
        )

    def _counter(self, truth: MarkedRows) -> Callable[[Checked], MarkCounts]:
        rows, actual = len(truth.texts), truth.by_class.tolist()

        @cache
        def best(metric: str) -> float:
            return self._best_by_rows(truth) if metric == ROW_F1 else self.best_constant(metric, truth)

        def count(answer: Checked) -> MarkCounts:
            codes, hits = answer.marks.code, answer.matches.hits[0]
            values = self.measure(answer, truth) | {ROW_F1: math.fsum(row_f1(answer, truth)) / rows}
            predicted, correct = self.by_class(codes).tolist(), self.by_class(codes[hits]).tolist()
            return MarkCounts(rows, actual, predicted, correct, values, best)

        return count

    def _constants(self, truth: MarkedRows) -> list[str]:
        times = Counter(truth.texts.tolist())
        common = sorted(times, key=lambda text: (-times[text], text))[:COMMON_LABELS]
        return list(dict.fromkeys(["[]", *self.common_marks(truth), *common]))

    def _best_by_rows(self, truth: MarkedRows) -> float:
        answers = (np.full(len(truth.texts), text, object) for text in self._constants(truth))
        return max(math.fsum(row_f1(self.check(one, truth), truth)) for one in answers) / len(truth.texts)


def given_count(answer: Checked, truth: MarkedRows) -> int:
    """A gap misses its row's marks. Where there are none, it counts as one false mark, so it is never right."""
    return len(answer.marks.row) + int(np.count_nonzero(answer.gaps & (truth.by_row == 0)))


def f1_of(hits: NDArray[np.bool_], answer: Checked, truth: MarkedRows) -> float:
    return ratio(2 * int(hits.sum()), given_count(answer, truth) + len(truth.marks.row))


def row_f1(answer: Checked, truth: MarkedRows) -> Floats:
    rows = len(truth.by_row)
    found = np.bincount(answer.marks.row[answer.matches.hits[0]], minlength=rows)
    total = np.bincount(answer.marks.row, minlength=rows) + truth.by_row + answer.gaps
    return np.divide(2 * found, total, out=np.ones(rows), where=total > 0)
