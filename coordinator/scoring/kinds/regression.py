"""Regression: the answer to a row is a number."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.base import (
    BestLoss,
    Kind,
    KindSettings,
    LabelColumn,
    Metric,
    Starter,
    Vote,
)
from meritnet.coordinator.scoring.kinds.noise_models import NoisedErrorSums
from meritnet.coordinator.scoring.kinds.outliers import near_median
from meritnet.coordinator.scoring.kinds.signatures import NEGLIGIBLE
from meritnet.coordinator.scoring.kinds.similarity import Pairs, link_by_distance
from meritnet.coordinator.scoring.kinds.statistics import ErrorSums, error_summer
from meritnet.coordinator.scoring.kinds.validity import as_numbers, one_value_a_row
from meritnet.protocol.wire.columns import Array

UNTESTED_TOLERANCE = 0.1  # of the answers' spread, for agreement where no labels show how large an error is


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


@dataclass(frozen=True)
class Regression(Kind):
    name = "regression"
    setting_keys = ("bounds",)
    for_several_labels = "multi_regression"
    takes_peers = has_vectors = is_stacked = is_unbounded = True
    metrics = {
        "mae": Metric(_mae, _mae, lambda sums: sums.around_median / sums.rows, is_loss=True),
        "mse": Metric(_mse, _mse, _variance, is_loss=True),
        "rmse": Metric(_rmse, _rmse, lambda sums: math.sqrt(_variance(sums)), is_loss=True),
        "r2": Metric(_r2, _mse, _variance, error_shown_as="mse"),
    }
    metric_aliases = {"l1": "mae", "l2": "mse"}
    shown_metrics = ("mae", "rmse", "r2")
    headline_metric = "r2"
    row_metric = "mae"
    missing_label = np.float64(np.nan)
    vote_dtype = np.float64
    noise_model = NoisedErrorSums

    @property
    def consensus_columns(self) -> Sequence[str]:
        return ("spread",)  # the voters' median distance from the answer

    @property
    def starter(self) -> Starter:
        return Starter("sklearn.ensemble.RandomForestRegressor")

    @classmethod
    def is_implied_by(cls, settings: KindSettings) -> bool:
        return settings.bounds is not None

    @classmethod
    def configure(cls, settings: KindSettings, labels: Sequence[LabelColumn]) -> Self:
        return cls()

    def read_labels(self, column: LabelColumn) -> Array:
        return column.numbers()

    def default_pay_by(self, labels: Array | None) -> dict[str, float]:
        return {"mae": 0.5, "r2": 0.5}

    def read_answer(self, values: Array, rows: int) -> Array:
        return as_numbers(one_value_a_row(values, rows, "give one number a row"))

    def summariser(self, labels: Array) -> Callable[[Array], ErrorSums]:
        return error_summer(labels)

    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        return np.asarray(np.abs(answer - labels), np.float64)

    def constants(self, labels: Array) -> Iterable[Any]:
        return [labels.mean(), *np.quantile(labels, np.arange(1, 10) / 10)]

    def error_sampler(self, labels: Array | None) -> Callable[[Array], Array]:
        """The residuals."""
        negligible = NEGLIGIBLE * float(labels.std()) if labels is not None and len(labels) else 0.0

        def sample(values: Array) -> Array:
            if labels is not None:
                values = values - labels
                values[np.abs(values) < negligible] = 0
            return values.clip(-1e30, 1e30).astype(np.float32)

        return sample

    def sample_losses(self, sample: Array) -> NDArray[np.float32]:
        return np.abs(sample)

    def link_copies(self, pairs: Pairs, exact_only: bool) -> NDArray[np.bool_]:
        return link_by_distance(pairs, exact_only)

    def vote(self, answers: Array, best_loss: BestLoss) -> Vote:
        return self.vote_around(np.median(near_median(answers, best_loss), axis=0), answers, best_loss)

    def vote_around(self, joint: Array, answers: Array, best_loss: BestLoss) -> Vote:
        joint = joint.ravel()
        distances = np.abs(answers - joint)
        tolerance = UNTESTED_TOLERANCE * float(joint.std()) if best_loss is None else best_loss
        near = distances <= tolerance + 1e-6 * np.abs(joint)
        return Vote(joint, near.mean(axis=0), {"spread": np.median(distances, axis=0)})

    def disagreement(self, answers: Array) -> Array:
        return np.asarray(np.quantile(np.abs(answers - np.median(answers, axis=0)), 0.75, axis=0))

    def peer_labels(self, answers: Array) -> tuple[Array, Iterator[Array]]:
        ordered, rows = np.sort(answers, axis=0), np.arange(answers.shape[1])
        middles = ((len(answers) - 2) // 2, (len(answers) - 1) // 2)

        def median_without(own: Array) -> Array:
            low, high = (ordered[place + (own <= ordered[place]), rows] for place in middles)
            return np.asarray((low + high) / 2)

        return np.median(answers, axis=0), map(median_without, answers)

    def describe_answer(self) -> str:
        return "a number"

    def describe_skill(self, skill: float, labels: Array, pay_by: Collection[str]) -> str:
        return (
            f"an r2 of about {skill:.2f}" if "r2" in pay_by else super().describe_skill(skill, labels, pay_by)
        )

    @classmethod
    def example_labels(cls, x: Array) -> Array:
        return np.asarray(x % 17 + 0.5)

    @classmethod
    def example_answer(cls, x: Array, error: float, random: np.random.Generator) -> Array:
        return np.asarray(random.normal(cls.example_labels(x), 10 * error))
