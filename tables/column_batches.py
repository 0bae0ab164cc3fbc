"""Columns of one length, end to end. A call to Polars costs as much as thousands of cells, so they share it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

SHORT_ROWS = 4096
BATCH_CELLS = 2**17
Flags = NDArray[np.bool_]  # one for each column


@dataclass(frozen=True)
class ColumnBatch:
    cells: pl.Series
    width: int = 1

    @cached_property
    def rows(self) -> int:
        return len(self.cells) // self.width

    def of(self, cells: pl.Series) -> "ColumnBatch":
        """Other values in the same places."""
        return ColumnBatch(cells, self.width)

    def column(self, place: int) -> pl.Series:
        return self.cells.slice(place * self.rows, self.rows)

    def head(self, rows: int) -> "ColumnBatch":
        if self.width == 1:
            return ColumnBatch(self.cells[:rows])
        places = np.arange(self.width)[:, None] * self.rows + np.arange(min(rows, self.rows))
        return self.of(self.cells.gather(places.ravel()))

    def matrix(self, mask: pl.Series) -> NDArray[np.bool_]:
        """By column and row, and false for a null."""
        return (mask.fill_null(False) if mask.has_nulls() else mask).to_numpy().reshape(self.width, self.rows)

    def any(self, mask: pl.Series) -> Flags:
        if not (is_any := mask.any()) or self.width == 1:
            return np.full(self.width, is_any)
        return np.asarray(self.matrix(mask).any(axis=1))

    def all(self, mask: pl.Series) -> Flags:
        """Nulls do not count."""
        is_all = mask.all()
        return np.full(self.width, is_all) if is_all or self.width == 1 else ~self.any(~mask)

    def kept_in(self, values: pl.Series) -> Flags:
        """Whether each filled cell has a value there."""
        if (is_all := values.null_count() == self.cells.null_count()) or self.width == 1:
            return np.full(self.width, is_all)
        return ~self.any(values.is_null() & self.cells.is_not_null())


def column_batches(columns: Sequence[pl.Series]) -> Iterator[ColumnBatch]:
    """A long column is a batch by itself."""
    rows = len(columns[0]) if columns else 0
    step = BATCH_CELLS // rows if 0 < rows <= SHORT_ROWS else 1
    for start in range(0, len(columns), step):
        some = columns[start : start + step]
        yield ColumnBatch(pl.concat(some, rechunk=True) if len(some) > 1 else some[0], len(some))
