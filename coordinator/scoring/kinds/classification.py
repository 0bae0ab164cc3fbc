"""Classification: the answer to a row is one of the task's classes. Labels and answers are held as codes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.base import Kind, KindSettings, Setting, Starter
from meritnet.coordinator.scoring.kinds.parts.answers import (
    Answers,
    InvalidAnswer,
    one_value_a_row,
    refuse_infinite,
)
from meritnet.coordinator.scoring.kinds.parts.class_labels import ClassLabels
from meritnet.coordinator.scoring.kinds.parts.class_metrics import Average, ClassMetrics
from meritnet.coordinator.scoring.kinds.parts.class_names import Classes, find_classes, names_of
from meritnet.coordinator.scoring.kinds.parts.class_votes import ClassVoting
from meritnet.coordinator.scoring.kinds.parts.labels import LabelColumn
from meritnet.coordinator.scoring.kinds.parts.noise_models import NoisedCounts, NoiseModel
from meritnet.coordinator.scoring.kinds.parts.probability_metrics import one_hot
from meritnet.coordinator.scoring.kinds.parts.samplers import WrongClasses
from meritnet.coordinator.scoring.kinds.parts.uncertainty import Confidence
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed, quoted
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.classes import UNKNOWN, ClassIndex, class_key, exact_key
from meritnet.protocol.wire.columns import Array, ClassName


@dataclass(frozen=True)
class ClassAnswers(Answers):
    dtype = np.int16
    has_vectors = True
    gap = UNKNOWN

    classes: list[ClassName]

    @cached_property
    def _index(self) -> ClassIndex:
        return ClassIndex(self.classes)

    @property
    def max_bytes(self) -> int:
        return max([super().max_bytes, *(len(str(name).encode()) + 8 for name in self.classes)])

    def read(self, values: Array, rows: int) -> Array:
        """A class that does not exist becomes UNKNOWN, and counts as a wrong answer."""
        values = one_value_a_row(values, rows, "give one class a row, not probabilities")
        refuse_infinite(values)
        codes = self._index.codes(values)
        if codes.min(initial=0) > UNKNOWN:
            return codes
        strays = _numbers_among(values[codes == UNKNOWN])
        such_as = "such as " + ", ".join(repr(name)[:30] for name in self.classes[:3])
        if np.any(strays != np.rint(strays)):
            raise InvalidAnswer(f"the predictions look like probabilities or scores; give classes {such_as}")
        if codes.max() > UNKNOWN:
            return codes
        if len(strays) and strays.min() >= 0 and strays.max() <= len(self.classes):
            problem = "the predictions look like class indices"
            raise InvalidAnswer(f"{problem}; give the classes' names, {such_as}")
        raise InvalidAnswer(f"no prediction is one of the task's classes, {such_as}")

    def describe(self) -> str:
        return f"one of {listed(self.classes, 30)}"

    def spell(self, answer: int) -> object:
        return None if answer == UNKNOWN else self.classes[answer]

    def shown(self, answer: Array) -> Array:
        return names_of(answer, self.classes)

    def as_vectors(self, answer: Array) -> NDArray[np.float64]:
        """A row without a class counts as the answer's commonest one. As all zeros, it would show a doubt."""
        commonest = np.bincount(answer[answer != UNKNOWN], minlength=1).argmax()
        return one_hot(np.where(answer == UNKNOWN, commonest, answer), len(self.classes))


@dataclass
class Classification(Kind):
    name = "classification"
    noise_model: ClassVar[type[NoiseModel[Any, Any]]] = NoisedCounts
    starter = Starter("sklearn.ensemble.RandomForestClassifier")

    classes: Annotated[list[ClassName], Setting(Classes)] = field(default_factory=list)
    positive: Annotated[int | None, Setting(ClassName)] = None  # a task names the class, and this is its code
    average: Annotated[Average, Setting(Average)] = "macro"

    def __post_init__(self) -> None:
        self.labels = ClassLabels(self.classes)
        self.answers = ClassAnswers(AnswerForm(classes=self.classes), self.classes)
        self.metrics = ClassMetrics(self.classes, self.positive, self.average)
        self.sampler = WrongClasses(len(self.classes))
        self.voting = ClassVoting(len(self.classes))
        self.uncertainty = Confidence(np.equal)
        self.peer_labels = self._peer_pluralities

    @classmethod
    def configure(cls, settings: KindSettings, labels: Sequence[LabelColumn]) -> Self:
        stated, named, average = map(settings.keys.get, ("classes", "positive", "average"))
        columns = ((column.counts(2 * limits.MAX_CLASSES), column.place()) for column in labels)
        found = () if stated else (name for column in columns for name in find_classes(*column))
        classes = stated or list({class_key(name): name for name in found}.values())
        index, task = ClassIndex(classes), f"task {settings.task}"
        if len(set(map(exact_key, classes))) < len(classes):
            raise UsageError(f"{task}: `classes` has one class twice, such as 1 and 1.0: {listed(classes)}")
        positive = index.natural_positive if named is None else index.code(named)
        if positive == UNKNOWN:
            problem = f"`positive` is {quoted(named)}, but the classes are {listed(classes)}"
            raise UsageError(f"{task}: {problem}")
        if positive is None and average == "binary":
            raise UsageError(f"{task}: a binary average needs `positive`, one of {listed(classes)}")
        return cls(classes, positive, average or ("macro" if positive is None else "binary"))

    def settings(self) -> dict[str, Any]:
        positive = None if self.positive is None else self.classes[self.positive]
        return super().settings() | {"positive": positive}

    def missing_settings(self) -> str | None:
        problem = "its labels do not show its classes yet; list them as `classes`"
        return problem if len(self.classes) < 2 else None

    def describe_settings(self) -> list[str]:
        binary = f"for the class {quoted(self.classes[self.positive or 0])}"
        averaging = binary if self.average == "binary" else f"{self.average} averages"
        classes = f"{counted(len(self.classes), 'class', 'classes')}: {listed(self.classes)}"
        return [f"{classes}; precision, recall and f1 are {averaging}"]

    def _peer_pluralities(self, answers: Array, _: Array) -> tuple[Array, Iterator[Array]]:
        rows = np.arange(answers.shape[1])
        votes = np.zeros((len(rows), len(self.classes) + 1), np.int32)  # UNKNOWN goes into the last column
        for own in answers:
            votes[rows, own] += 1

        def without(own: Array) -> Array:
            votes[rows, own] -= 1
            winners: Array = votes[:, :-1].argmax(axis=1)
            votes[rows, own] += 1
            return winners

        return votes[:, :-1].argmax(axis=1), map(without, answers)

    @classmethod
    def example_labels(cls, x: Array) -> Array:
        return x % 2

    @classmethod
    def example_answer(cls, x: Array, error: float, random: np.random.Generator) -> Array:
        return cls.example_labels(x) ^ (random.random(len(x)) < error)


def _numbers_among(values: Array) -> NDArray[np.float64]:
    try:
        numbers = values.astype(np.float64)
    except (ValueError, TypeError):
        return np.empty(0)
    return numbers[np.isfinite(numbers)]
