"""Regression and quantiles for several columns of labels. Users name the kind of one output."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from meritnet.coordinator.scoring.kinds.base import Kind, KindSettings, Starter
from meritnet.coordinator.scoring.kinds.parts.answers import Answers
from meritnet.coordinator.scoring.kinds.parts.labels import LabelColumn, Labels
from meritnet.coordinator.scoring.kinds.parts.metrics import Metrics
from meritnet.coordinator.scoring.kinds.parts.outputs import (
    OutputAnswers,
    OutputLabels,
    OutputMetrics,
    OutputResiduals,
    OutputVoting,
)
from meritnet.coordinator.scoring.kinds.parts.samplers import Sampler
from meritnet.coordinator.scoring.kinds.parts.voting import Voting
from meritnet.coordinator.scoring.kinds.quantiles import Quantiles
from meritnet.coordinator.scoring.kinds.regression import Regression
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.columns import Array


@dataclass(frozen=True)
class SeveralOutputs(Kind):
    single_kind: ClassVar[type[Kind]]

    outputs: list[str] = field(default_factory=list)

    @cached_property
    def single(self) -> Kind:
        return self.single_kind(**self.settings())

    @cached_property
    def labels(self) -> Labels:
        return OutputLabels(len(self.outputs))

    @cached_property
    def answers(self) -> Answers:
        return OutputAnswers(
            self.single.form.model_copy(update={"outputs": self.outputs}), self.single.answers
        )

    @cached_property
    def metrics(self) -> Metrics:
        return OutputMetrics(self.single.metrics, self.outputs)

    @cached_property
    def sampler(self) -> Sampler:
        return OutputResiduals(self.metrics, self.answers)

    @cached_property
    def voting(self) -> Voting:
        return OutputVoting(self.form, self.single.voting)

    @property
    def starter(self) -> Starter:
        return self.single.starter

    @classmethod
    def configure(cls, settings: KindSettings, labels: Sequence[LabelColumn]) -> Self:
        if not 2 <= len(settings.outputs or ()) <= limits.MAX_OUTPUTS:
            raise UsageError(f"task {settings.task}: `label` must list 2 to {limits.MAX_OUTPUTS} columns")
        return cls(outputs=settings.outputs or [], **settings.keys)

    def proposed_keys(self, labels: Array) -> dict[str, Any]:
        return self.single.proposed_keys(labels)

    def describe_settings(self) -> list[str]:
        outputs = f"{len(self.outputs)} outputs; a node's skill is the mean of its skill on each"
        return [outputs, *self.single.describe_settings()]

    @classmethod
    def example_labels(cls, x: Array) -> Array:
        return np.stack(
            [cls.single_kind.example_labels(x), 1000 * cls.single_kind.example_labels(3 * x)], axis=1
        )

    @classmethod
    def example_answer(cls, x: Array, error: float, random: np.random.Generator) -> Array:
        first, second = (cls.single_kind.example_answer(values, error, random) for values in (x, 3 * x))
        return np.stack([first, 1000 * second], axis=1)


@dataclass(frozen=True)
class MultiRegression(SeveralOutputs):
    name = for_several_labels = "multi_regression"
    single_kind = Regression


@dataclass(frozen=True)
class MultiQuantiles(SeveralOutputs, Quantiles):
    name = for_several_labels = "multi_quantiles"
    single_kind = Quantiles
