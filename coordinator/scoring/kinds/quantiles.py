"""Quantiles: the label is a number, and the answer to a row is some quantiles of it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.base import (
    BestLoss,
    InvalidAnswer,
    KindSettings,
    LabelColumn,
    Metric,
    Starter,
    Vote,
    by_column,
)
from meritnet.coordinator.scoring.kinds.outliers import near_median
from meritnet.coordinator.scoring.kinds.regression import UNTESTED_TOLERANCE, Regression
from meritnet.coordinator.scoring.kinds.signatures import NEGLIGIBLE, SampledBySignature, one_residual_a_row
from meritnet.coordinator.scoring.kinds.validity import numbers_in_shape
from meritnet.protocol.text import counted, listed
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import Array

DEFAULT_QUANTILES = (0.1, 0.5, 0.9)
ROUNDING = 1e-6  # relative; a quantile may be this far below the one before it


@dataclass(frozen=True, slots=True)
class PinballSums:
    pinball: float
    coverage: float | None
    constant: float  # the pinball loss of the labels' own quantiles


@dataclass(frozen=True)
class Quantiles(SampledBySignature):
    name = "quantiles"
    setting_keys = ("quantiles",)
    for_several_labels = "multi_quantiles"
    metrics = {
        "pinball": Metric(
            lambda sums: sums.pinball, lambda sums: sums.pinball, lambda sums: sums.constant, is_loss=True
        ),
        "coverage": Metric(lambda sums: sums.coverage),
    }
    shown_metrics = ("pinball", "coverage")
    headline_metric = row_metric = "pinball"
    missing_label = np.float64(np.nan)
    vote_dtype = np.float64
    is_unbounded = True

    quantiles: list[float] = field(default_factory=lambda: list(DEFAULT_QUANTILES))

    @classmethod
    def is_implied_by(cls, settings: KindSettings) -> bool:
        return settings.quantiles is not None

    @classmethod
    def configure(cls, settings: KindSettings, labels: Sequence[LabelColumn]) -> Self:
        return cls(quantiles=settings.quantiles or list(DEFAULT_QUANTILES))

    def settings(self) -> dict[str, Any]:
        return {"quantiles": self.quantiles}

    def proposed_keys(self, labels: Array) -> dict[str, Any]:
        return super().proposed_keys(labels) | self.settings()

    def read_labels(self, column: LabelColumn) -> Array:
        return column.numbers()

    def default_pay_by(self, labels: Array | None) -> dict[str, float]:
        return {"pinball": 1.0}

    @property
    def form(self) -> AnswerForm:
        return AnswerForm(quantiles=self.quantiles)

    def as_answer(self, labels: Array) -> Array:
        return np.repeat(labels[..., None], len(self.quantiles), axis=-1)

    def read_answer(self, values: Array, rows: int) -> Array:
        numbers = numbers_in_shape(values, rows, self.form.shape, "give a number for each of batch.quantiles")
        falls = numbers[:, :-1] - numbers[:, 1:] > ROUNDING * np.abs(numbers[:, 1:])
        if crossing := int(np.count_nonzero(falls.any(axis=1))):
            raise InvalidAnswer(
                f"the quantiles of {counted(crossing, 'row')} cross; sort each row's, the lowest first"
            )
        return numbers

    def summariser(self, labels: Array) -> Callable[[Array], PinballSums]:
        constant = float(self.row_losses(self._own_quantiles(labels), labels).mean()) if len(labels) else 0.0

        def add_up(answer: Array) -> PinballSums:
            inside = (answer[:, 0] <= labels) & (labels <= answer[:, -1])
            coverage = float(inside.mean()) if len(self.quantiles) > 1 else None
            return PinballSums(float(self.row_losses(answer, labels).mean()), coverage, constant)

        return add_up

    def _own_quantiles(self, labels: Array) -> Array:
        """Without interpolation, since only those have the least pinball loss."""
        return np.quantile(labels, self.quantiles, method="inverted_cdf")

    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        above = labels[:, None] - answer
        losses: Array = (above * (np.array(self.quantiles) - (above < 0))).mean(axis=1)
        return np.abs(losses)  # never -0

    def constants(self, labels: Array) -> Iterable[Any]:
        return [self._own_quantiles(labels), *self.as_answer(np.array(Regression().constants(labels)))]

    def error_sampler(self, labels: Array | None) -> Callable[[Array], Array]:
        assert labels is not None
        negligible = NEGLIGIBLE * float(labels.std()) if len(labels) else 0.0
        return lambda answer: one_residual_a_row(
            self.row_losses(answer, labels), answer - labels[:, None], negligible
        )

    def vote(self, answers: Array, best_loss: BestLoss) -> Vote:
        """A voter agrees if its quantiles are on average as near as the best voter's are to the labels."""
        # The pinball loss of a median is half of its error.
        means = near_median(answers, None if best_loss is None else 2 * best_loss).mean(axis=0)
        tolerance = UNTESTED_TOLERANCE * float(means.std()) if best_loss is None else 2 * best_loss
        near = np.abs(answers - means).mean(axis=2) <= tolerance + ROUNDING * np.abs(means).mean(axis=1)
        return Vote(means, near.mean(axis=0), by_column(means, self.form))

    def disagreement(self, answers: Array) -> Array:
        return Regression().disagreement(answers.mean(axis=2))

    def spell(self, answer: Any) -> object:
        """The median, interpolated if it is not among the quantiles."""
        return float(np.interp(0.5, self.quantiles, answer))

    @property
    def starter(self) -> Starter:
        errors = "np.quantile(np.asarray(y) - model.oob_prediction_, batch.quantiles, axis=0).T"
        plain = Regression().starter
        predictions = f"model.predict(x)[..., None] + {errors}"
        return plain._replace(arguments=f"{plain.arguments}, oob_score=True", predictions=predictions)

    def describe_answer(self) -> str:
        return f"the quantiles {listed(self.quantiles, 30)} of a number"

    def describe_settings(self) -> list[str]:
        return [f"nodes give the quantiles {listed(self.quantiles)}"]

    @classmethod
    def example_labels(cls, x: Array) -> Array:
        return Regression.example_labels(x)

    @classmethod
    def example_answer(cls, x: Array, error: float, random: np.random.Generator) -> Array:
        middle = Regression.example_answer(x, error, random)
        return np.asarray(middle[:, None] + 10 * error * np.array([-1.25, 0, 1.25]))
