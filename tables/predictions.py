"""Reading a file of predictions, and matching its rows to those of a table."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed, quoted
from meritnet.protocol.wire.columns import Array, ClassName
from meritnet.tables.cells import MISSING_WORDS
from meritnet.tables.ids import find_ids, read_ids
from meritnet.tables.reader import read_table
from meritnet.tables.table import ReadOptions, Table

log = logging.getLogger("meritnet.data")

DEFAULT_COLUMN = "prediction"


@dataclass(frozen=True)
class PredictionFile:
    table: Table
    column: str
    ids: pl.Series | None

    def rows_for(
        self, ids: Sequence[str], *, needed: NDArray[np.bool_] | None = None, allow_others: bool = False
    ) -> NDArray[np.intp]:
        """Where each id is in the file; -1 for an absent one that is not `needed`."""
        assert self.ids is not None
        rows = find_ids(pl.Series(ids, dtype=pl.String), self.ids)
        unknown = self.ids.gather(np.setdiff1d(np.arange(len(self.ids)), rows)).to_list()
        absent = [ids[int(row)] for row in np.flatnonzero((rows < 0) & (True if needed is None else needed))]
        problems = [f"{counted(len(absent), 'id')} missing: {listed(absent, 5)}"] if absent else []
        if unknown and not allow_others:
            problems.append(f"{counted(len(unknown), 'id')} unknown: {listed(unknown, 5)}")
        if problems:
            raise UsageError(f"{self.table.path}: {'; '.join(problems)}")
        return rows

    def values(self, rows: NDArray[np.intp], classes: Sequence[ClassName] | None) -> Array:
        cells = self.table.series(self.column).gather(rows)
        empty = cells.is_null()
        if cells.dtype == pl.String:
            words = MISSING_WORDS - {str(name).strip().casefold() for name in classes or ()}
            empty |= cells.str.to_lowercase().is_in(list(words)).fill_null(False)
        if empty.any():
            place = self.table.origin.of(int(rows[empty.to_numpy()].min()), self.column)
            raise UsageError(
                f"{place}: the prediction is missing ({counted(int(empty.sum()), 'row')} in all)"
            )
        return self.table.take(self.column, rows)


def read_predictions(
    path: Path, options: ReadOptions, *, label: str | None, id_column: str | None, needs_ids: bool = False
) -> PredictionFile:
    """With `needs_ids`, the file must have ids. If no column is named `id_column`, the first one is used."""
    wanted = list(filter(None, [DEFAULT_COLUMN, label] if needs_ids else [label, DEFAULT_COLUMN]))
    options = replace(options, text=[id_column] if id_column else [], labels=wanted, labels_only=True)
    table = read_table(path, options)
    key = table.match(id_column) if id_column else None
    names = [name for name in table.columns if name != key]
    unnamed_pair = id_column is not None and names == ["1", "2"] and table.index_column is None
    if key is None and len(names) > 1 and (needs_ids or unnamed_pair):
        key = names[0]
    others = [name for name in table.columns if name not in (key, table.index_column)]
    named = (found for found in map(table.match, wanted) if found and found != key)
    column = next(named, others[0] if len(others) == 1 else None)
    if column is None or (needs_ids and key is None):
        ids = " and a column of ids" if needs_ids else ""
        choices = " or ".join(map(quoted, wanted))
        raise UsageError(f"{path} needs a column {choices}{ids}; it has {listed(table.columns)}")
    if rivals := [name for name in others if name != column and "pred" in name.casefold()]:
        choice = f"its column {quoted(column)} is scored, not {quoted(rivals[0])}"
        log.warning("%s: %s; if that is the truth, remove it", path, choice)
    if not options.is_label(column) or (key and not options.is_text(key)):
        table = read_table(path, replace(options, text=[key] if key else [], labels=[column]))
    return PredictionFile(table, column, read_ids(table, key) if key else None)
