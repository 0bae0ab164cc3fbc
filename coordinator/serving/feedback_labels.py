"""The labels that a customer sends, read by the task's own kind. A wrong one is refused alone."""

import contextlib
import json
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from meritnet.coordinator.domain.labels import has_label
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol.clients.feedback import label_text
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, listed, quoted
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.lists import parse_list
from meritnet.tables.column import MAX_NUMBER

# One number this many times the range of the task's own labels outside it would decide a week's mean error.
FAR_RANGES = 100
_PLACE = "the label"

Row = list[str | None]  # a cell for each column


@dataclass(frozen=True)
class _Cells:
    """A `LabelColumn` of plain texts."""

    cells: Sequence[str | None]
    is_numeric = False
    has_cells = True

    def place(self, row: int | None = None) -> str:
        return _PLACE

    def counts(self, most: int) -> list[tuple[Any, int]]:
        return Counter(filter(None, self.cells)).most_common(most)

    def codes(self, code_of: Callable[[Any], int], unknown: int, complaint: str) -> Array:
        codes = {cell: code_of(cell) for cell in set(self.cells) - {None}}
        if unknown in codes.values():
            raise UsageError(
                f"{_PLACE} {complaint.rpartition('; ')[0] or complaint}"
            )  # less the operator's way out
        return np.array([codes.get(cell, unknown) for cell in self.cells], np.int32)

    def numbers(self) -> Array:
        with contextlib.suppress(ValueError):
            numbers = np.array([math.nan if cell is None else float(cell) for cell in self.cells])
            if not (np.abs(numbers) > MAX_NUMBER).any() and "_" not in "".join(filter(None, self.cells)):
                return numbers
        raise UsageError(f"{_PLACE} is not a number within ±{MAX_NUMBER:g}")

    def texts(self) -> list[str | None]:
        return list(self.cells)


def read_labels(task: ResolvedTask, texts: Sequence[str | None]) -> tuple[Array, dict[int, str]]:
    """The labels in the kind's form, and what is wrong with each row that cannot be used."""
    kind, missing = task.dataset.kind, set(task.config.missing or ())
    labels, problems = kind.labels.blank(len(texts)), dict[int, str]()
    by_width: dict[int, dict[int, Row]] = {}
    for place, text in enumerate(texts):
        try:
            row = _cells(task, text)
        except UsageError as error:
            problems[place] = str(error)
        else:
            by_width.setdefault(len(row), {})[place] = [None if one in missing else one for one in row]

    def read(places: list[int], rows: dict[int, Row]) -> None:
        try:
            columns = zip(*(rows[place] for place in places), strict=True)
            labels[places] = kind.labels.read(list(map(_Cells, columns)))
        except UsageError as error:
            if len(places) == 1:
                problems[places[0]] = str(error).removeprefix(f"{_PLACE}: ")
            else:
                read(places[: len(places) // 2], rows)
                read(places[len(places) // 2 :], rows)

    for rows in by_width.values():
        read(list(rows), rows)
    for place in np.flatnonzero(~has_label(labels)).tolist():
        problems.setdefault(place, f"{_PLACE} is missing")
    for place in _far_rows(task, labels) if kind.metrics.is_unbounded else ():
        problems.setdefault(place, f"{_PLACE} is far outside the range of the task's own labels")
    return labels, problems


def _cells(task: ResolvedTask, text: str | None) -> Row:
    """If the task has several columns of labels, an object names them, and a list of outputs has them in order."""
    names, outputs = task.dataset.fingerprint.labels, task.dataset.kind.form.outputs
    if text is None:
        raise UsageError(f"{_PLACE} is missing")
    if len(names) > 1 and text.startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            given = {fold(name): cell for name, cell in json.loads(text).items()}
            if lacking := [name for name in names if fold(name) not in given]:
                raise UsageError(f"{_PLACE} lacks {listed(map(quoted, lacking))}")
            return [label_text(given[fold(name)]) for name in names]
    if not outputs:
        return [text]
    if (cells := parse_list(text)) is None or len(cells) != len(outputs):
        raise UsageError(f"{_PLACE} must have a number for each of {listed(outputs)}")
    return list(cells)


def _far_rows(task: ResolvedTask, labels: Array) -> list[int]:
    own = task.truth(np.arange(len(task.dataset))).labels if task.delayed_labels else task.dataset.labels
    if not len(own := own[has_label(own)]):
        return []
    low, high = own.min(axis=0), own.max(axis=0)
    reach = FAR_RANGES * np.where(high > low, high - low, np.maximum(np.abs(high), 1))
    is_far = (labels < low - reach) | (labels > high + reach)
    return list(np.flatnonzero(is_far.reshape(len(labels), -1).any(axis=1)).tolist())
