"""A kind of task names its parts, and has its own settings as fields. `regression.py` is the example."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple, Self, get_type_hints

import numpy as np

from meritnet.coordinator.scoring.kinds.parts.answers import Answers
from meritnet.coordinator.scoring.kinds.parts.labels import LabelColumn, Labels
from meritnet.coordinator.scoring.kinds.parts.metrics import Metrics
from meritnet.coordinator.scoring.kinds.parts.noise_models import NoiseModel
from meritnet.coordinator.scoring.kinds.parts.samplers import Sampler
from meritnet.coordinator.scoring.kinds.parts.uncertainty import Uncertainty
from meritnet.coordinator.scoring.kinds.parts.voting import Voting
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.encoding import digest, pack


class Setting(NamedTuple):
    """Marks a kind's field as a key of the task. The configuration accepts it, and each round's rules store it."""

    accepts: Any  # the type of the key's value, with its checks for pydantic


class KindSettings(NamedTuple):
    """What a task's configuration says about its kind."""

    task: str
    keys: Mapping[str, Any] = {}  # the settings that it gives
    outputs: list[str] | None = None  # the columns of labels, if there are several
    exact_tags: bool = True  # false for a task that began when the tags 7 and 007 were one


class Starter(NamedTuple):
    """Code for the model that `init` writes. It has the features `x` and the labels `y`."""

    estimator: str  # its full name in scikit-learn
    arguments: str = "100, min_samples_leaf=2, random_state=0"
    labels: str = "y"  # what it is fitted on
    predictions: str = "model.predict(x)"
    helpers: str = ""  # code that `predictions` needs


class Kind(ABC):
    """Each kind is a dataclass. Its fields need defaults, which rules from before a field was added get.

    A part that depends on the fields is made in `__post_init__`.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    name: ClassVar[str]
    for_several_labels: ClassVar[str | None] = None  # the kind that takes its place if `label` is a list
    takes_baseline: ClassVar[bool] = True
    fewest_classes: ClassVar[int] = 2  # that `classes` may list
    counts_characters: ClassVar[bool] = (
        False  # whether answers point into a text, so that none may be changed
    )
    noise_model: ClassVar[type[NoiseModel[Any, Any]] | None] = None  # for private scores

    labels: Labels
    answers: Answers
    metrics: Metrics
    sampler: Sampler
    voting: Voting
    uncertainty: Uncertainty = Uncertainty()
    starter: Starter
    # For tasks without labels: from all answers and which of them were given, what all nodes say, and for each node
    # what the others say. Each row has two answers or more.
    peer_labels: Callable[[Array, Array], tuple[Array, Iterator[Array]]] | None = None

    @property
    def form(self) -> AnswerForm:
        return self.answers.form

    @cached_property
    def layout(self) -> str:
        """Changes whenever a code or a column of labels and answers changes its meaning."""
        return digest(pack([self.name, self.form.classes, self.form.column_names]))[:16]

    @classmethod
    @cache
    def setting_types(cls) -> dict[str, Any]:
        hints = get_type_hints(cls, include_extras=True).items()
        marks = ((key, mark) for key, hint in hints for mark in getattr(hint, "__metadata__", ()))
        return {key: mark.accepts for key, mark in marks if isinstance(mark, Setting)}

    @classmethod
    def configure(cls, settings: KindSettings, labels: Sequence[LabelColumn]) -> Self:
        """`labels` are the columns in which the task has labels so far. May raise UsageError."""
        return cls(**settings.keys)

    def settings(self) -> dict[str, Any]:
        """The task keys from which `configure` makes this kind again, whatever the labels are."""
        return {key: getattr(self, key) for key in self.setting_types()}

    def proposed_keys(self, labels: Array) -> dict[str, Any]:
        """That `init` writes into a configuration."""
        return {"kind": self.name}

    def missing_settings(self) -> str | None:
        """What the operator still has to state, if the labels so far do not show it."""
        return None

    def notes_on_texts(self, labels: Array, texts: Sequence[LabelColumn]) -> list[str]:
        """Where the labels do not fit these features."""
        return []

    def describe_settings(self) -> list[str]:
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
    def example_answer(cls, x: Array, error: float, random: np.random.Generator) -> Array:
        """A node's answer: perfect where `error` is 0, and poor at 0.3."""
        return cls.example_labels(x + (random.random(len(x)) < 2 * error) * random.integers(1, 80, len(x)))
