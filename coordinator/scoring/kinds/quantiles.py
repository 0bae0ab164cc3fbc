"""Quantiles: the label is a number, and the answer to a row is some quantiles of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator

from meritnet.coordinator.scoring.kinds.base import Setting, Starter
from meritnet.coordinator.scoring.kinds.numbers import NumberKind
from meritnet.coordinator.scoring.kinds.parts.answers import Answers, InvalidAnswer, numbers_in_shape
from meritnet.coordinator.scoring.kinds.parts.labels import NumberLabels
from meritnet.coordinator.scoring.kinds.parts.number_metrics import QuantileMetrics
from meritnet.coordinator.scoring.kinds.parts.number_votes import QuantileVoting
from meritnet.coordinator.scoring.kinds.parts.samplers import (
    NEGLIGIBLE,
    Signatures,
    one_residual_a_row,
)
from meritnet.coordinator.scoring.kinds.regression import Regression
from meritnet.protocol import limits
from meritnet.protocol.text import counted, listed
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import Array

ROUNDING = 1e-6  # relative; a quantile may be this far below the one before it


def _rising_levels(levels: list[float]) -> list[float]:
    if not 0 < len(levels) <= limits.MAX_QUANTILES or not all(a < b for a, b in pairwise([0, *levels, 1])):
        raise ValueError(
            f"must be 1 to {limits.MAX_QUANTILES} rising numbers between 0 and 1, such as 0.1, 0.5, 0.9"
        )
    return levels


@dataclass(frozen=True)
class QuantileAnswers(Answers):
    quantiles: list[float]

    def read(self, values: Array, rows: int) -> Array:
        numbers = numbers_in_shape(values, rows, self.form.shape, "give a number for each of batch.quantiles")
        falls = numbers[:, :-1] - numbers[:, 1:] > ROUNDING * np.abs(numbers[:, 1:])
        if crossing := int(np.count_nonzero(falls.any(axis=1))):
            raise InvalidAnswer(
                f"the quantiles of {counted(crossing, 'row')} cross; sort each row's, the lowest first"
            )
        return numbers

    def stand_in(self, given: Array) -> Any:
        """The mean of each quantile would be far too narrow for an answer that ignores the row."""
        places = np.arange(len(given))
        by_level = zip(np.sort(given.T), self.quantiles, strict=True)
        return [np.interp(level * places[-1], places, own) for own, level in by_level]  # np.quantile is slow

    def describe(self) -> str:
        return f"the quantiles {listed(self.quantiles, 30)} of a number"

    def perfect(self, labels: Array) -> Array:
        return np.repeat(labels[..., None], len(self.quantiles), axis=-1)

    def spell(self, answer: Any) -> object:
        """The median, interpolated if it is not among the quantiles."""
        return float(np.interp(0.5, self.quantiles, answer))


class QuantileResiduals(Signatures):
    def for_labels(self, labels: Array | None) -> Callable[[Array], Array]:
        assert labels is not None
        negligible = NEGLIGIBLE * float(labels.std()) if len(labels) else 0.0
        return lambda answer: one_residual_a_row(
            self.metrics.row_losses(answer, labels), answer - labels[:, None], negligible
        )


@dataclass
class Quantiles(NumberKind):
    name = "quantiles"
    for_several_labels = "multi_quantiles"

    quantiles: Annotated[list[float], Setting(Annotated[list[float], AfterValidator(_rising_levels)])] = (
        field(default_factory=lambda: [0.1, 0.5, 0.9])
    )

    def __post_init__(self) -> None:
        self.labels = NumberLabels()
        self.answers = QuantileAnswers(AnswerForm(quantiles=self.quantiles), self.quantiles)
        self.metrics = QuantileMetrics(self.quantiles)
        self.sampler = QuantileResiduals(self.metrics)
        self.voting = QuantileVoting(self.form)
        self.starter = self._starter()
        super().__post_init__()

    def _starter(self) -> Starter:
        errors = "np.quantile(np.asarray(y) - model.oob_prediction_, batch.quantiles, axis=0).T"
        plain = Regression.starter
        predictions = f"model.predict(x)[..., None] + {errors}"
        return plain._replace(arguments=f"{plain.arguments}, oob_score=True", predictions=predictions)

    def proposed_keys(self, labels: Array) -> dict[str, Any]:
        return super().proposed_keys(labels) | self.settings()

    def describe_settings(self) -> list[str]:
        return [f"nodes give the quantiles {listed(self.quantiles)}", *super().describe_settings()]

    @classmethod
    def example_labels(cls, x: Array) -> Array:
        return Regression.example_labels(x)

    @classmethod
    def example_answer(cls, x: Array, error: float, random: np.random.Generator) -> Array:
        middle = Regression.example_answer(x, error, random)
        return np.asarray(middle[:, None] + 10 * error * np.array([-1.25, 0, 1.25]))
