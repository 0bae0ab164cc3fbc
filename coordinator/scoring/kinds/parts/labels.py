"""How a kind reads its labels from a table. They are held as an array with an entry for each row."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import Array


class LabelColumn(Protocol):
    """The part of `tables.column.TableColumn` that kinds use. Scoring itself does not load the table reader."""

    @property
    def is_numeric(self) -> bool: ...
    @property
    def has_cells(self) -> bool: ...
    def place(self, row: int | None = None) -> str: ...
    def counts(self, most: int) -> list[tuple[Any, int]]: ...
    def codes(self, code_of: Callable[[Any], int], unknown: int, complaint: str) -> Array: ...
    def numbers(self) -> Array: ...
    def texts(self) -> list[str | None]: ...


class Labels(ABC):
    missing: ClassVar[np.generic | None]  # stands for an empty cell
    are_text: ClassVar[bool] = False  # whether cells are kept as they are written, even numbers

    @abstractmethod
    def read_column(self, column: LabelColumn) -> Array:
        """Raises UsageError for a cell that is no label."""

    def read(self, columns: Sequence[LabelColumn]) -> Array:
        """The labels of one table. Only some kinds take several columns."""
        [column] = columns
        return self.read_column(column)

    def blank(self, rows: int) -> Array:
        return np.full(rows, self.missing)

    def notes(self, column: LabelColumn) -> list[str]:
        """Whatever reading does to this column that its owner might not expect."""
        return []

    def recode(self, labels: Array, source: AnswerForm) -> Array:
        """Labels that were read for a task with that form, as they would be read now."""
        return labels

    def class_rows(self, labels: Array, classes: int) -> Array:
        """For a kind with classes: how many of these labels have each."""
        return np.asarray(labels.sum(axis=0) if labels.ndim > 1 else np.bincount(labels, minlength=classes))

    def telling_texts(self, label: str) -> list[str]:
        """For labels that are held as text: what would give one away, if a feature contained it."""
        return [label]

    def shown(self, labels: Array) -> Array:
        """As the operator's loss gets them."""
        return labels


class NumberLabels(Labels):
    missing = np.float64(np.nan)

    def read_column(self, column: LabelColumn) -> Array:
        return column.numbers()
