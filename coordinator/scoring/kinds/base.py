"""What a kind of task has to define. `classification.py` and `regression.py` are the examples."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.rules import Average
from meritnet.coordinator.scoring.kinds.noise_models import NoiseModel
from meritnet.coordinator.scoring.kinds.similarity import AnswerMatrix, Pairs
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import Array, ClassName
from meritnet.protocol.wire.encoding import digest, pack

Statistics = Any  # each kind has its own type: a few sums over one answer, from which all its metrics follow
BestLoss = (
    float | Array | None
)  # the best voter's mean loss, by output if there are several; None without labels


class InvalidAnswer(Exception):
    """The message is published as the node's reason, so it quotes nothing from the answer."""


class LabelColumn(Protocol):
    """The part of `tables.column.TableColumn` that kinds use. Scoring itself does not load the table reader."""

    @property
    def is_numeric(self) -> bool: ...
    def place(self, row: int | None = None) -> str: ...
    def counts(self, most: int) -> list[tuple[Any, int]]: ...
    def codes(self, code_of: Callable[[Any], int], unknown: int, complaint: str) -> Array: ...
    def numbers(self) -> Array: ...
    def texts(self) -> list[str | None]: ...


class KindSettings(NamedTuple):
    """The keys of a task that only some kinds take."""

    task: str
    classes: list[ClassName] | None = None
    positive: ClassName | None = None
    average: Average | None = None
    bounds: list[float] | None = None  # of private scores
    quantiles: list[float] | None = None
    separator: str | None = None
    outputs: list[str] | None = None  # the columns of labels, if there are several


@dataclass(frozen=True)
class Metric:
    """A metric with `error` and `constant_error` has a skill, 1 - error / constant_error, and can be paid."""

    measure: Callable[[Statistics], float | None]
    error: Callable[[Statistics], float] | None = None  # the answer's distance from a perfect one
    constant_error: Callable[[Statistics], float] | None = None  # that of the best constant answer
    is_loss: bool = False
    error_shown_as: str | None = None  # another metric whose value is this one's error
    since: int = 1  # the first Rules.version to have it; older rounds are audited without it

    # The variance of a guesser's skill, if it can be above 1 / rows. Version 1 of the rules does not count it.
    luck: Callable[[Statistics], float] | None = None
    parts: Callable[[Statistics], Sequence[Statistics]] = lambda statistics: [
        statistics
    ]  # one for each output

    def over(self, select: Callable[[Statistics], Statistics]) -> "Metric":
        """The same metric, for statistics that hold its own."""
        return replace(self, parts=lambda statistics: self.parts(select(statistics)))

    def value(self, statistics: Statistics) -> float | None:
        """The mean over the outputs."""
        values = [value for part in self.parts(statistics) if (value := self.measure(part)) is not None]
        return sum(value / len(values) for value in values) if values else None

    def score(self, statistics: Statistics) -> float:
        """The metric itself, turned so that more is better."""
        return (self.value(statistics) or 0.0) * (-1 if self.is_loss else 1)

    def errors(self, statistics: Statistics) -> list[float]:
        """By output, or none if it has no skill."""
        return list(map(self.error, self.parts(statistics))) if self.error else []

    def constant_errors(self, statistics: Statistics) -> list[float]:
        return list(map(self.constant_error, self.parts(statistics))) if self.constant_error else []


class Starter(NamedTuple):
    """Code for the model that `init` writes. It has the features `x` and the labels `y`."""

    estimator: str  # its full name in scikit-learn
    arguments: str = "100, min_samples_leaf=2, random_state=0"
    labels: str = "y"  # what it is fitted on
    predictions: str = "model.predict(x)"


class Vote(NamedTuple):
    """Several nodes' answers combined, with one entry a row."""

    answers: Array
    agreement: Array  # the share of the voters that agree with the answer
    extras: Mapping[str, Array] = {}  # by the names in `Kind.consensus_columns`


@dataclass(frozen=True)
class Kind(ABC):
    """A kind of task, with one task's settings. Its fields have the same names as in `Rules`, which stores them.

    Labels and checked answers are arrays with an entry for each row. `as_answer` relates their two forms.
    """

    name: ClassVar[str]
    setting_keys: ClassVar[tuple[str, ...]]  # the `KindSettings` that it takes; any other is refused
    for_several_labels: ClassVar[str | None] = None  # the kind that takes its place if `label` is a list
    is_named_by_users: ClassVar[bool] = True
    reads_text: ClassVar[bool] = False  # whether its labels are kept as they are written, even numbers
    takes_baseline: ClassVar[bool] = True
    takes_peers: ClassVar[bool] = False  # in place of labels
    has_vectors: ClassVar[bool] = (
        False  # whether squared error suits its answers, so that contribution is defined
    )
    is_stacked: ClassVar[bool] = False  # whether a weighted sum of those vectors is an answer too
    metrics: ClassVar[Mapping[str, Metric]]
    metric_aliases: ClassVar[Mapping[str, str]] = {}
    shown_metrics: ClassVar[tuple[str, ...]]  # in terminal tables
    headline_metric: ClassVar[str]  # where there is room for only one
    row_metric: ClassVar[str]  # the one whose error is the mean of `row_losses`
    missing_label: ClassVar[np.generic | None]
    vote_dtype: ClassVar[type[np.generic]]  # compact, for holding many answers at once
    least_typical_loss: ClassVar[float] = 0.0  # keeps a few rare errors from costing a node its vote
    is_unbounded: ClassVar[bool] = False  # whether one label or answer can be off by any amount
    negligible_luck: ClassVar[float] = 1.0  # up to this factor, a rare class does not raise the pay threshold
    noise_model: ClassVar[type[NoiseModel[Any]] | None] = None  # without one, it cannot have private scores

    classes: list[ClassName] | None = None  # sent to nodes with the rows

    # Setting a task up.

    @classmethod
    def is_implied_by(cls, settings: KindSettings) -> bool:
        return False

    @classmethod
    def suits(cls, labels: LabelColumn) -> bool:
        """Whether it is a good guess for a task that names no kind."""
        return False

    @classmethod
    def is_better_for(cls, labels: LabelColumn) -> str | None:
        """Why it is a better choice than classes for these labels, if it is."""
        return None

    @classmethod
    @abstractmethod
    def configure(cls, settings: KindSettings, labels: Sequence[LabelColumn]) -> Self:
        """From a task's keys, and the columns in which it has labels so far. May raise UsageError."""

    def settings(self) -> dict[str, Any]:
        """The task keys from which `configure` makes this kind again, whatever the labels are."""
        return {}

    @cached_property
    def layout(self) -> str:
        """Changes whenever a code or a column of labels and answers changes its meaning."""
        return digest(pack([self.name, self.classes, self.form.column_names]))[:16]

    def proposed_keys(self, labels: Array) -> dict[str, Any]:
        """That `init` writes into a configuration."""
        return {"kind": self.name}

    def missing_settings(self) -> str | None:
        """What the operator still has to state, if the labels so far do not show it."""
        return None

    @abstractmethod
    def read_labels(self, column: LabelColumn) -> Array:
        """With `missing_label` for an empty cell. Raises UsageError for a cell that is no label."""

    def read_columns(self, columns: Sequence[LabelColumn]) -> Array:
        """The labels of one table. A kind with several columns of labels overrides this."""
        [column] = columns
        return self.read_labels(column)

    def describe_labels(self, column: LabelColumn) -> list[str]:
        """Whatever `read_labels` does to this column that its owner might not expect."""
        return []

    def no_labels(self, rows: int) -> Array:
        return np.full(rows, self.missing_label)

    def recode(self, labels: Array, source: Self) -> Array:
        """Labels that were read under the settings of `source`, as these settings would have read them."""
        return labels

    def all_equal(self, labels: Array) -> bool:
        return bool((labels == labels[0]).all())

    @abstractmethod
    def default_pay_by(self, labels: Array | None) -> dict[str, float]:
        """`labels` is None if they are private, since the choice is published."""

    def has_skill(self, metric: str) -> bool:
        return self.metrics[metric].constant_error is not None

    # Checking and measuring one answer.

    @property
    def form(self) -> AnswerForm:
        return AnswerForm(classes=self.classes)

    def as_answer(self, labels: Array) -> Array:
        """The perfect answer to these labels."""
        return labels

    @property
    def answer_bytes(self) -> int:
        """The most that the answer to one row may take."""
        return 24 + 8 * self.form.width  # room for numbers, and for a single one also as text

    @abstractmethod
    def read_answer(self, values: Array, rows: int) -> Array:
        """Raises InvalidAnswer, for reasons that never depend on the labels."""

    @abstractmethod
    def summariser(self, labels: Array) -> Callable[[Array], Statistics]:
        """A function that sums up any answer against these labels."""

    def measure(self, statistics: Statistics, rules_version: int) -> dict[str, float | None]:
        metrics = self.metrics.items()
        return {name: metric.value(statistics) for name, metric in metrics if metric.since <= rules_version}

    def by_class(self, statistics: Statistics) -> dict[str, list[float]] | None:
        """The `classes` of a node's line."""
        return None

    def by_output(self, statistics: Statistics) -> dict[str, dict[str, float | None]] | None:
        """The `outputs` of a node's line."""
        return None

    def calibration(self, answer: Array, labels: Array) -> list[list[float]] | None:
        """The `calibration` of a node's line."""
        return None

    @abstractmethod
    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        """Each row's error, which is 0 for a perfect answer."""

    def output_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        """The same, with a column for each output if there are several."""
        return self.row_losses(answer, labels)

    def output_units(self, labels: Array) -> Array | None:
        """If there are several outputs: what each one's errors are divided by, so that they count alike."""
        return None

    # Answers that ignore the features, and the operator's own loss.

    @abstractmethod
    def constants(self, labels: Array) -> Iterable[Any]:
        """Answers to one row, among which the best constant answer to these labels is sought."""

    def constant_answer(self, row: Any, labels: Array) -> Array:
        """One of the `constants`, for every row."""
        answer = self.as_answer(labels).copy()
        answer[:] = row
        return answer

    def shown_to_loss(self, labels: Array, answer: Array) -> tuple[Array, Array]:
        """Both as the operator knows them, so with the names of classes in place of their codes."""
        return labels, answer

    # Comparing answers with each other.

    @abstractmethod
    def error_sampler(self, labels: Array | None) -> Callable[[Array], Array]:
        """A function that puts an answer to these rows into a compact form that shows its errors.

        `labels` is None if they are private. The form is then that of the answer itself.
        """

    @abstractmethod
    def sample_losses(self, sample: Array) -> NDArray[np.float32]:
        """The `row_losses` of answers in the form that `error_sampler` gives."""

    @abstractmethod
    def link_copies(self, pairs: Pairs, exact_only: bool) -> NDArray[np.bool_]:
        """For each pair of nodes, whether their samples show them to be copies of one model."""

    # Combining answers. Here `answers` has a row for each node, the best first.

    @abstractmethod
    def vote(self, answers: Array, best_loss: BestLoss) -> Vote:
        """With equal weights."""

    def labels_to_keep(self, labels: Array) -> Array | None:
        """With a sample of the answers, for `learn_vote`."""
        return None

    def learn_vote(self, voters: AnswerMatrix, labels: Array) -> Callable[[Array], Vote] | None:
        """A vote that knows how these voters err, if the kind has one and the rows are enough."""
        return None

    def as_vectors(self, answer: Array) -> NDArray[np.float64]:
        """For a kind that `has_vectors`: a row of numbers for each row."""
        return answer.reshape(len(answer), self.form.width).astype(np.float64, copy=False)

    def vote_around(self, joint: Array, answers: Array, best_loss: BestLoss) -> Vote:
        """For a kind that `is_stacked`: the vote whose answers are the vectors `joint`."""
        return self.vote(answers, best_loss)

    @abstractmethod
    def disagreement(self, answers: Array) -> Array:
        """For each row, how far the nodes are apart."""

    def peer_labels(self, answers: Array) -> tuple[Array, Iterator[Array]]:
        """For a kind that `takes_peers`: what all nodes say, and for each node what the others say."""
        raise NotImplementedError

    @property
    def consensus_columns(self) -> Sequence[str]:
        """That it adds to a consensus file."""
        return self.form.column_names

    def spell(self, answer: Any) -> object:
        """One row's answer as users know it: a class, a number, a text, or a list of those."""
        return answer

    # Words for people. Here `labels` are all that the task has.

    @abstractmethod
    def describe_answer(self) -> str:
        """What a model must return for a row."""

    @property
    @abstractmethod
    def starter(self) -> Starter: ...

    def describe_settings(self) -> list[str]:
        return []

    def describe_skill(self, skill: float, labels: Array, pay_by: Collection[str]) -> str:
        """The value of a familiar metric that gives this much skill."""
        return f"{skill:.0%} less error than a constant"

    def warnings(self, labels: Array, rows: int, pay_by: Collection[str]) -> list[str]:
        """About rounds of this many rows."""
        return []

    # Made-up data, for `meritnet load` and for the tests that every kind must pass.

    @classmethod
    @abstractmethod
    def example_labels(cls, x: Array) -> Array:
        """Labels that follow from whole numbers."""

    @classmethod
    def example_columns(cls, x: Array) -> dict[str, Array]:
        labels = cls.example_labels(x)
        return {"y": labels} if labels.ndim == 1 else {f"y{place}": one for place, one in enumerate(labels.T)}

    @classmethod
    @abstractmethod
    def example_answer(cls, x: Array, error: float, random: np.random.Generator) -> Array:
        """A node's answer: perfect where `error` is 0, and poor at 0.3."""


def by_column(answers: Array, form: AnswerForm) -> dict[str, Array]:
    """The `Vote.extras` of a kind whose consensus file has a column for each value of an answer."""
    return dict(zip(form.column_names, answers.reshape(len(answers), form.width).T, strict=True))
