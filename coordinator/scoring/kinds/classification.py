"""Classification: the answer to a row is one of the task's classes. Labels and answers are held as codes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.rules import Average
from meritnet.coordinator.scoring.kinds.base import (
    BestLoss,
    InvalidAnswer,
    Kind,
    KindSettings,
    LabelColumn,
    Starter,
    Vote,
)
from meritnet.coordinator.scoring.kinds.class_metrics import CLASS_METRICS, precision_and_recall
from meritnet.coordinator.scoring.kinds.class_names import describe_lookalikes, find_classes, names_of
from meritnet.coordinator.scoring.kinds.class_votes import (
    FEWEST_OF_A_CLASS,
    MOST_CLASSES,
    ConfusionVote,
    plurality,
)
from meritnet.coordinator.scoring.kinds.noise_models import NoisedCounts, NoiseModel
from meritnet.coordinator.scoring.kinds.similarity import AnswerMatrix, Pairs, link_by_shared_errors
from meritnet.coordinator.scoring.kinds.statistics import ClassCounts, class_counter
from meritnet.coordinator.scoring.kinds.validity import one_value_a_row, refuse_missing
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed, printable, quoted
from meritnet.protocol.wire.class_hints import have_quotes
from meritnet.protocol.wire.classes import UNKNOWN, ClassIndex, class_key, exact_key
from meritnet.protocol.wire.columns import Array, ClassName

MAX_WHOLE_CLASSES = 20  # with more distinct whole numbers, labels are taken for amounts
DOMINANT_SHARE = 0.75  # if one class has more, a useful model can be less accurate than a constant
FEW_ROWS_OF_A_CLASS = 5
RIGHT = -2  # stands for a right answer in a sample


@dataclass(frozen=True)
class Classification(Kind):
    name = "classification"
    setting_keys = ("classes", "positive", "average")
    takes_peers = has_vectors = True
    metrics = CLASS_METRICS
    shown_metrics = ("accuracy", "precision", "recall", "f1")
    headline_metric = row_metric = "accuracy"
    missing_label = np.int32(UNKNOWN)
    vote_dtype: ClassVar[type[np.generic]] = np.int16
    least_typical_loss = 0.1
    negligible_luck: ClassVar[float] = 1.5
    noise_model: ClassVar[type[NoiseModel[Any]] | None] = NoisedCounts

    classes: list[ClassName] = field(default_factory=list)
    positive: int | None = None
    average: Average = "macro"

    @cached_property
    def _index(self) -> ClassIndex:
        return ClassIndex(self.classes)

    @classmethod
    def is_implied_by(cls, settings: KindSettings) -> bool:
        return bool(settings.classes)

    @classmethod
    def suits(cls, labels: LabelColumn) -> bool:
        if not labels.is_numeric:
            return True
        distinct = np.array([value for value, _ in labels.counts(MAX_WHOLE_CLASSES + 1)], float)
        return len(distinct) <= MAX_WHOLE_CLASSES and bool((distinct == np.rint(distinct)).all())

    @classmethod
    def is_close_call(cls, labels: LabelColumn) -> bool:
        """Grades and small counts can be classes or amounts. Codes that run from 0 without a gap are classes."""
        counts = labels.counts(limits.MAX_CLASSES + 1) if labels.is_numeric else []
        if not 0 < len(counts) <= limits.MAX_CLASSES:
            return False
        distinct = np.sort([float(value) for value, _ in counts])
        values_repeat = sum(rows for _, rows in counts) >= 5 * len(distinct)
        if (distinct != np.rint(distinct)).any():
            return len(distinct) <= 10 and values_repeat
        has_no_gap = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
        if len(distinct) <= MAX_WHOLE_CLASSES:
            return len(distinct) > 2 and not (has_no_gap and distinct[0] == 0)
        return bool(has_no_gap and values_repeat)

    @classmethod
    def configure(cls, settings: KindSettings, labels: Sequence[LabelColumn]) -> Self:
        columns = ((column.counts(2 * limits.MAX_CLASSES), column.place()) for column in labels)
        found = () if settings.classes else (name for column in columns for name in find_classes(*column))
        classes = settings.classes or list({class_key(name): name for name in found}.values())
        index, task = ClassIndex(classes), f"task {settings.task}"
        positive = index.natural_positive if settings.positive is None else index.code(settings.positive)
        if positive == UNKNOWN:
            problem = f"`positive` is {quoted(settings.positive)}, but the classes are {listed(classes)}"
            raise UsageError(f"{task}: {problem}")
        if positive is None and settings.average == "binary":
            raise UsageError(f"{task}: a binary average needs `positive`, one of {listed(classes)}")
        return cls(classes, positive, settings.average or ("macro" if positive is None else "binary"))

    def settings(self) -> dict[str, Any]:
        positive = None if self.positive is None else self.classes[self.positive]
        return {"classes": self.classes, "positive": positive, "average": self.average}

    def missing_settings(self) -> str | None:
        problem = "its labels do not show its classes yet; list them as `classes`"
        return problem if len(self.classes) < 2 else None

    def read_labels(self, column: LabelColumn) -> Array:
        way_out = "correct it, or add it to `classes` or `missing`"
        complaint = f"is not one of the classes {listed(self.classes)}; {way_out}"
        return column.codes(self._index.code, UNKNOWN, complaint)

    def describe_labels(self, column: LabelColumn) -> list[str]:
        spellings, notes = defaultdict(list), describe_lookalikes(self.classes)
        for value, _ in () if column.is_numeric else column.counts(2 * limits.MAX_CLASSES):
            spellings[self._index.code(value)].append(value)
        if merged := [
            " = ".join(map(quoted, names))
            for names in spellings.values()
            if len(set(map(exact_key, names))) > 1
        ]:
            more = f" and {len(merged) - 5:,} more" * (len(merged) > 5)
            way_out = "to keep them apart, list every spelling in `classes` (--classes)"
            notes.append(f"these labels count as one class: {'; '.join(merged[:5])}{more}; {way_out}")
        if have_quotes(self.classes):
            notes.append(
                f"the quotes around its labels, as in {printable(self.classes[0], 40)}, are part of the classes' names"
            )
        return notes

    def recode(self, labels: Array, source: Self) -> Array:
        codes: Array = np.array([*map(self._index.code, source.classes), UNKNOWN], np.int32)[labels]
        return codes

    def default_pay_by(self, labels: Array | None) -> dict[str, float]:
        if labels is not None and np.bincount(labels, minlength=1).max() > DOMINANT_SHARE * len(labels):
            return {"macro_f1": 1.0}
        return {"accuracy": 0.5, "macro_f1": 0.5}

    def has_skill(self, metric: str) -> bool:
        return super().has_skill(metric) and (metric, self.average) != ("f1", "weighted")

    @property
    def answer_bytes(self) -> int:
        return max([super().answer_bytes, *(len(str(name).encode()) + 8 for name in self.classes)])

    def read_answer(self, values: Array, rows: int) -> Array:
        """A class that does not exist becomes UNKNOWN, and counts as a wrong answer."""
        values = one_value_a_row(values, rows, "give one class a row, not probabilities")
        refuse_missing(values)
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

    def summariser(self, labels: Array) -> Callable[[Array], ClassCounts]:
        return class_counter(labels, len(self.classes), self.average, self.positive)

    def by_class(self, statistics: ClassCounts) -> dict[str, list[float]] | None:
        return precision_and_recall(self.classes, statistics.correct, statistics.predicted, statistics.actual)

    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        return np.asarray(answer != labels, np.float64)

    def constants(self, labels: Array) -> Iterable[Any]:
        return range(len(self.classes))

    def shown_to_loss(self, labels: Array, answer: Array) -> tuple[Array, Array]:
        return names_of(labels, self.classes), names_of(answer, self.classes)

    def error_sampler(self, labels: Array | None) -> Callable[[Array], Array]:
        """RIGHT where the answer is right, and otherwise the wrong class."""
        dtype = np.int8 if len(self.classes) < 128 else np.int16
        if labels is None:
            return lambda codes: codes.astype(dtype)
        return lambda codes: np.where(codes == labels, RIGHT, codes).astype(dtype)

    def sample_losses(self, sample: Array) -> NDArray[np.float32]:
        return np.asarray(sample != RIGHT, np.float32)

    def link_copies(self, pairs: Pairs, exact_only: bool) -> NDArray[np.bool_]:
        return link_by_shared_errors(pairs, exact_only)

    def vote(self, answers: Array, best_loss: BestLoss) -> Vote:
        return plurality(answers)

    def labels_to_keep(self, labels: Array) -> Array | None:
        return labels.astype(np.int8) if len(self.classes) <= MOST_CLASSES else None

    def learn_vote(self, voters: AnswerMatrix, labels: Array) -> Callable[[Array], Vote] | None:
        if np.bincount(labels, minlength=len(self.classes)).min() < FEWEST_OF_A_CLASS:
            return None
        codes = np.where(voters.present, np.where(voters.answers == RIGHT, labels, voters.answers), UNKNOWN)
        return ConfusionVote(codes, labels, len(self.classes))

    def as_vectors(self, answer: Array) -> NDArray[np.float64]:
        return np.asarray(answer[:, None] == np.arange(len(self.classes)), np.float64)

    def disagreement(self, answers: Array) -> Array:
        return 1 - self.vote(answers, None).agreement

    def peer_labels(self, answers: Array) -> tuple[Array, Iterator[Array]]:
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

    def spell(self, answer: int) -> object:
        return None if answer == UNKNOWN else self.classes[answer]

    @property
    def starter(self) -> Starter:
        return Starter("sklearn.ensemble.RandomForestClassifier")

    def describe_answer(self) -> str:
        return f"one of {listed(self.classes, 30)}"

    def describe_settings(self) -> list[str]:
        binary = f"for the class {quoted(self.classes[self.positive or 0])}"
        averaging = binary if self.average == "binary" else f"{self.average} averages"
        classes = f"{counted(len(self.classes), 'class', 'classes')}: {listed(self.classes)}"
        return [f"{classes}; precision, recall and f1 are {averaging}"]

    def describe_skill(self, skill: float, labels: Array, pay_by: Collection[str]) -> str:
        counts = np.bincount(labels)
        name, constant = "accuracy", counts.max() / len(labels)
        if "accuracy" not in pay_by and "macro_f1" in pay_by:
            name, constant = "macro F1", 1 / np.count_nonzero(counts)
        return f"about {constant + skill * (1 - constant):.0%} {name}"

    def warnings(self, labels: Array, rows: int, pay_by: Collection[str]) -> list[str]:
        expected = np.bincount(labels) / max(1, len(labels)) * rows
        rare = [self.classes[code] for code, count in enumerate(expected) if 0 < count < FEW_ROWS_OF_A_CLASS]
        if not rare or "macro_f1" not in pay_by:
            return []
        problem = f"a round expects under {FEW_ROWS_OF_A_CLASS} rows of the class {listed(rare)}"
        return [f"{problem}, which makes macro F1 noisy; use more rows a round, or merge rare classes"]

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
