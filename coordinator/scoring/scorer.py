"""What a round measures: its kind's metrics, and the operator's own loss if the task has one."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.metrics import Metric, Statistics
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.wire.classes import UNKNOWN
from meritnet.protocol.wire.columns import Array

LOSS = "loss"
LUCK_SIGMAS = 3
GUESSING_RATES = np.geomspace(1e-4, 0.5, 40)


class LossError(MeritnetError):
    """The operator's loss raised, or returned something that is no loss. Nothing is settled with it."""


class OperatorLoss(Protocol):
    @property
    def hash(self) -> str: ...
    def __call__(self, labels: Array, answers: Array) -> object: ...


class Scorer:
    def __init__(self, kind: Kind, rules: Rules) -> None:
        self.kind, self.rules = kind, rules
        self.metrics: Mapping[str, Metric] = kind.metrics.table
        self.row_metric = kind.metrics.row_metric

    def summariser(self, labels: Array) -> Callable[[Array], Statistics]:
        return self.kind.metrics.summariser(labels)

    def operator_losses(self, answer: Array, labels: Array) -> NDArray[np.float64] | None:
        return None

    def with_losses(self, labels: Array) -> Callable[[Statistics, Array | None], Statistics]:
        """Joins the kind's statistics to `operator_losses`, so that those are worked out only once for all parts."""
        return lambda own, _: own

    def perfect(self, labels: Array) -> Statistics:
        return self.summariser(labels)(self.kind.answers.perfect(labels))

    def own(self, statistics: Statistics) -> Statistics:
        """The part that the kind made."""
        return statistics

    def measure(self, statistics: Statistics) -> dict[str, float | None]:
        metrics = self.kind.metrics.table.items()
        return {name: one.value(statistics) for name, one in metrics if one.since <= self.rules.version}

    def row_errors(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        """Their mean is the error by `row_metric`. There is a column for each output, if there are several."""
        return self.kind.metrics.output_losses(answer, labels)

    def as_vectors(self, answer: Array) -> NDArray[np.float64]:
        return self.kind.answers.as_vectors(answer)

    def luck(self, statistics: Statistics, rows: int) -> float:
        """The variance of a guesser's round score, in units of 1 / rows. The statistics of any answer will do."""
        luck = self._exact_luck(statistics, rows)
        return luck if luck > self.kind.metrics.negligible_luck else 1.0

    def _exact_luck(self, statistics: Statistics, rows: int) -> float:
        paid = [(self.metrics[name], weight) for name, weight in self.rules.pay_by.items()]
        variances = [max(map(one.luck, one.parts(statistics))) if one.luck else 0.0 for one, _ in paid]
        spreads = [math.sqrt(max(1.0, rows * variance)) for variance in variances]
        return float(np.average(spreads, weights=[weight for _, weight in paid])) ** 2

    @property
    def limits_outliers(self) -> bool:
        """In what later rounds are paid by. Private labels and answers are within public bounds already."""
        return self.kind.metrics.is_unbounded and not self.rules.private

    def counted_score(self, round_score: float) -> float:
        """As it enters a standing. Plain metrics have no floor, so an outlier would stop a node's pay for long."""
        may_earn = not all(self.metrics[name].is_loss for name in self.rules.pay_by)
        return max(-1.0, round_score) if may_earn and not self.rules.skill else round_score


class _Constants:
    """What answers that ignore the features lose. It is worked out when it is first needed."""

    def __init__(self, losses: Callable[[], Iterable[NDArray[np.float64]]]) -> None:
        self.losses = losses
        # Not `cached_property`: before Python 3.12 all instances share its lock, so a slow loss would stop others.
        self.best, self.luck = cache(self._best), cache(self._luck)
        self.worst = cache(lambda: reduce(np.maximum, losses()))  # on each row

    def _best(self) -> NDArray[np.float64]:
        return min(self.losses(), key=_mean)

    def _luck(self) -> float:
        """A guesser gives another constant on a share of the rows. That costs on average, but may hit a dear row."""
        rates, rows, reach = GUESSING_RATES, len(self.best()), 0.0
        for losses in self.losses():
            extra = losses - self.best()
            spread = np.sqrt(rates * (1 - rates) * extra.var() / rows)
            reach = max(reach, float((spread - rates * extra.mean() / LUCK_SIGMAS).max()))
        return (reach / float(self.best().mean())) ** 2


class _LossSums(NamedTuple):
    own: Statistics
    loss: float
    constants: _Constants


LOSS_METRIC = Metric(
    lambda sums: sums.loss,
    lambda sums: sums.loss,
    lambda sums: _mean(sums.constants.best()),
    is_loss=True,
    luck=lambda sums: sums.constants.luck(),
)


class LossScorer(Scorer):
    def __init__(self, kind: Kind, rules: Rules, loss: OperatorLoss) -> None:
        super().__init__(kind, rules)
        self._loss = loss
        self.metrics = {name: metric.over(self.own) for name, metric in kind.metrics.table.items()} | {
            LOSS: LOSS_METRIC
        }
        self.row_metric = LOSS if LOSS in rules.pay_by else kind.metrics.row_metric

    def summariser(self, labels: Array) -> Callable[[Array], _LossSums]:
        summarise, constants = self.kind.metrics.summariser(labels), self._constants(labels)

        def add_up(answer: Array) -> _LossSums:
            losses = self._counted_losses(answer, labels, constants)
            return _LossSums(summarise(answer), _mean(losses), constants)

        return add_up

    def operator_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        return self._counted_losses(answer, labels, self._constants(labels))

    def with_losses(self, labels: Array) -> Callable[[Statistics, Any], _LossSums]:
        constants = self._constants(labels)
        return lambda own, losses: _LossSums(own, _mean(losses), constants)

    def _constants(self, labels: Array) -> _Constants:
        def of_constant(row: Any) -> NDArray[np.float64]:
            return self._losses(self.kind.answers.constant(row, labels), labels)

        return _Constants(lambda: map(of_constant, self.kind.metrics.constants(labels)))

    def _counted_losses(self, answer: Array, labels: Array, constants: _Constants) -> NDArray[np.float64]:
        losses = self._losses(answer, labels)
        if (lacking := self.rows_without_class(answer)).any():  # a table of costs may well forget them
            losses = np.maximum(losses, lacking * constants.worst())
        return losses

    def rows_without_class(self, answer: Array) -> NDArray[np.bool_]:
        return np.asarray(self.kind.answers.gap == UNKNOWN and answer == UNKNOWN)

    def own(self, statistics: _LossSums) -> Statistics:
        return statistics.own

    def measure(self, statistics: _LossSums) -> dict[str, float | None]:
        return super().measure(statistics.own) | {LOSS: statistics.loss}

    def row_errors(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        return (self._losses if self.row_metric == LOSS else super().row_errors)(answer, labels)

    def _losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        # Copies, because the function may write to its arguments.
        returned = self._loss(self.kind.labels.shown(labels).copy(), self.kind.answers.shown(answer).copy())
        try:
            losses = np.asarray(returned, np.float64)
        except (TypeError, ValueError):
            raise LossError("the task's loss returned something other than numbers") from None
        if losses.shape != (len(labels),):
            wanted = f"one loss for each of {len(labels):,} rows"
            raise LossError(f"the task's loss returned the shape {losses.shape}, not {wanted}")
        if not (np.isfinite(losses) & (losses >= 0)).all():
            raise LossError("the task's loss returned a value that is negative, infinite or not a number")
        return losses


def scorer_of(rules: Rules, loss: OperatorLoss | None = None) -> Scorer:
    if rules.loss is None:
        return Scorer(kind_of(rules), rules)
    assert loss is not None
    return LossScorer(kind_of(rules), rules, loss)


def _mean(losses: NDArray[np.float64]) -> float:
    with np.errstate(over="ignore"):
        return float(losses.mean())


def without_loss(rules: Rules) -> Rules:
    """For when the operator's loss is not at hand. The kind's usual metric takes its place."""
    pay_by = {kind_of(rules).metrics.row_metric: 1.0} if LOSS in rules.pay_by else rules.pay_by
    return rules.model_copy(update={"loss": None, "pay_by": pay_by})
