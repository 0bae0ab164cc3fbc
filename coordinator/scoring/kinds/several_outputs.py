"""Regression and quantiles for several columns of labels. Users name the kind of one output."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from meritnet.coordinator.scoring.kinds.base import Kind, KindSettings
from meritnet.coordinator.scoring.kinds.numbers import NumberKind
from meritnet.coordinator.scoring.kinds.parts.labels import LabelColumn
from meritnet.coordinator.scoring.kinds.parts.outputs import (
    OutputAnswers,
    OutputLabels,
    OutputMetrics,
    OutputResiduals,
    OutputVoting,
)
from meritnet.coordinator.scoring.kinds.parts.uncertainty import Intervals
from meritnet.coordinator.scoring.kinds.quantiles import Quantiles
from meritnet.coordinator.scoring.kinds.regression import Regression
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.columns import Array


@dataclass
class SeveralOutputs(NumberKind):
    single_kind: ClassVar[type[Kind]]

    outputs: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.single = self.single_kind(**self.settings() | {"transform": None})
        self.labels = OutputLabels(len(self.outputs))
        self.answers = OutputAnswers(
            self.single.form.model_copy(update={"outputs": self.outputs}), self.single.answers
        )
        self.metrics = OutputMetrics(self.single.metrics, self.outputs)
        self.sampler = OutputResiduals(self.metrics, self.answers)
        self.voting = OutputVoting(self.form, self.single.voting, self.single.metrics)
        self.uncertainty = (
            Intervals(self.outputs) if self.single.uncertainty.columns else self.single.uncertainty
        )
        self.starter = self.single.starter
        NumberKind.__post_init__(self)

    @classmethod
    def configure(cls, settings: KindSettings, labels: Sequence[LabelColumn]) -> Self:
        if not 2 <= len(settings.outputs or ()) <= limits.MAX_OUTPUTS:
            raise UsageError(f"task {settings.task}: `label` must list 2 to {limits.MAX_OUTPUTS} columns")
        return cls(outputs=settings.outputs or [], **settings.keys)

    def proposed_keys(self, labels: Array) -> dict[str, Any]:
        return self.single.proposed_keys(labels) | self.settings()

    def describe_settings(self) -> list[str]:
        outputs = f"{len(self.outputs)} outputs; a node's skill is the mean of its skill on each"
        return [outputs, *self.single.describe_settings(), *NumberKind.describe_settings(self)]

    @classmethod
    def example_labels(cls, x: Array) -> Array:
        return np.stack(
            [cls.single_kind.example_labels(x), 1000 * cls.single_kind.example_labels(3 * x)], axis=1
        )

    @classmethod
    def example_answer(cls, x: Array, error: float, random: np.random.Generator) -> Array:
        first, second = (cls.single_kind.example_answer(values, error, random) for values in (x, 3 * x))
        return np.stack([first, 1000 * second], axis=1)


@dataclass
class MultiRegression(SeveralOutputs):
    name = for_several_labels = "multi_regression"
    single_kind = Regression


@dataclass
class MultiQuantiles(SeveralOutputs, Quantiles):
    name = for_several_labels = "multi_quantiles"
    single_kind = Quantiles
