"""What a kind measures. Each metric follows from a few sums over one answer, its statistics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.protocol.wire.columns import Array

Statistics = Any  # each kind has its own type
# BLAS shares a longer dot product among threads, and its last digits then depend on their number.
_DOT_BLOCK = 4096


@dataclass(frozen=True)
class Metric:
    """A metric with `error` and `constant_error` has a skill, 1 - error / constant_error, and can be paid."""

    measure: Callable[[Statistics], float | None]
    error: Callable[[Statistics], float] | None = None  # the answer's distance from a perfect one
    constant_error: Callable[[Statistics], float] | None = None  # that of the best constant answer
    is_loss: bool = False
    error_shown_as: str | None = None  # another metric whose value is this one's error
    since: int = 1  # the first Rules.version to have it; older rounds are audited without it

    # The variance of a guesser's skill, if it can be above 1 / rows.
    luck: Callable[[Statistics], float] | None = None
    parts: Callable[[Statistics], Sequence[Statistics]] = lambda own: [own]  # one for each output

    def over(self, select: Callable[[Statistics], Statistics]) -> "Metric":
        """The same metric, for statistics that hold its own."""
        return replace(self, parts=lambda statistics: self.parts(select(statistics)))

    def value(self, statistics: Statistics) -> float | None:
        """The mean over the outputs."""
        values = [value for part in self.parts(statistics) if (value := self.measure(part)) is not None]
        return sum(value / len(values) for value in values) if values else None

    def score(self, statistics: Statistics) -> float:
        """The metric itself, turned so that more is better."""
        return (self.value(statistics) or 0.0) * (-1 if self.is_loss else 1)

    def errors(self, statistics: Statistics) -> list[float]:
        """By output, or none if it has no skill."""
        return list(map(self.error, self.parts(statistics))) if self.error else []

    def constant_errors(self, statistics: Statistics) -> list[float]:
        return list(map(self.constant_error, self.parts(statistics))) if self.constant_error else []


class Metrics(ABC):
    table: Mapping[str, Metric]
    row_metric: str  # the one whose error is the mean of `row_losses`
    aliases: Mapping[str, str] = {}
    is_unbounded = False  # whether one label or answer can be off by any amount
    depends_on_order = False  # of the rows, so that a file's own order must be kept
    least_typical_loss = 0.0  # keeps a few rare errors from costing a node its vote
    negligible_luck = 1.0  # up to this factor, a rare class does not raise the pay threshold

    @abstractmethod
    def summariser(self, labels: Array) -> Callable[[Array], Statistics]:
        """A function that sums up any answer against these labels, of which there is at least one."""

    @abstractmethod
    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        """Each row's error, which is 0 for a perfect answer."""

    @abstractmethod
    def constants(self, labels: Array) -> Iterable[Any]:
        """Answers to one row, among which the best constant answer to these labels is sought."""

    def part_summariser(
        self, answers: Sequence[Array], labels: Array
    ) -> Callable[[NDArray[np.intp]], Iterator[Statistics]]:
        """A function that sums up each of these answers on some of the rows, which it gets in their order."""

        def of_rows(rows: NDArray[np.intp]) -> Iterator[Statistics]:
            return map(self.summariser(labels[rows]), (answer.take(rows, axis=0) for answer in answers))

        return of_rows

    @property
    def shown(self) -> Sequence[str]:
        """In terminal tables."""
        return list(self.table)

    def default_pay_by(self, labels: Array | None) -> dict[str, float]:
        """`labels` is None if they are private, since the choice is published."""
        return {self.row_metric: 1.0}

    def are_right(self, answer: Array, labels: Array) -> NDArray[np.bool_]:
        return np.asarray(self.row_losses(answer, labels) == 0)

    def has_skill(self, metric: str) -> bool:
        return self.table[metric].constant_error is not None

    def details(self, statistics: Statistics) -> "Details":
        return Details()

    def calibration(self, answer: Array, labels: Array) -> list[list[float]] | None:
        """The `calibration` of a node's line."""
        return None

    def output_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        """The same, with a column for each output if there are several."""
        return self.row_losses(answer, labels)

    def output_units(self, labels: Array) -> Array | None:
        """If there are several outputs: what each one's errors are divided by, so that they count alike."""
        return None

    def on_scale(self, values: Array) -> Array:
        """Labels or answers, on the scale on which errors are measured."""
        return values

    def describe_skill(self, skill: float, labels: Array, pay_by: Collection[str]) -> str:
        """The value of a familiar metric that gives this much skill."""
        return f"{skill:.0%} less error than a constant"

    def warnings(self, labels: Array, rows: int, pay_by: Collection[str]) -> list[str]:
        """About rounds of this many rows."""
        return []


class Details(NamedTuple):
    """The `classes` and `outputs` of a node's line."""

    classes: dict[str, list[float]] | None = None
    outputs: dict[str, dict[str, float | None]] | None = None


def sum_of_squares(values: NDArray[np.float64]) -> float:
    blocks = values[: len(values) - len(values) % _DOT_BLOCK].reshape(-1, _DOT_BLOCK)
    rest = values[blocks.size :]
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.vecdot(blocks, blocks).sum() + rest @ rest)
