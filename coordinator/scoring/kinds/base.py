"""What a kind of task has to define. `classification.py` and `regression.py` are the examples."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.rules import Average
from meritnet.coordinator.scoring.kinds.noise_models import NoiseModel
from meritnet.coordinator.scoring.kinds.similarity import Pairs
from meritnet.protocol.wire.columns import Array, ClassName

Statistics = Any  # each kind has its own type: a few sums over one answer, from which all its metrics follow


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


class KindSettings(NamedTuple):
    """The keys of a task that only some kinds take."""

    task: str
    classes: list[ClassName] | None = None
    positive: ClassName | None = None
    average: Average | None = None
    bounds: list[float] | None = None  # of private scores


@dataclass(frozen=True)
class Metric:
    """A metric with `error` and `constant_error` has a skill, 1 - error / constant_error, and can be paid."""

    measure: Callable[[Statistics], float | None]
    error: Callable[[Statistics], float] | None = None  # the answer's distance from a perfect one
    constant_error: Callable[[Statistics], float] | None = None  # that of the best constant answer
    is_loss: bool = False
    error_shown_as: str | None = None  # another metric whose value is this one's error
    since: int = 1  # the first Rules.version to have it; older rounds are audited without it

    def score(self, statistics: Statistics) -> float:
        """The metric itself, turned so that more is better."""
        return (self.measure(statistics) or 0.0) * (-1 if self.is_loss else 1)


class Vote(NamedTuple):
    """Several nodes' answers combined, with one entry a row."""

    answers: Array
    agreement: Array  # the share of the voters that agree with the answer
    extras: Mapping[str, Array] = {}  # by the names in `Kind.consensus_columns`


@dataclass(frozen=True)
class Kind(ABC):
    """A kind of task, with one task's settings. Its fields have the same names as in `Rules`, which stores them.

    Labels and checked answers are arrays of one form, with an entry for each row.
    """

    name: ClassVar[str]
    setting_keys: ClassVar[tuple[str, ...]]  # the `KindSettings` that it takes; any other is refused
    metrics: ClassVar[Mapping[str, Metric]]
    metric_aliases: ClassVar[Mapping[str, str]] = {}
    shown_metrics: ClassVar[tuple[str, ...]]  # in terminal tables
    headline_metric: ClassVar[str]  # where there is room for only one
    row_metric: ClassVar[str]  # the one whose error is the mean of `row_losses`
    missing_label: ClassVar[np.generic]
    vote_dtype: ClassVar[type[np.generic]]  # compact, for holding many answers at once
    consensus_columns: ClassVar[tuple[str, ...]] = ()  # that it adds to a consensus file
    least_typical_loss: ClassVar[float] = 0.0  # keeps a few rare errors from costing a node its vote
    noise_model: ClassVar[type[NoiseModel[Any]] | None] = None  # without one, it cannot have private scores
    starter_estimator: ClassVar[str]  # from sklearn.ensemble, for the model that `init` writes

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
    @abstractmethod
    def configure(cls, settings: KindSettings, labels: Sequence[LabelColumn]) -> Self:
        """From a task's keys, and the columns in which it has labels so far. May raise UsageError."""

    def settings(self) -> dict[str, Any]:
        """The task keys from which `configure` makes this kind again, whatever the labels are."""
        return {}

    def missing_settings(self) -> str | None:
        """What the operator still has to state, if the labels so far do not show it."""
        return None

    @abstractmethod
    def read_labels(self, column: LabelColumn) -> Array:
        """With `missing_label` for an empty cell. Raises UsageError for a cell that is no label."""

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
    def answer_shape(self) -> list[int] | None:
        """Of the answer to one row, or None for a single value. It is all that a node needs to know."""
        return None

    @property
    def answer_bytes(self) -> int:
        """The most that the answer to one row may take."""
        return 32  # room for a number, also as text

    @abstractmethod
    def read_answer(self, values: Array, rows: int) -> Array:
        """In the form of the labels. Raises InvalidAnswer, for reasons that never depend on the labels."""

    @abstractmethod
    def summariser(self, labels: Array) -> Callable[[Array], Statistics]:
        """A function that sums up any answer against these labels."""

    def measure(self, statistics: Statistics, rules_version: int) -> dict[str, float | None]:
        metrics = self.metrics.items()
        return {name: metric.measure(statistics) for name, metric in metrics if metric.since <= rules_version}

    def by_class(self, statistics: Statistics) -> dict[str, list[float]] | None:
        """The `classes` of a node's line."""
        return None

    @abstractmethod
    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        """Each row's error, which is 0 for a perfect answer."""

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
    def vote(self, answers: Array, best_loss: float | None) -> Vote:
        """`best_loss` is the best voter's mean loss, if any labels show it."""

    @abstractmethod
    def disagreement(self, answers: Array) -> Array:
        """For each row, how far the nodes are apart."""

    @abstractmethod
    def peer_labels(self, answers: Array) -> tuple[Array, Iterator[Array]]:
        """For a task without labels: what all nodes say, and for each node what the others say."""

    def spell(self, answer: Any) -> object:
        """One row's answer, as it is written to a file."""
        return answer

    # Words for people. Here `labels` are all that the task has.

    @abstractmethod
    def describe_answer(self) -> str:
        """What a model must return for a row."""

    def describe_settings(self) -> list[str]:
        return []

    @abstractmethod
    def describe_skill(self, skill: float, labels: Array, pay_by: Collection[str]) -> str:
        """The value of a familiar metric that gives this much skill."""

    def warnings(self, labels: Array, rows: int, pay_by: Collection[str]) -> list[str]:
        """About rounds of this many rows."""
        return []

    # Made-up data, for `meritnet load` and for the tests that every kind must pass.

    @classmethod
    @abstractmethod
    def example_labels(cls, x: Array) -> Array:
        """Labels that follow from whole numbers."""

    @classmethod
    @abstractmethod
    def example_answer(cls, x: Array, error: float, random: np.random.Generator) -> Array:
        """A node's answer: perfect where `error` is 0, and poor at 0.3."""
