"""The metrics of numbers, and of their quantiles."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.metrics import Metric, Metrics, sum_of_squares
from meritnet.protocol.wire.columns import Array

CENTRAL_PERCENTS = (50, 80, 90, 95)
SAME_LEVEL = 1e-7  # a level may have been computed, or stored as float32


@dataclass(frozen=True, slots=True)
class ErrorSums:
    rows: int
    absolute: float
    squared: float
    around_median: float  # the labels' own absolute deviations
    around_mean: float  # and their squared ones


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


class NumberMetrics(Metrics):
    table = {
        "mae": Metric(_mae, _mae, lambda sums: sums.around_median / sums.rows, is_loss=True),
        "mse": Metric(_mse, _mse, _variance, is_loss=True),
        "rmse": Metric(_rmse, _rmse, lambda sums: math.sqrt(_variance(sums)), is_loss=True),
        "r2": Metric(_r2, _mse, _variance, error_shown_as="mse"),
    }
    row_metric = "mae"
    aliases = {"l1": "mae", "l2": "mse"}
    shown = ("mae", "rmse", "r2")
    is_unbounded = True

    def summariser(self, labels: Array) -> Callable[[Array], ErrorSums]:
        scratch, spread = labels.astype(np.float64), (0.0, 0.0)
        if (
            len(labels) and labels.min() < labels.max()
        ):  # the mean of equal floats may round, so test for that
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

    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        return np.asarray(np.abs(answer - labels), np.float64)

    def constants(self, labels: Array) -> Iterable[Any]:
        return [labels.mean(), *np.quantile(labels, np.arange(1, 10) / 10)]

    def default_pay_by(self, labels: Array | None) -> dict[str, float]:
        return {"mae": 0.5, "r2": 0.5}

    def describe_skill(self, skill: float, labels: Array, pay_by: Collection[str]) -> str:
        return (
            f"an r2 of about {skill:.2f}" if "r2" in pay_by else super().describe_skill(skill, labels, pay_by)
        )


@dataclass(frozen=True, slots=True)
class PinballSums:
    pinball: float
    coverage: float | None
    constant: float  # the pinball loss of the labels' own quantiles
    central: Mapping[int, float]  # the coverage of each central interval, by its percent


def _wis(sums: PinballSums) -> float:
    return 2 * sums.pinball


def _central_coverage(percent: int) -> Metric:
    return Metric(lambda sums: sums.central[percent], since=3)


@dataclass
class QuantileMetrics(Metrics):
    row_metric = "pinball"
    is_unbounded = True

    quantiles: list[float]

    def __post_init__(self) -> None:
        ends = {one: (self._place(0.5 - one / 200), self._place(0.5 + one / 200)) for one in CENTRAL_PERCENTS}
        self._central = {one: places for one, places in ends.items() if None not in places}
        self.table = {
            "pinball": Metric(
                lambda sums: sums.pinball, lambda sums: sums.pinball, lambda sums: sums.constant, is_loss=True
            ),
            "coverage": Metric(lambda sums: sums.coverage),
            "wis": Metric(_wis, _wis, lambda sums: 2 * sums.constant, is_loss=True, since=3),
            **{f"coverage_{percent}": _central_coverage(percent) for percent in self._central},
        }

    @property
    def shown(self) -> Sequence[str]:
        """With a forecast hub's levels, the figures that hubs publish."""
        of_hubs = ("wis", "coverage_50", "coverage_95")
        return of_hubs if self.table.keys() >= set(of_hubs) else ("pinball", "coverage")

    def _place(self, level: float) -> int | None:
        return next((at for at, own in enumerate(self.quantiles) if abs(own - level) < SAME_LEVEL), None)

    def summariser(self, labels: Array) -> Callable[[Array], PinballSums]:
        constant = float(self.row_losses(self._own_quantiles(labels), labels).mean()) if len(labels) else 0.0

        def add_up(answer: Array) -> PinballSums:
            def covered(low: int | None, high: int | None) -> float:
                return float(((answer[:, low] <= labels) & (labels <= answer[:, high])).mean())

            coverage = covered(0, -1) if len(self.quantiles) > 1 else None
            central = {percent: covered(*places) for percent, places in self._central.items()}
            return PinballSums(float(self.row_losses(answer, labels).mean()), coverage, constant, central)

        return add_up

    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        above = labels[:, None] - answer
        losses: Array = (above * (np.array(self.quantiles) - (above < 0))).mean(axis=1)
        return np.abs(losses)  # never -0

    def constants(self, labels: Array) -> Iterable[Any]:
        numbers = NumberMetrics().constants(labels)
        return [self._own_quantiles(labels), *(np.full(len(self.quantiles), one) for one in numbers)]

    def _own_quantiles(self, labels: Array) -> Array:
        """Without interpolation, since only those have the least pinball loss."""
        return np.quantile(labels, self.quantiles, method="inverted_cdf")
