"""For private scores: which integers are noised, and how statistics are rebuilt from the noised ones.

The guarantee compares two rounds that differ in one label. Everything after `rebuild` sees only noised
values, public values (the number of rows, the predictions) and the rules.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Generic, TypeVar

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.kinds.parts.class_metrics import ClassCounts, ClassMetrics
from meritnet.coordinator.scoring.kinds.parts.number_metrics import ErrorSums

S = TypeVar("S")  # the statistics
M = TypeVar("M")  # the metrics
CLEAR_OF_NOISE = 3  # standard deviations


class NoiseModel(ABC, Generic[S, M]):
    public_setting: ClassVar[str]  # the task's key that says in public what the labels can be
    unit: ClassVar[int]  # the most that one label can move one of the integers
    covers: ClassVar[tuple[str, ...] | None] = (
        None  # the metrics that follow from the integers, if not all do
    )

    def __init__(self, rules: Rules, metrics: M) -> None:
        assert rules.private is not None
        self.rules = rules
        self.metrics = metrics
        self.private = rules.private
        self.sigma = rules.private.sigma

    @staticmethod
    @abstractmethod
    def squared_sensitivity(nodes: int) -> int:
        """Of a whole release, in units of `unit`."""

    @abstractmethod
    def split(self, statistics: S) -> tuple[list[int], list[int]]:
        """The integers that are the same for all nodes, and those that are this answer's own."""

    @abstractmethod
    def rebuild(self, shared: list[int], own: list[int], exact: S) -> S:
        """Statistics that a real answer could have. Of `exact`, only what is public may be used."""

    @abstractmethod
    def guesser(self, shared: list[int], rows: int) -> S:
        """The statistics of an answer that ignores the features."""

    @abstractmethod
    def is_too_noisy(self, guesser: S) -> bool:
        """Whether the guesser's error is so near to 0, for the noise, that no skill can be measured against it."""

    @abstractmethod
    def nudged(self, guesser: S) -> list[S]:
        """The statistics with each noised value in turn moved by one standard deviation."""

    @abstractmethod
    def metric_noise(self, rows: int) -> dict[str, float]:
        """The standard deviation of those metrics whose noise does not depend on the labels."""

    @abstractmethod
    def score_noise_factor(self) -> float:
        """The noise in a round score is about sigma times this, over the number of rows."""


class NoisedCounts(NoiseModel[ClassCounts, ClassMetrics]):
    public_setting = "classes"
    unit = 1

    @staticmethod
    def squared_sensitivity(nodes: int) -> int:
        return nodes + 2  # a label moves one count of each node's correct rows, and two counts of the classes

    def split(self, statistics: ClassCounts) -> tuple[list[int], list[int]]:
        return [int(count) for count in statistics.actual], [int(count) for count in statistics.correct]

    def rebuild(self, shared: list[int], own: list[int], exact: ClassCounts) -> ClassCounts:
        correct = [float(min(max(0, count), most)) for count, most in zip(own, exact.predicted, strict=True)]
        return replace(self.guesser(shared, exact.rows), predicted=exact.predicted, correct=correct)

    def guesser(self, shared: list[int], rows: int) -> ClassCounts:
        counts = [max(0, count) for count in shared] if max(shared) > 0 else [1] * len(shared)
        actual = [count * rows / sum(counts) for count in counts]
        correct = [count * count / rows for count in actual]
        return ClassCounts(rows, actual, actual, correct, self.metrics.average, self.metrics.positive)

    def is_too_noisy(self, guesser: ClassCounts) -> bool:
        return guesser.rows - max(guesser.actual) < CLEAR_OF_NOISE * self.sigma

    def nudged(self, guesser: ClassCounts) -> list[ClassCounts]:
        def nudge(counts: list[float]) -> Iterator[list[float]]:
            return ([*counts[:k], count + self.sigma, *counts[k + 1 :]] for k, count in enumerate(counts))

        return [replace(guesser, correct=counts) for counts in nudge(guesser.correct)] + [
            replace(guesser, actual=counts) for counts in nudge(guesser.actual)
        ]

    def metric_noise(self, rows: int) -> dict[str, float]:
        return {"accuracy": self.sigma / rows * self.score_noise_factor()}

    def score_noise_factor(self) -> float:
        return math.sqrt(len(self.metrics.classes))


class NoisedErrorSums(NoiseModel[ErrorSums, object]):
    """Each sum is counted in whole steps. One label moves it by at most `unit` of them, rounding included."""

    public_setting = "bounds"
    unit = 2**20
    _STEPS = unit - 2

    @property
    def _span(self) -> float:
        assert self.private.bounds is not None
        return self.private.bounds[1] - self.private.bounds[0]

    @staticmethod
    def squared_sensitivity(nodes: int) -> int:
        return 2 * nodes + 2  # a label moves each node's two sums of errors, and the two of the labels

    def split(self, statistics: ErrorSums) -> tuple[list[int], list[int]]:
        shared = self._to_steps(statistics.around_median, statistics.around_mean)
        return shared, self._to_steps(statistics.absolute, statistics.squared)

    def rebuild(self, shared: list[int], own: list[int], exact: ErrorSums) -> ErrorSums:
        rows = exact.rows
        return ErrorSums(rows, *self._from_steps(own, rows), *self._from_steps(shared, rows))

    def guesser(self, shared: list[int], rows: int) -> ErrorSums:
        sums = self._from_steps(shared, rows)
        return ErrorSums(rows, *sums, *sums)

    def is_too_noisy(self, guesser: ErrorSums) -> bool:
        linear, squared = guesser.around_median / self._span, guesser.around_mean / self._span**2
        least = min(linear if name == "mae" else squared for name in self.rules.pay_by)
        return least < CLEAR_OF_NOISE * self.sigma

    def nudged(self, guesser: ErrorSums) -> list[ErrorSums]:
        linear, squared = self.sigma * self._span, self.sigma * self._span**2
        steps = {"absolute": linear, "squared": squared, "around_median": linear, "around_mean": squared}
        return [replace(guesser, **{name: getattr(guesser, name) + step}) for name, step in steps.items()]

    def metric_noise(self, rows: int) -> dict[str, float]:
        return {"mae": self.sigma / rows * self._span, "mse": self.sigma / rows * self._span**2}

    def score_noise_factor(self) -> float:
        return 4  # on labels that fill their bounds evenly, a constant is off by a quarter of the span

    def _to_steps(self, linear: float, squared: float) -> list[int]:
        return [round(linear / self._span * self._STEPS), round(squared / self._span**2 * self._STEPS)]

    def _from_steps(self, steps: list[int], rows: int) -> tuple[float, float]:
        linear, squared = (min(max(value / self._STEPS, 0.0), rows) for value in steps)
        return linear * self._span, max(squared, linear**2 / rows) * self._span**2  # no RMSE is below its MAE
