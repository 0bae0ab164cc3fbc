"""Parts for several columns of labels, each around the part for one column.

Labels and answers have the outputs as their second dimension. Each output is scored by itself, so units do not matter.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.answers import Answers, numbers_in_shape
from meritnet.coordinator.scoring.kinds.parts.labels import LabelColumn, NumberLabels
from meritnet.coordinator.scoring.kinds.parts.metrics import Details, Metrics, Statistics
from meritnet.coordinator.scoring.kinds.parts.outliers import clip_errors
from meritnet.coordinator.scoring.kinds.parts.samplers import NEGLIGIBLE, Signatures, one_residual_a_row
from meritnet.coordinator.scoring.kinds.parts.voting import (
    Combine,
    Examples,
    NodeAnswers,
    Vote,
    Voting,
    as_columns,
)
from meritnet.protocol.text import listed
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import Array


@dataclass(frozen=True)
class OutputLabels(NumberLabels):
    outputs: int

    def read(self, columns: Sequence[LabelColumn]) -> Array:
        """One column stands for every output, as a baseline may."""
        each = list(map(self.read_column, columns))
        return np.stack(each * self.outputs if len(each) == 1 else each, axis=1)

    def blank(self, rows: int) -> Array:
        return np.full((rows, self.outputs), self.missing)


@dataclass(frozen=True)
class OutputAnswers(Answers):
    single: Answers

    @property
    def has_vectors(self) -> bool:  # type: ignore[override]
        return self.single.has_vectors

    def read(self, values: Array, rows: int) -> Array:
        numbers = numbers_in_shape(values, rows, self.form.shape, "give them in the order of batch.outputs")
        for output in _split(numbers):
            self.single.read(output, rows)
        return numbers

    def stand_in(self, given: Array) -> Any:
        return list(map(self.single.stand_in, _split(given)))

    def describe(self) -> str:
        return f"for each of {listed(self.form.outputs or (), 30)}: {self.single.describe()}"

    def perfect(self, labels: Array) -> Array:
        return self.single.perfect(labels)

    def spell(self, answer: Any) -> object:
        return list(map(self.single.spell, answer))


class OutputMetrics(Metrics):
    """The statistics are a list of each output's."""

    def __init__(self, single: Metrics, outputs: list[str]) -> None:
        self.single, self.outputs = single, outputs
        self.table = {name: replace(metric, parts=list) for name, metric in single.table.items()}
        self.row_metric = single.row_metric
        self.aliases = single.aliases
        self.is_unbounded = single.is_unbounded

    @property
    def shown(self) -> Sequence[str]:
        return self.single.shown

    def summariser(self, labels: Array) -> Callable[[Array], list[Statistics]]:
        summers = list(map(self.single.summariser, _split(labels)))
        return lambda answer: [add_up(own) for add_up, own in zip(summers, _split(answer), strict=True)]

    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        """In units of each output's spread."""
        with np.errstate(over="ignore"):
            return np.asarray((self.output_losses(answer, labels) / _spreads(labels)).mean(axis=1))

    def constants(self, labels: Array) -> Iterable[Any]:
        return map(np.array, zip(*map(self.single.constants, _split(labels)), strict=True))

    def default_pay_by(self, labels: Array | None) -> dict[str, float]:
        return self.single.default_pay_by(labels)

    def output_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        return np.stack(list(map(self.single.row_losses, _split(answer), _split(labels))), axis=1)

    def output_units(self, labels: Array) -> Array:
        return _spreads(labels)

    def details(self, statistics: list[Statistics]) -> Details:
        metrics, outputs = self.single.table.items(), zip(self.outputs, statistics, strict=True)
        return Details(
            outputs={output: {name: one.value(own) for name, one in metrics} for output, own in outputs}
        )


@dataclass(frozen=True)
class OutputResiduals(Signatures):
    answers: Answers

    def for_labels(self, labels: Array | None) -> Callable[[Array], Array]:
        assert labels is not None
        perfect = self.answers.perfect(labels)
        spreads = self.answers.perfect(_spreads(labels))

        def sample(answer: Array) -> Array:
            with np.errstate(over="ignore"):
                return one_residual_a_row(
                    self.metrics.row_losses(answer, labels), (answer - perfect) / spreads, NEGLIGIBLE
                )

        return sample


@dataclass
class OutputVoting(Voting):
    """Each output has its own weights."""

    form: AnswerForm
    single: Voting
    metrics: Metrics  # of one output

    @property
    def columns(self) -> Sequence[str]:
        return self.form.column_names

    def suited_to(self, examples: Examples) -> Voting:
        return replace(self, single=self.single.suited_to(examples))

    def fit(self, examples: Examples) -> Combine:
        fitted = [
            self.single.fit(self._of_output(examples, place)) for place in range(examples.labels.shape[1])
        ]

        def vote(answers: NodeAnswers) -> Vote:
            votes = [one(answers._replace(values=answers.values[:, :, at])) for at, one in enumerate(fitted)]
            joint, agreement, signal = (np.stack(each, axis=1) for each in list(zip(*votes, strict=True))[:3])
            backing = np.mean([one.backing for one in votes if one.backing is not None], axis=0)
            return Vote(joint, agreement.mean(axis=1), signal, as_columns(self.form, joint), backing)

        return vote

    def doubt(self, vote: Vote) -> Array:
        """The geometric mean, since each output has its own unit."""
        return np.asarray(np.exp(np.log(vote.signal + 1e-100).mean(axis=1)))

    def disagreement(self, answers: Array) -> Array:
        each = np.array([self.single.disagreement(own) for own in np.moveaxis(answers, 2, 0)])
        return np.asarray((each.T / _spreads(each.T)).mean(axis=1))

    def _of_output(self, examples: Examples, place: int) -> Examples:
        answers = examples.answers._replace(values=examples.answers.values[:, :, place])
        labels = examples.labels[:, place]
        losses = np.array([self.metrics.row_losses(own, labels) for own in answers.values]) * answers.answered
        clip_errors(losses)
        return replace(examples, answers=answers, labels=labels, losses=losses)


def _split(values: Array) -> Array:
    """By output."""
    return np.ascontiguousarray(np.moveaxis(values, 1, 0))


def _spreads(labels: Array) -> Array:
    """1 where the labels do not show it."""
    spreads = labels.std(axis=0) if len(labels) else np.zeros(labels.shape[1])
    return np.where((labels != labels[:1]).any(axis=0) & (spreads > 0), spreads, 1.0)
