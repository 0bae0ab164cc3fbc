"""Multilabel: a row has any number of the task's classes, its tags. They are held as a column of 0 and 1 a class."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.labels import has_label
from meritnet.coordinator.scoring.kinds.base import (
    BestLoss,
    InvalidAnswer,
    KindSettings,
    LabelColumn,
    Metric,
    Starter,
    Vote,
)
from meritnet.coordinator.scoring.kinds.class_metrics import error_luck, f1_luck, precision_and_recall, ratio
from meritnet.coordinator.scoring.kinds.class_names import describe_lookalikes, find_classes, is_structured
from meritnet.coordinator.scoring.kinds.signatures import SampledBySignature, hashed, link_by_same_mistakes
from meritnet.coordinator.scoring.kinds.similarity import Pairs
from meritnet.coordinator.scoring.kinds.validity import numbers_in_shape
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed, quoted
from meritnet.protocol.wire.answer_form import TAGS, AnswerForm, tag_matrix
from meritnet.protocol.wire.classes import UNKNOWN, ClassIndex, class_key
from meritnet.protocol.wire.columns import Array, ClassName
from meritnet.protocol.wire.lists import USUAL_SEPARATORS, parse_list, split_tags

MANY_CELLS = 0.05  # that must have several tags, for plain text to be taken for lists


@dataclass(frozen=True, slots=True)
class TagCounts:
    rows: int
    actual: list[int]  # these three by class
    predicted: list[int]
    correct: list[int]
    exact: int  # rows with all their tags right
    commonest: int  # rows with the commonest set of tags


def _micro_f1(counts: TagCounts) -> float:
    return ratio(2 * sum(counts.correct), sum(counts.predicted) + sum(counts.actual))


def _constant_micro_error(counts: TagCounts) -> float:
    """The best constant set holds some of the commonest tags."""
    hits = itertools.accumulate(sorted(counts.actual, reverse=True))
    total = sum(counts.actual)
    return 1 - max(ratio(2 * right, size * counts.rows + total) for size, right in enumerate(hits, 1))


def _macro_f1(counts: TagCounts) -> float:
    classes = zip(counts.correct, counts.predicted, counts.actual, strict=True)
    return _mean([2 * correct / (predicted + actual) for correct, predicted, actual in classes if actual])


def _constant_macro_error(counts: TagCounts) -> float:
    """The best constant set holds every tag."""
    return 1 - _mean([2 * actual / (counts.rows + actual) for actual in counts.actual if actual])


def _hamming(counts: TagCounts) -> float:
    wrong = sum(counts.predicted) + sum(counts.actual) - 2 * sum(counts.correct)
    return wrong / (counts.rows * len(counts.actual))


def _constant_hamming(counts: TagCounts) -> float:
    return _mean([min(actual, counts.rows - actual) for actual in counts.actual]) / counts.rows


def _micro_luck(counts: TagCounts) -> float:
    return f1_luck(counts.rows, [sum(counts.actual)])


def _hamming_luck(counts: TagCounts) -> float:
    return error_luck(counts.rows, _constant_hamming(counts) * counts.rows * len(counts.actual))


def _macro_luck(counts: TagCounts) -> float:
    return f1_luck(counts.rows, counts.actual)


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / max(1, len(values))


@dataclass(frozen=True)
class Multilabel(SampledBySignature):
    name = for_several_labels = "multilabel"
    setting_keys = ("classes", "separator")
    reads_text = True
    metrics = {
        "micro_f1": Metric(
            _micro_f1, lambda counts: 1 - _micro_f1(counts), _constant_micro_error, luck=_micro_luck
        ),
        "macro_f1": Metric(
            _macro_f1, lambda counts: 1 - _macro_f1(counts), _constant_macro_error, luck=_macro_luck
        ),
        "hamming": Metric(_hamming, _hamming, _constant_hamming, is_loss=True, luck=_hamming_luck),
        "exact_match": Metric(
            lambda counts: counts.exact / counts.rows,
            lambda counts: 1 - counts.exact / counts.rows,
            lambda counts: 1 - counts.commonest / counts.rows,
            luck=lambda counts: error_luck(counts.rows, counts.rows - counts.commonest),
        ),
    }
    shown_metrics = tuple(metrics)
    headline_metric, row_metric = "micro_f1", "hamming"
    missing_label = np.int8(UNKNOWN)
    vote_dtype = np.int8
    least_typical_loss = 0.1

    classes: list[ClassName] = field(default_factory=list)
    separator: str | None = None

    @classmethod
    def is_implied_by(cls, settings: KindSettings) -> bool:
        return settings.separator is not None

    @classmethod
    def suits(cls, labels: LabelColumn) -> bool:
        """For one of several columns."""
        return {class_key(value) for value, _ in labels.counts(3)} <= {"0", "1", "false", "true"}

    @classmethod
    def is_better_for(cls, labels: LabelColumn) -> str | None:
        cells = (
            []
            if labels.is_numeric
            else [(str(cell), rows) for cell, rows in labels.counts(limits.MAX_CLASSES)]
        )
        if any(is_structured(cell) for cell, _ in cells):
            return None
        tags, rows = _count_tags(cells, None), sum(rows for _, rows in cells)
        several = sum(rows for cell, rows in cells if len(split_tags(cell, None)) > 1)
        are_lists = all(parse_list(cell) is not None for cell, _ in cells)
        # The name of a class may hold a comma too, but then its parts are not shared with other classes.
        are_shared = len(tags) < len(cells) and several >= MANY_CELLS * rows
        repeat = 2 * len(tags) <= tags.total() and len(tags) <= limits.MAX_TAGS
        return "its labels are lists of tags" if cells and repeat and (are_lists or are_shared) else None

    @classmethod
    def configure(cls, settings: KindSettings, labels: Sequence[LabelColumn]) -> Self:
        if settings.outputs and settings.classes not in (None, settings.outputs):
            raise UsageError(f"task {settings.task}: its columns of labels are its classes; remove `classes`")
        classes = list[ClassName](settings.classes or settings.outputs or ())
        if labels and not classes:
            cells = [cell for column in labels for cell in column.counts(limits.MAX_ROUND_ROWS)]
            tags = sorted(_count_tags(cells, settings.separator).items(), key=lambda tag: (-tag[1], tag[0]))
            classes = find_classes(tags, labels[0].place(), limits.MAX_TAGS)
        if len(classes) > limits.MAX_TAGS:
            raise UsageError(f"task {settings.task} has over {limits.MAX_TAGS:,} tags")
        return cls(classes, settings.separator)

    def settings(self) -> dict[str, Any]:
        return {"classes": self.classes, "separator": self.separator}

    def missing_settings(self) -> str | None:
        return None if self.classes else "its labels do not show its tags yet; list them as `classes`"

    def read_labels(self, column: LabelColumn) -> Array:
        cells = column.texts()
        places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
        lists = [split_tags(cell or "", self.separator) for cell in places]
        matrix = tag_matrix(lists, self.classes)
        for cell, tags, has_stray in zip(places, lists, matrix[:, -1], strict=True):
            if has_stray:
                problem = f"has a tag that is not among the classes {listed(self.classes)}"
            elif len(tags) > 2 and set(map(class_key, tags)) <= {"0", "1"}:
                problem = "is a row of 0 and 1; give each tag a column of its own, and list those as `label`"
            else:
                continue
            raise UsageError(f"{column.place(cells.index(cell))}: {quoted(cell)} {problem}")
        matrix[[cell is None for cell in places]] = UNKNOWN
        return matrix[list(map(places.__getitem__, cells)), :-1]

    def read_columns(self, columns: Sequence[LabelColumn]) -> Array:
        if len(columns) == 1:
            return self.read_labels(*columns)
        code_of = ClassIndex([0, 1]).code
        return np.stack([one.codes(code_of, UNKNOWN, "is not 0 or 1") for one in columns], axis=1).astype(
            np.int8
        )

    def describe_labels(self, column: LabelColumn) -> list[str]:
        empty = 0 if self.suits(column) else column.texts().count(None)
        note = f"{counted(empty, 'empty cell')} count as no label; write [] for a row with no tag"
        return [note] * bool(empty) + describe_lookalikes(self.classes)

    def no_labels(self, rows: int) -> Array:
        return np.full((rows, len(self.classes)), self.missing_label)

    def recode(self, labels: Array, source: Self) -> Array:
        """A tag that `source` lacks is on none of its rows."""
        absent = np.where(has_label(labels), 0, UNKNOWN).astype(np.int8)
        return np.column_stack([labels, absent])[:, list(map(ClassIndex(source.classes).code, self.classes))]

    def default_pay_by(self, labels: Array | None) -> dict[str, float]:
        return {"micro_f1": 0.5, "macro_f1": 0.5}

    @property
    def form(self) -> AnswerForm:
        return AnswerForm(type=TAGS, classes=self.classes, separator=self.separator)

    def read_answer(self, values: Array, rows: int) -> Array:
        advice = "give a list of classes for each row, or a 0 or 1 for each of batch.classes"
        numbers = numbers_in_shape(values, rows, self.form.shape, advice)
        if ((numbers != 0) & (numbers != 1)).any():
            raise InvalidAnswer(f"the predictions look like probabilities or scores; {advice}")
        return numbers.astype(np.int8)

    def summariser(self, labels: Array) -> Callable[[Array], TagCounts]:
        actual = labels.sum(axis=0).tolist()
        commonest = max(Counter(map(bytes, np.packbits(labels, axis=1))).values(), default=0)

        def count(answer: Array) -> TagCounts:
            predicted, correct = answer.sum(axis=0).tolist(), (answer & labels).sum(axis=0).tolist()
            exact = int(np.count_nonzero((answer == labels).all(axis=1)))
            return TagCounts(len(labels), actual, predicted, correct, exact, commonest)

        return count

    def by_class(self, statistics: TagCounts) -> dict[str, list[float]] | None:
        return precision_and_recall(self.classes, statistics.correct, statistics.predicted, statistics.actual)

    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        return np.asarray((answer != labels).mean(axis=1))

    def constants(self, labels: Array) -> Iterable[Any]:
        """Sets of the commonest tags, from none to all."""
        ranks = np.argsort(np.argsort(-labels.sum(axis=0), kind="stable"))
        return ((ranks < size).astype(np.int8) for size in range(len(ranks) + 1))

    def error_sampler(self, labels: Array | None) -> Callable[[Array], Array]:
        assert labels is not None
        return lambda answer: hashed(self.row_losses(answer, labels), map(bytes, answer))

    def link_copies(self, pairs: Pairs, exact_only: bool) -> NDArray[np.bool_]:
        return link_by_same_mistakes(pairs, exact_only)

    def vote(self, answers: Array, best_loss: BestLoss) -> Vote:
        """On each tag; a tie goes to the best voter. The agreement is that on the most contested tag."""
        shares = answers.mean(axis=0)
        winners = np.where(shares == 0.5, answers[0], shares > 0.5).astype(np.int8)
        return Vote(winners, np.maximum(shares, 1 - shares).min(axis=1))

    def disagreement(self, answers: Array) -> Array:
        return np.asarray(answers.var(axis=0).sum(axis=1))

    @property
    def consensus_columns(self) -> Sequence[str]:
        return ()

    def spell(self, answer: Any) -> object:
        return list(itertools.compress(self.classes, answer))

    @property
    def starter(self) -> Starter:
        pattern = f"{re.escape(self.separator)}|', '" if self.separator else f"[{USUAL_SEPARATORS}]"
        split = f"re.split({pattern!r}, cell)"
        tags = f"""([part.strip(" []'\\"") for part in {split}] for cell in y)"""
        return Starter(
            "sklearn.ensemble.RandomForestClassifier",
            labels=f"y if np.ndim(y) > 1 else [[tag in tags for tag in CLASSES] for tags in {tags}]",
        )

    def describe_answer(self) -> str:
        return f"a list of any of {listed(self.classes, 30)}"

    def describe_settings(self) -> list[str]:
        return [f"{counted(len(self.classes), 'tag')}: {listed(self.classes)}"]

    @classmethod
    def example_labels(cls, x: Array) -> Array:
        return np.asarray(x[:, None] % [2, 3, 5] == 0, np.int8)

    @classmethod
    def example_answer(cls, x: Array, error: float, random: np.random.Generator) -> Array:
        return cls.example_labels(x) ^ (random.random((len(x), 3)) < error / 2)


def _count_tags(cells: Iterable[tuple[Any, int]], separator: str | None) -> Counter[str]:
    tags = Counter[str]()
    for cell, rows in cells:
        tags.update(dict.fromkeys(split_tags(str(cell), separator), rows))
    return tags
