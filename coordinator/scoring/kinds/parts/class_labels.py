"""Labels that are classes, held as codes; and labels that are tags, held as a column of 0 and 1 for each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from meritnet.coordinator.domain.labels import has_label
from meritnet.coordinator.scoring.kinds.parts.class_names import describe_lookalikes, names_of
from meritnet.coordinator.scoring.kinds.parts.labels import LabelColumn, Labels
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed, printable, quoted
from meritnet.protocol.wire.answer_form import AnswerForm, tag_matrix
from meritnet.protocol.wire.class_hints import have_quotes
from meritnet.protocol.wire.classes import UNKNOWN, ClassIndex, TagIndex, class_key, exact_key
from meritnet.protocol.wire.columns import Array, ClassName
from meritnet.protocol.wire.lists import split_tags


@dataclass(frozen=True)
class ClassLabels(Labels):
    missing = np.int32(UNKNOWN)

    classes: list[ClassName]

    @cached_property
    def _index(self) -> ClassIndex:
        return ClassIndex(self.classes)

    def read_column(self, column: LabelColumn) -> Array:
        way_out = "correct it, or add it to `classes` or `missing`"
        complaint = f"is not one of the classes {listed(self.classes)}; {way_out}"
        return column.codes(self._index.code, UNKNOWN, complaint)

    def notes(self, column: LabelColumn) -> list[str]:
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

    def recode(self, labels: Array, source: AnswerForm) -> Array:
        codes: Array = np.array([*map(self._index.code, source.classes or ()), UNKNOWN], np.int32)[labels]
        return codes

    def shown(self, labels: Array) -> Array:
        return names_of(labels, self.classes)


@dataclass(frozen=True)
class TagLabels(Labels):
    missing = np.int8(UNKNOWN)
    are_text = True

    classes: list[ClassName]
    separator: str | None
    index_of: type[TagIndex | ClassIndex]

    def read_column(self, column: LabelColumn) -> Array:
        cells = column.texts()
        places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
        lists = [split_tags(cell or "", self.separator) for cell in places]
        matrix = tag_matrix(lists, self.classes, self.index_of)
        for cell, tags, has_stray in zip(places, lists, matrix[:, -1], strict=True):
            if has_stray:
                problem = f"has a tag that is not among the classes {listed(self.classes)}"
            elif len(tags) > 2 >= len(set(tags)) and set(map(class_key, tags)) <= {"0", "1"}:
                problem = "is a row of 0 and 1; give each tag a column of its own, and list those as `label`"
            else:
                continue
            raise UsageError(f"{column.place(cells.index(cell))}: {quoted(cell)} {problem}")
        matrix[[cell is None for cell in places]] = UNKNOWN
        return matrix[list(map(places.__getitem__, cells)), :-1]

    def read(self, columns: Sequence[LabelColumn]) -> Array:
        if len(columns) == 1:
            return self.read_column(*columns)
        code_of = ClassIndex([0, 1]).code
        return np.stack([one.codes(code_of, UNKNOWN, "is not 0 or 1") for one in columns], axis=1).astype(
            np.int8
        )

    def blank(self, rows: int) -> Array:
        return np.full((rows, len(self.classes)), self.missing)

    def notes(self, column: LabelColumn) -> list[str]:
        empty = 0 if is_zero_or_one(column) else column.texts().count(None)
        note = f"{counted(empty, 'empty cell')} count as no label; write [] for a row with no tag"
        return [note] * bool(empty and column.has_cells) + describe_lookalikes(self.classes)

    def recode(self, labels: Array, source: AnswerForm) -> Array:
        """A tag that `source` lacks is on none of its rows."""
        absent = np.where(has_label(labels), 0, UNKNOWN).astype(np.int8)
        return np.column_stack([labels, absent])[
            :, list(map(self.index_of(source.classes or []).code, self.classes))
        ]


def is_zero_or_one(labels: LabelColumn) -> bool:
    return {class_key(value) for value, _ in labels.counts(3)} <= {"0", "1", "false", "true"}


def count_tags(cells: Iterable[tuple[Any, int]], separator: str | None) -> Counter[str]:
    tags = Counter[str]()
    for cell, rows in cells:
        tags.update(dict.fromkeys(split_tags(str(cell), separator), rows))
    return tags
