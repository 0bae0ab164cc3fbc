"""Scoring numbers on another scale. Each part here is around the part that does the work.

Labels and answers stay on their natural scale everywhere, so the ledger, a customer and the operator's loss never
see a transformed number.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.answers import Answers
from meritnet.coordinator.scoring.kinds.parts.labels import LabelColumn, Labels, NumberLabels
from meritnet.coordinator.scoring.kinds.parts.metrics import Details, Metrics, Statistics
from meritnet.coordinator.scoring.kinds.parts.outliers import median_of
from meritnet.coordinator.scoring.kinds.parts.samplers import Sampler
from meritnet.coordinator.scoring.kinds.parts.similarity import Pairs
from meritnet.coordinator.scoring.kinds.parts.uncertainty import Columns, Uncertainty
from meritnet.coordinator.scoring.kinds.parts.voting import Combine, Examples, NodeAnswers, Vote, Voting
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.columns import Array

TransformName = Literal["log1p", "log", "sqrt"]
LARGEST = 1e150  # so that a joint answer never overflows on its way back


@dataclass(frozen=True)
class Transform:
    name: str
    function: np.ufunc
    inverse: np.ufunc
    least: float  # of the labels. A lower prediction counts as this, as forecast hubs have it
    domain: str

    def __call__(self, values: Array) -> Array:
        return np.asarray(self.function(np.maximum(values, self.least)))

    def back(self, values: Array) -> Array:
        return np.asarray(self.inverse(np.clip(values, self.function(self.least), self.function(LARGEST))))


TRANSFORMS = {
    one.name: one
    for one in (
        Transform("log1p", np.log1p, np.expm1, 0.0, "0 or more"),
        Transform("log", np.log, np.exp, 1e-300, "above 0 (log1p also takes 0)"),
        Transform("sqrt", np.sqrt, np.square, 0.0, "0 or more"),
    )
}


@dataclass(frozen=True)
class TransformedLabels(NumberLabels):
    plain: Labels
    transform: Transform

    def read(self, columns: Sequence[LabelColumn]) -> Array:
        labels = self.plain.read(columns)
        for column, values in zip(columns, np.atleast_2d(labels.T), strict=False):
            if len(outside := np.flatnonzero(values < self.transform.least)):
                needs = f"the transform {self.transform.name} needs numbers that are {self.transform.domain}"
                raise UsageError(f"{column.place(int(outside[0]))}: {needs}, not {values[outside[0]]:g}")
        return labels

    def blank(self, rows: int) -> Array:
        return self.plain.blank(rows)


@dataclass(frozen=True)
class TransformedAnswers(Answers):
    plain: Answers
    transform: Transform

    @property
    def has_vectors(self) -> bool:  # type: ignore[override]
        return self.plain.has_vectors

    def read(self, values: Array, rows: int) -> Array:
        return np.asarray(np.maximum(self.plain.read(values, rows), self.transform.least))

    def stand_in(self, given: Array) -> Any:
        return self.transform.back(self.plain.stand_in(self.transform(given)))

    def describe(self) -> str:
        return f"{self.plain.describe()} (on the natural scale; it is scored after {self.transform.name})"

    def perfect(self, labels: Array) -> Array:
        return self.plain.perfect(labels)

    def spell(self, answer: Any) -> object:
        return self.plain.spell(answer)

    def as_vectors(self, answer: Array) -> NDArray[np.float64]:
        return self.plain.as_vectors(self.transform(answer))


class TransformedMetrics(Metrics):
    is_unbounded = True

    def __init__(self, plain: Metrics, transform: Transform) -> None:
        self.plain, self.transform = plain, transform
        self.table, self.row_metric, self.aliases = plain.table, plain.row_metric, plain.aliases

    @property
    def shown(self) -> Sequence[str]:
        return self.plain.shown

    def summariser(self, labels: Array) -> Callable[[Array], Statistics]:
        add_up = self.plain.summariser(self.transform(labels))
        return lambda answer: add_up(self.transform(answer))

    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        return self.plain.row_losses(self.transform(answer), self.transform(labels))

    def output_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        return self.plain.output_losses(self.transform(answer), self.transform(labels))

    def output_units(self, labels: Array) -> Array | None:
        return self.plain.output_units(self.transform(labels))

    def on_scale(self, values: Array) -> Array:
        return self.transform(values)

    def constants(self, labels: Array) -> Iterable[Any]:
        return map(self.transform.back, self.plain.constants(self.transform(labels)))

    def default_pay_by(self, labels: Array | None) -> dict[str, float]:
        return self.plain.default_pay_by(labels)

    def details(self, statistics: Statistics) -> Details:
        return self.plain.details(statistics)

    def describe_skill(self, skill: float, labels: Array, pay_by: Collection[str]) -> str:
        return self.plain.describe_skill(skill, labels, pay_by)


@dataclass(frozen=True)
class TransformedSampler(Sampler):
    plain: Sampler
    transform: Transform

    def for_labels(self, labels: Array | None) -> Callable[[Array], Array]:
        sample = self.plain.for_labels(None if labels is None else self.transform(labels))
        return lambda answer: sample(self.transform(answer))

    def losses(self, sample: Array) -> NDArray[np.float32]:
        return self.plain.losses(sample)

    def link(self, pairs: Pairs, exact_only: bool) -> NDArray[np.bool_]:
        return self.plain.link(pairs, exact_only)


@dataclass
class TransformedVoting(Voting):
    """A vote's `signal` stays on the transformed scale."""

    plain: Voting
    transform: Transform
    value_columns: Collection[str]  # those that hold the answer. Any other is the nodes' distance from it

    @property
    def columns(self) -> Sequence[str]:
        return self.plain.columns

    def suited_to(self, examples: Examples) -> Voting:
        return replace(self, plain=self.plain.suited_to(self._examples(examples)))

    def fit(self, examples: Examples) -> Combine:
        combine, back = self.plain.fit(self._examples(examples)), self.transform.back

        def vote(answers: NodeAnswers) -> Vote:
            found = combine(self._answers(answers))
            joint = back(found.answers)
            extras = {
                name: back(values)
                if name in self.value_columns
                else median_of(np.abs(answers.values - joint), answers.answered)
                for name, values in found.extras.items()
            }
            return found._replace(answers=joint, extras=extras)

        return vote

    def doubt(self, vote: Vote) -> Array:
        return self.plain.doubt(_transformed(vote, self.transform))

    def disagreement(self, answers: Array) -> Array:
        return self.plain.disagreement(self.transform(answers))

    def _answers(self, answers: NodeAnswers) -> NodeAnswers:
        return answers._replace(values=self.transform(answers.values))

    def _examples(self, examples: Examples) -> Examples:
        return replace(
            examples, answers=self._answers(examples.answers), labels=self.transform(examples.labels)
        )


@dataclass
class TransformedUncertainty(Uncertainty):
    """For columns that are ends of intervals."""

    plain: Uncertainty
    transform: Transform

    @property
    def columns(self) -> Sequence[str]:
        return self.plain.columns

    def fit(self, vote: Vote, labels: Array) -> Callable[[Vote], Columns]:
        transform = self.transform
        ends = self.plain.fit(_transformed(vote, transform), transform(labels))
        return lambda new: {
            name: transform.back(end) for name, end in ends(_transformed(new, transform)).items()
        }

    def check(self, answers: Array, columns: Columns, labels: Array) -> dict[str, float]:
        return self.plain.check(answers, columns, labels)


def _transformed(vote: Vote, transform: Transform) -> Vote:
    return vote._replace(answers=transform(vote.answers))
