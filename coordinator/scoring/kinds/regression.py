"""Regression: the answer to a row is a number."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from meritnet.coordinator.scoring.kinds.base import Starter
from meritnet.coordinator.scoring.kinds.numbers import NumberKind
from meritnet.coordinator.scoring.kinds.parts.answers import NumberAnswers
from meritnet.coordinator.scoring.kinds.parts.labels import NumberLabels
from meritnet.coordinator.scoring.kinds.parts.noise_models import NoisedErrorSums
from meritnet.coordinator.scoring.kinds.parts.number_metrics import NumberMetrics
from meritnet.coordinator.scoring.kinds.parts.number_votes import NumberVoting
from meritnet.coordinator.scoring.kinds.parts.samplers import Residuals
from meritnet.coordinator.scoring.kinds.parts.uncertainty import Intervals
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import Array


def _peer_medians(answers: Array, answered: Array) -> tuple[Array, Iterator[Array]]:
    answers = np.where(answered, answers, np.inf)  # gaps are sorted last
    ordered, rows, counts = np.sort(answers, axis=0), np.arange(answers.shape[1]), answered.sum(axis=0)

    def median_without(own: Array) -> Array:
        others = counts - np.isfinite(own)
        middles = (others - 1) // 2, others // 2
        low, high = (ordered[place + (own <= ordered[place, rows]), rows] for place in middles)
        return np.asarray((low + high) / 2)

    return median_without(np.full(len(rows), np.inf)), map(median_without, answers)


@dataclass
class Regression(NumberKind):
    name = "regression"
    for_several_labels = "multi_regression"
    labels = NumberLabels()
    answers = NumberAnswers(AnswerForm())
    metrics = NumberMetrics()
    sampler = Residuals()
    voting = NumberVoting()
    uncertainty = Intervals()
    noise_model = NoisedErrorSums
    peer_labels = staticmethod(_peer_medians)
    starter = Starter("sklearn.ensemble.RandomForestRegressor")

    @classmethod
    def example_labels(cls, x: Array) -> Array:
        return np.asarray(x % 17 + 0.5)

    @classmethod
    def example_answer(cls, x: Array, error: float, random: np.random.Generator) -> Array:
        return np.asarray(random.normal(cls.example_labels(x), 10 * error))
