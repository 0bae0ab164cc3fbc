"""Regression and quantiles for several columns of labels. Each output is scored by itself, so units do not matter."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.base import (
    BestLoss,
    Kind,
    KindSettings,
    LabelColumn,
    Metric,
    Starter,
    Statistics,
    Vote,
    by_column,
)
from meritnet.coordinator.scoring.kinds.quantiles import DEFAULT_QUANTILES, Quantiles
from meritnet.coordinator.scoring.kinds.regression import Regression
from meritnet.coordinator.scoring.kinds.signatures import NEGLIGIBLE, SampledBySignature, one_residual_a_row
from meritnet.coordinator.scoring.kinds.validity import numbers_in_shape
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import Array


def _for_each_output(metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    return {name: replace(metric, parts=list) for name, metric in metrics.items()}


@dataclass(frozen=True)
class SeveralOutputs(SampledBySignature):
    """Labels and answers have the outputs as their second dimension. The statistics are a list of each one's."""

    single_kind: ClassVar[type[Kind]]
    is_named_by_users = False  # they name the kind of one output
    missing_label = np.float64(np.nan)
    vote_dtype = np.float64
    is_unbounded = True

    outputs: list[str] = field(default_factory=list)

    @property
    def single(self) -> Kind:
        return self.single_kind(**{key: getattr(self, key) for key in self.setting_keys})

    @classmethod
    def configure(cls, settings: KindSettings, labels: Sequence[LabelColumn]) -> Self:
        if not 2 <= len(settings.outputs or ()) <= limits.MAX_OUTPUTS:
            raise UsageError(f"task {settings.task}: `label` must list 2 to {limits.MAX_OUTPUTS} columns")
        return cls(outputs=settings.outputs or [], **cls.single_kind.configure(settings, labels).settings())

    def settings(self) -> dict[str, Any]:
        return self.single.settings()

    def proposed_keys(self, labels: Array) -> dict[str, Any]:
        return self.single.proposed_keys(labels)

    def read_labels(self, column: LabelColumn) -> Array:
        """One column stands for every output, as a baseline may."""
        return self.read_columns([column] * len(self.outputs))

    def read_columns(self, columns: Sequence[LabelColumn]) -> Array:
        return (
            self.read_labels(*columns)
            if len(columns) == 1
            else np.stack([one.numbers() for one in columns], axis=1)
        )

    def no_labels(self, rows: int) -> Array:
        return np.full((rows, len(self.outputs)), self.missing_label)

    def default_pay_by(self, labels: Array | None) -> dict[str, float]:
        return self.single.default_pay_by(labels)

    @property
    def form(self) -> AnswerForm:
        return self.single.form.model_copy(update={"outputs": self.outputs})

    def as_answer(self, labels: Array) -> Array:
        return self.single.as_answer(labels)

    def read_answer(self, values: Array, rows: int) -> Array:
        numbers = numbers_in_shape(values, rows, self.form.shape, "give them in the order of batch.outputs")
        for output in _split(numbers):
            self.single.read_answer(output, rows)
        return numbers

    def summariser(self, labels: Array) -> Callable[[Array], list[Statistics]]:
        summers = list(map(self.single.summariser, _split(labels)))
        return lambda answer: [add_up(own) for add_up, own in zip(summers, _split(answer), strict=True)]

    def by_output(self, statistics: list[Statistics]) -> dict[str, dict[str, float | None]]:
        metrics, outputs = self.single_kind.metrics.items(), zip(self.outputs, statistics, strict=True)
        return {output: {name: metric.value(own) for name, metric in metrics} for output, own in outputs}

    def output_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        return np.stack(list(map(self.single.row_losses, _split(answer), _split(labels))), axis=1)

    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        """In units of each output's spread."""
        with np.errstate(over="ignore"):
            return np.asarray((self.output_losses(answer, labels) / _spreads(labels)).mean(axis=1))

    def constants(self, labels: Array) -> Iterable[Any]:
        return map(np.array, zip(*map(self.single.constants, _split(labels)), strict=True))

    def error_sampler(self, labels: Array | None) -> Callable[[Array], Array]:
        assert labels is not None
        perfect = self.as_answer(labels)
        spreads = self.as_answer(_spreads(labels))

        def sample(answer: Array) -> Array:
            with np.errstate(over="ignore"):
                return one_residual_a_row(
                    self.row_losses(answer, labels), (answer - perfect) / spreads, NEGLIGIBLE
                )

        return sample

    def vote(self, answers: Array, best_loss: BestLoss) -> Vote:
        return self._joined(starmap(self.single.vote, self._by_output(answers, best_loss)))

    def output_units(self, labels: Array) -> Array:
        return _spreads(labels)

    def vote_around(self, joint: Array, answers: Array, best_loss: BestLoss) -> Vote:
        outputs = zip(joint.T, self._by_output(answers, best_loss), strict=True)
        return self._joined(self.single.vote_around(own, *voters) for own, voters in outputs)

    def _by_output(self, answers: Array, best_loss: BestLoss) -> Iterator[tuple[Array, BestLoss]]:
        return zip(np.moveaxis(answers, 2, 0), np.full(len(self.outputs), best_loss), strict=True)

    def _joined(self, votes: Iterable[Vote]) -> Vote:
        answers, agreements, _ = zip(*votes, strict=True)
        joint = np.stack(answers, axis=1)
        return Vote(joint, np.mean(agreements, axis=0), by_column(joint, self.form))

    def disagreement(self, answers: Array) -> Array:
        each = np.array([self.single.disagreement(own) for own in np.moveaxis(answers, 2, 0)])
        return np.asarray((each.T / _spreads(each.T)).mean(axis=1))

    def spell(self, answer: Any) -> object:
        return list(map(self.single.spell, answer))

    @property
    def starter(self) -> Starter:
        return self.single.starter

    def describe_answer(self) -> str:
        return f"for each of {listed(self.outputs, 30)}: {self.single.describe_answer()}"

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
    has_vectors = is_stacked = True
    setting_keys = ()
    metrics = _for_each_output(Regression.metrics)
    metric_aliases = Regression.metric_aliases
    shown_metrics = Regression.shown_metrics
    headline_metric, row_metric = Regression.headline_metric, Regression.row_metric


@dataclass(frozen=True)
class MultiQuantiles(SeveralOutputs):
    name = for_several_labels = "multi_quantiles"
    single_kind = Quantiles
    setting_keys = ("quantiles",)
    metrics = _for_each_output(Quantiles.metrics)
    shown_metrics = Quantiles.shown_metrics
    headline_metric = row_metric = Quantiles.row_metric

    quantiles: list[float] = field(default_factory=lambda: list(DEFAULT_QUANTILES))


def _split(values: Array) -> Array:
    """By output."""
    return np.ascontiguousarray(np.moveaxis(values, 1, 0))


def _spreads(labels: Array) -> Array:
    """1 where the labels do not show it."""
    spreads = labels.std(axis=0) if len(labels) else np.zeros(labels.shape[1])
    return np.where((labels != labels[:1]).any(axis=0) & (spreads > 0), spreads, 1.0)
