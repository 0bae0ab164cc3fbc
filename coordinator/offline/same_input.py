"""Making sure that a prediction is about the truth's own text or image. In another, its offsets mean nothing."""

from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import polars as pl

from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.protocol.text import quoted
from meritnet.protocol.wire.answer_form import LIST
from meritnet.protocol.wire.columns import Array
from meritnet.tables.image_paths import bare_name, is_image
from meritnet.tables.marked_cells import ID, IMAGE, TEXT
from meritnet.tables.predictions import PredictionFile
from meritnet.tables.source import is_same_source
from meritnet.tables.table import Table, family

SHOWN_BEFORE = 20  # characters before the first one that differs


@dataclass(frozen=True)
class SharedInput:
    truth: Table
    file: Table
    ours: list[str | None]
    theirs: list[str | None]
    column: str  # of the file

    def places(self) -> Array | None:
        """Labelling tools number the rows anew, so their files are joined by the input, where that is clear."""
        are_numbered = any(table.annotators or table.catalog for table in (self.truth, self.file))
        known = {value: row for row, value in enumerate(self.theirs)}
        if (
            not are_numbered
            or None in known
            or len(known) < len(self.theirs)
            or len(set(self.ours)) < len(self.ours)
        ):
            return None
        places = np.array([known.get(value, -1) for value in self.ours])
        return places if np.count_nonzero(places >= 0) == min(len(self.ours), len(known)) else None

    def refuse_if_changed(self, places: Array) -> None:
        for row, place in enumerate(places.tolist()):
            ours, theirs = self.ours[row], self.theirs[place] if place >= 0 else None
            if ours and theirs and ours != theirs:
                differing = (at for at, (a, b) in enumerate(zip_longest(ours, theirs)) if a != b)
                start = max(0, next(differing) - SHOWN_BEFORE)
                own, known = (quoted("…" * bool(start) + text[start:]) for text in (theirs, ours))
                problem = f"it has {own} where {self.truth.origin.of(row)} has {known}"
                raise self.file.origin.error(
                    place, self.column, f"{problem}; both must be about the same input"
                )


def shared_input(file: PredictionFile, dataset: Dataset) -> SharedInput | None:
    """Only for spans and boxes, and for the files of labelling tools. Other files may quote a text loosely."""
    truth, table, is_exact = dataset.table, file.table, file.form.type == LIST
    if is_same_source(table.path, truth.path) or not (is_exact or table.annotators or truth.annotators):
        return None
    ours = _texts(truth, [*dataset.fingerprint.labels, ID])
    theirs = _texts(table, [*file.choice.columns, ID])
    pairs = [(truth.match(name), table.match(name)) for name in (TEXT, IMAGE)]
    if table.answer_column or table.annotators:
        pairs += [(truth.match(name), name) for name in theirs]
        if is_exact and len(ours) == 1 and theirs == [TEXT]:
            pairs.append((ours[0], TEXT))
    for our, their in pairs:
        if our in ours and their in theirs:
            cells = (_comparable(one, is_exact) for one in (truth.series(our), table.series(their)))
            return SharedInput(truth, table, next(cells), next(cells), their)
    return None


def _texts(table: Table, besides: list[str]) -> list[str]:
    taken = set(map(table.match, besides))
    return [name for name, cells in table.columns.items() if name not in taken and family(cells) == "text"]


def _comparable(cells: pl.Series, is_exact: bool) -> list[str | None]:
    if all(map(is_image, cells.drop_nulls())):
        return [name and bare_name(name) for name in cells]
    return (cells.str.strip_chars_end() if is_exact else cells.str.replace_all(r"\s", "")).to_list()
