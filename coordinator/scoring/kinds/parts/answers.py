"""What a node may answer to a row, and how that is checked. A checked answer is an array with an entry for each row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.metrics import sum_of_squares
from meritnet.protocol import limits
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import Array

OVERFLOW = "the predictions are so large that the metrics overflow"
MAX_SQUARES = 1e300
NO_TEXT = "\ufffd"  # stands for a gap. It costs what an empty text does, but differs from an empty label too


class InvalidAnswer(Exception):
    """The message is published as the node's reason, so it quotes nothing from the answer."""


class OnlyGaps(InvalidAnswer):
    """No row is answered."""


@dataclass(frozen=True)
class Answers(ABC):
    dtype: ClassVar[type[np.generic]] = np.float64  # compact, for holding many answers at once
    has_vectors: ClassVar[bool] = False  # whether squared error suits them, so that contribution is defined
    gap: ClassVar[Any] = None  # the wrong answer that a gap counts as, if there is one for every label

    form: AnswerForm  # all that a node is told

    @abstractmethod
    def read(self, values: Array, rows: int) -> Array:
        """Rows that are all answered. Raises InvalidAnswer, for reasons that never depend on the labels."""

    @abstractmethod
    def describe(self) -> str:
        """What a model must return for a row."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row of a checked answer."""
        return self.form.shape

    @property
    def max_bytes(self) -> int:
        """Of the answer to one row."""
        return 24 + 8 * self.form.width  # room for numbers, and for a single one also as text

    def read_with_gaps(self, values: Array, rows: int) -> tuple[Array, NDArray[np.bool_] | None]:
        """The answer with its gaps filled, and which rows were answered, unless all were."""
        if values.shape[:1] != (rows,) or not (gaps := self.find_gaps(values)).any():
            return self.read(values, rows), None
        if gaps.all():
            raise OnlyGaps(f"none of the {rows:,} rows is answered")
        given = self.read(values[~gaps], rows - int(gaps.sum()))
        answer = np.empty((rows, *given.shape[1:]), given.dtype)
        answer[~gaps], answer[gaps] = given, self.stand_in(given)
        return answer, ~gaps

    def find_gaps(self, values: Array) -> NDArray[np.bool_]:
        """A row is a gap if any of its values is missing."""
        missing = _are_missing(values)
        if values.dtype.kind in "OU":
            missing |= values == ""
        return np.asarray(missing.any(axis=tuple(range(1, values.ndim))))

    def stand_in(self, given: Array) -> Any:
        """What a gap counts as. It never depends on the labels, so the node could have given it itself."""
        return given.mean(axis=0) if self.gap is None else self.gap

    def perfect(self, labels: Array) -> Array:
        return labels

    def constant(self, row: Any, labels: Array) -> Array:
        """The same answer to each of these rows."""
        answer = self.perfect(labels).copy()
        answer[:] = row
        return answer

    def spell(self, answer: Any) -> object:
        """One row's answer as users know it: a class, a number, a text, or a list of those."""
        return answer

    def shown(self, answer: Array) -> Array:
        """As the operator's loss gets it."""
        return answer

    def as_vectors(self, answer: Array) -> NDArray[np.float64]:
        return answer.reshape(len(answer), self.form.width).astype(np.float64, copy=False)


class NumberAnswers(Answers):
    has_vectors = True

    def read(self, values: Array, rows: int) -> Array:
        return as_numbers(one_value_a_row(values, rows, "give one number a row"))

    def describe(self) -> str:
        return "a number"


class TextAnswers(Answers):
    """Also for the form `LIST`, whose rows arrive as JSON text."""

    dtype = np.object_
    gap = NO_TEXT

    @property
    def max_bytes(self) -> int:
        return 4 * limits.MAX_TEXT_CHARS + 8

    def read(self, values: Array, rows: int) -> Array:
        """An empty text is an answer. A number counts as it is written."""
        values = one_value_a_row(values, rows, "give one text a row")
        entries = values.tolist()
        texts = [entry if isinstance(entry, str) else str(entry).removesuffix(".0") for entry in entries]
        if long := sum(len(text) > limits.MAX_TEXT_CHARS for text in texts):
            raise InvalidAnswer(
                f"{long:,} of {rows:,} predictions are over {limits.MAX_TEXT_CHARS:,} characters"
            )
        return np.array(texts, object)

    def find_gaps(self, values: Array) -> NDArray[np.bool_]:
        return np.asarray(_are_missing(values).any(axis=tuple(range(1, values.ndim))))

    def shown(self, answer: Array) -> Array:
        return np.where(answer == NO_TEXT, "", answer)

    def describe(self) -> str:
        return f"a text of up to {limits.MAX_TEXT_CHARS:,} characters"


def one_value_a_row(values: Array, rows: int, advice: str) -> Array:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InvalidAnswer(f"each row's prediction has the shape {values.shape[1:]}; {advice}")
    if len(values) != rows:
        raise InvalidAnswer(f"{len(values):,} predictions for {rows:,} rows")
    if values.dtype.kind not in "biufOU":
        raise InvalidAnswer("the predictions are not numbers, text or booleans")
    return values


def _are_missing(values: Array) -> NDArray[np.bool_]:
    if values.dtype == object:
        return np.asarray(np.equal(values, np.array(None)) | (values != values))
    return np.isnan(values) if values.dtype.kind == "f" else np.zeros(values.shape, bool)


def refuse_infinite(values: Array) -> None:
    if values.dtype.kind == "f" and (count := np.count_nonzero(~np.isfinite(values))):
        raise InvalidAnswer(f"{count:,} of {len(values):,} predictions are not finite")


def as_numbers(values: Array) -> NDArray[np.float64]:
    try:
        numbers = values.astype(np.float64, copy=False)
    except (ValueError, TypeError):
        raise InvalidAnswer("the predictions are text, and this task wants numbers") from None
    if not sum_of_squares(numbers) <= MAX_SQUARES:  # in one pass, which NaN and infinity fail too
        refuse_infinite(numbers)
        raise InvalidAnswer(OVERFLOW)
    return numbers


def numbers_in_shape(values: Array, rows: int, shape: tuple[int, ...], advice: str) -> NDArray[np.float64]:
    """`shape` is that of one row's answer. A dimension of size 1 may be there or not."""
    if [size for size in values.shape[1:] if size != 1] != [size for size in shape if size != 1]:
        raise InvalidAnswer(f"each row's prediction has the shape {values.shape[1:]}, not {shape}; {advice}")
    if len(values) != rows:
        raise InvalidAnswer(f"{len(values):,} predictions for {rows:,} rows")
    return as_numbers(one_value_a_row(values.ravel(), values.size, advice)).reshape(rows, *shape)
