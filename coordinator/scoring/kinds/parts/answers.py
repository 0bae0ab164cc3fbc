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


class InvalidAnswer(Exception):
    """The message is published as the node's reason, so it quotes nothing from the answer."""


@dataclass(frozen=True)
class Answers(ABC):
    dtype: ClassVar[type[np.generic]] = np.float64  # compact, for holding many answers at once
    has_vectors: ClassVar[bool] = False  # whether squared error suits them, so that contribution is defined

    form: AnswerForm  # all that a node is told

    @abstractmethod
    def read(self, values: Array, rows: int) -> Array:
        """Raises InvalidAnswer, for reasons that never depend on the labels."""

    @abstractmethod
    def describe(self) -> str:
        """What a model must return for a row."""

    @property
    def max_bytes(self) -> int:
        """Of the answer to one row."""
        return 24 + 8 * self.form.width  # room for numbers, and for a single one also as text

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

    @property
    def max_bytes(self) -> int:
        return 4 * limits.MAX_TEXT_CHARS + 8

    def read(self, values: Array, rows: int) -> Array:
        """An empty text is an answer. A number counts as it is written."""
        values = one_value_a_row(values, rows, "give one text a row")
        entries = values.tolist()
        if missing := sum(entry is None or entry != entry for entry in entries):
            raise InvalidAnswer(
                f'{missing:,} of {rows:,} predictions are missing; give "" where there is no answer'
            )
        texts = [entry if isinstance(entry, str) else str(entry).removesuffix(".0") for entry in entries]
        if long := sum(len(text) > limits.MAX_TEXT_CHARS for text in texts):
            raise InvalidAnswer(
                f"{long:,} of {rows:,} predictions are over {limits.MAX_TEXT_CHARS:,} characters"
            )
        return np.array(texts, object)

    def describe(self) -> str:
        return f"a text of up to {limits.MAX_TEXT_CHARS:,} characters"


def one_value_a_row(values: Array, rows: int, advice: str) -> Array:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InvalidAnswer(f"the predictions have the shape {values.shape}; {advice}")
    if len(values) != rows:
        raise InvalidAnswer(f"{len(values):,} predictions for {rows:,} rows")
    if values.dtype.kind not in "biufOU":
        raise InvalidAnswer("the predictions are not numbers, text or booleans")
    return values


def refuse_missing(values: Array) -> None:
    if values.dtype.kind == "f":
        missing = len(values) - int(np.count_nonzero(np.isfinite(values)))
    elif values.dtype.kind in "OU":
        entries = values.tolist()
        missing = entries.count(None) + entries.count("")
    else:
        return
    if missing:
        raise InvalidAnswer(f"{missing:,} of {len(values):,} predictions are missing or not finite")


def as_numbers(values: Array) -> NDArray[np.float64]:
    if values.dtype.kind in "OU":
        refuse_missing(values)
    try:
        numbers = values.astype(np.float64, copy=False)
    except (ValueError, TypeError):
        raise InvalidAnswer("the predictions are text, and this task wants numbers") from None
    if not sum_of_squares(numbers) <= MAX_SQUARES:  # in one pass, which NaN and infinity fail too
        refuse_missing(numbers)
        raise InvalidAnswer(OVERFLOW)
    return numbers


def numbers_in_shape(values: Array, rows: int, shape: tuple[int, ...], advice: str) -> NDArray[np.float64]:
    """`shape` is that of one row's answer. A dimension of size 1 may be there or not."""
    if [size for size in values.shape[1:] if size != 1] != [size for size in shape if size != 1]:
        raise InvalidAnswer(f"the predictions have the shape {values.shape}, not {(rows, *shape)}; {advice}")
    if len(values) != rows:
        raise InvalidAnswer(f"{len(values):,} predictions for {rows:,} rows")
    return as_numbers(one_value_a_row(values.ravel(), values.size, advice)).reshape(rows, *shape)
