"""Labels and answers that are lists of spans or boxes. They are held as JSON text, and measured as a table."""

import hashlib
import json
import struct
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.answers import (
    NO_TEXT,
    Answers,
    InvalidAnswer,
    TextAnswers,
    one_value_a_row,
)
from meritnet.coordinator.scoring.kinds.parts.class_names import describe_lookalikes
from meritnet.coordinator.scoring.kinds.parts.labels import LabelColumn, Labels
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed, quoted
from meritnet.protocol.wire.classes import UNKNOWN, TagIndex
from meritnet.protocol.wire.columns import Array, ClassName
from meritnet.protocol.wire.marks import BadMarks, Mark, as_json, as_objects

REMEMBERED_BYTES = 48 * limits.MB  # for all tasks together; about 70,000 rows of ten boxes
REMEMBERED_NAMES = 10_000


class _ParsedRows(dict[bytes, bytes]):
    """By a hash of the text and of the classes. An answer is read many times, and parsing is most of the work."""

    size = 0

    def keep(self, key: bytes, packed: bytes) -> None:
        if self.size > REMEMBERED_BYTES:
            self.clear()
            self.size = 0
        self[key] = packed
        self.size += len(packed) + 160  # what Python needs for an entry


_PARSED = _ParsedRows()


class Shape(NamedTuple):
    """What sets spans and boxes apart."""

    noun: str
    form: str  # of one, in words
    parse: Callable[[str], Sequence[Any]]
    numbers: Callable[[Any], tuple[float, ...]]  # of one: its place, and then its score
    width: int  # how many those are
    as_label: Callable[[Sequence[Any]], Iterable[Any]]  # a row's marks, without what a label may not have


class MarkTable(NamedTuple):
    """The marks of some rows, in the order of the rows."""

    row: NDArray[np.intp]
    code: NDArray[np.int64]  # of its class. Each label that is no class has a negative code of its own
    place: NDArray[np.float64]  # a start and an end, or x, y, width and height
    score: NDArray[np.float64]

    def take(self, marks: Array) -> "MarkTable":
        return MarkTable._make(one[marks] for one in self)

    def of_rows(self, is_kept: NDArray[np.bool_]) -> "MarkTable":
        kept = self.take(np.flatnonzero(is_kept[self.row]))
        return kept._replace(row=(np.cumsum(is_kept) - 1)[kept.row])


class MarkReader:
    """Reads rows of JSON text by a task's classes. A gap has no marks."""

    def __init__(self, shape: Shape, classes: Sequence[ClassName]) -> None:
        self.shape, self.classes = shape, list(classes)
        self._index, self._pack = TagIndex(classes), struct.Struct(f"{1 + shape.width}d").pack
        self._codes = dict[str, int]()
        self._layout = hashlib.sha256(repr((shape.noun, self.classes)).encode()).digest()

    def code(self, label: str) -> int:
        if (code := self._codes.get(label)) is None:
            code = self._index.code(label)
            code = -1 - zlib.crc32(label.encode()) if code == UNKNOWN else code
            if len(self._codes) < REMEMBERED_NAMES and len(label) <= limits.MAX_CLASS_CHARS:
                self._codes[label] = code
        return code

    def marks(self, text: str) -> list[Any]:
        """Spans or boxes, with their labels spelt as the classes are. Raises BadMarks."""
        marks = [] if text == NO_TEXT else self.shape.parse(text)
        return [self.respelt(mark) for mark in marks]

    def table(self, texts: Iterable[str]) -> MarkTable:
        rows, width = list(map(self.packed, texts)), 1 + self.shape.width
        numbers = np.frombuffer(b"".join(rows)).reshape(-1, width)
        row = np.repeat(np.arange(len(rows)), np.fromiter(map(len, rows), np.intp, len(rows)) // (8 * width))
        return MarkTable(row, numbers[:, 0].astype(np.int64), numbers[:, 1:-1], numbers[:, -1])

    def packed(self, text: str) -> bytes:
        """Raises BadMarks."""
        key = hashlib.sha256(self._layout + text.encode(errors="surrogatepass")).digest()
        if (packed := _PARSED.get(key)) is None:
            marks, numbers = () if text == NO_TEXT else self.shape.parse(text), self.shape.numbers
            packed = b"".join([self._pack(self.code(mark.label), *numbers(mark)) for mark in marks])
            _PARSED.keep(key, packed)
        return packed

    def respelt(self, mark: Mark) -> Mark:
        code = self.code(mark.label)
        name = mark.label if code < 0 else str(self.classes[code])
        return mark if name == mark.label else mark._replace(label=name)


def count_labels(shape: Shape, column: LabelColumn) -> Counter[str]:
    names = Counter[str]()
    for row, cell in enumerate(column.texts()):
        names.update(mark.label for mark in _label_marks(shape, cell or "[]", column, row))
    return names


def _label_marks(shape: Shape, cell: str, column: LabelColumn, row: int) -> Sequence[Any]:
    try:
        marks = shape.parse(cell)
    except BadMarks as error:
        raise UsageError(f"{column.place(row)}: the label {quoted(cell)} {error}") from None
    for mark in marks:
        if not (mark.is_sound and mark.label.strip()):
            problem = "has no class" if mark.is_sound else "is empty or negative"
            raise UsageError(f"{column.place(row)}: {quoted(as_json([mark])[1:-1])} {problem}")
    return marks


def _as_lists(reader: MarkReader, texts: Array) -> Array:
    return np.fromiter((as_objects(reader.marks(text)) for text in texts), object, len(texts))


@dataclass(frozen=True)
class MarkLabels(Labels):
    missing = None
    are_text = True

    reader: MarkReader

    def read_column(self, column: LabelColumn) -> Array:
        reader, labels = self.reader, self.blank(len(cells := column.texts()))
        for row, cell in enumerate(cells):
            if not cell:
                continue
            marks = _label_marks(reader.shape, cell, column, row)
            for name in (mark.label for mark in marks if reader.code(mark.label) < 0):
                problem = f"is not one of the classes {listed(reader.classes)}"
                raise UsageError(
                    f"{column.place(row)}: {quoted(name)} {problem}; correct it, or add it to `classes`"
                )
            labels[row] = as_json(reader.shape.as_label(list(map(reader.respelt, marks))))
        return labels

    def notes(self, column: LabelColumn) -> list[str]:
        empty = sum(not cell for cell in column.texts())
        way_out = f"write [] for a row with no {self.reader.shape.noun}"
        note = f"{counted(empty, 'empty cell')} count as no label; {way_out}"
        return [note] * bool(empty and column.has_cells) + describe_lookalikes(self.reader.classes)

    def class_rows(self, labels: Array, classes: int) -> Array:
        marks = self.reader.table(labels)
        return np.bincount(np.unique(marks.row * classes + marks.code) % classes, minlength=classes)

    def telling_texts(self, label: str) -> list[str]:
        """A mark's numbers, with and without their keys. The marked words are no secret: the text has them."""
        first = [(key, value) for one in json.loads(label)[:1] for key, value in one.items()]
        return [
            " ".join(f"{key} {value}" for key, value in first),
            " ".join(str(value) for _, value in first),
        ]

    def shown(self, labels: Array) -> Array:
        return _as_lists(self.reader, labels)


@dataclass(frozen=True)
class MarkAnswers(TextAnswers):
    reader: MarkReader

    @property
    def max_bytes(self) -> int:
        return limits.MAX_MARKS_BYTES + 8

    def read(self, values: Array, rows: int) -> Array:
        """A mark that is empty, or whose label is no class, is valid. It counts as a false one."""
        texts = one_value_a_row(values, rows, f"give {self.describe()}").tolist()
        problems = Counter[str]()
        for text in texts:
            try:
                self.reader.packed(text if isinstance(text, str) and text != NO_TEXT else "")
            except BadMarks as error:
                problems[str(error)] += 1
        if problems:
            first = next(iter(problems))
            raise InvalidAnswer(f"{problems.total():,} of {rows:,} predictions are unfit: the first {first}")
        return np.array(texts, object)

    def find_gaps(self, values: Array) -> NDArray[np.bool_]:
        return Answers.find_gaps(self, values)

    def spell(self, answer: Any) -> object:
        return as_objects(self.reader.marks(answer))

    def shown(self, answer: Array) -> Array:
        return _as_lists(self.reader, answer)

    def describe(self) -> str:
        return f"a list of {self.reader.shape.form}, with any of the labels {listed(self.reader.classes, 30)}"
